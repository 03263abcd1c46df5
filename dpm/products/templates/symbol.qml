{% macro symbol(name, fill, outline, width, level=0, points=false) %}
<symbol name="{{ name }}" type="{{ 'marker' if points else 'fill' }}" alpha="1">
  <layer class="{{ 'SimpleMarker' if points else 'SimpleFill' }}" pass="{{ level }}" enabled="1">
    <Option type="Map">
      <Option name="color" value="{{ fill | join(',') }}" type="QString" />
      <Option name="outline_color" value="{{ outline | join(',') }}" type="QString" />
      <Option name="outline_width" value="{{ width }}" type="QString" />
    </Option>
  </layer>
</symbol>
{%- endmacro %}
