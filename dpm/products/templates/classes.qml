<qgis version="3.22">
  <pipe>
    <rasterrenderer type="paletted" band="1" opacity="1" alphaBand="-1">
      <colorPalette>
        {% for kind, colour in colours.items() if kind.name != "NO_DATA" %}
        <paletteEntry value="{{ kind.value }}" color="{{ colour | hex }}" alpha="{{ colour[3] }}" label="{{ kind | legend }}" />
        {% endfor %}
      </colorPalette>
    </rasterrenderer>
  </pipe>
</qgis>
