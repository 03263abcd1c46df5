<qgis version="3.22">
  <pipe>
    <rasterrenderer type="singlebandpseudocolor" band="1" opacity="1" alphaBand="-1"
        classificationMin="{{ low }}" classificationMax="{{ high }}">
      <rastershader>
        <colorrampshader colorRampType="INTERPOLATED" clip="0" minimumValue="{{ low }}" maximumValue="{{ high }}">
          {% for value, colour, label in steps %}
          <item value="{{ value }}" color="{{ colour | hex }}" alpha="{{ colour[3] }}" label="{{ label }}" />
          {% endfor %}
          <rampLegendSettings useContinuousLegend="0" />
        </colorrampshader>
      </rastershader>
    </rasterrenderer>
  </pipe>
</qgis>
