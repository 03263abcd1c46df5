{% from "symbol.qml" import symbol %}
<qgis version="3.22" labelsEnabled="1">
  <renderer-v2 type="singleSymbol">
    <symbols>{{ symbol(0, (0, 0, 0, 0), colour, 0.5) }}</symbols>
  </renderer-v2>
  {% if column %}
  <labeling type="simple">
    <settings>
      <text-style fieldName="{{ column }}" isExpression="0" fontSize="10" fontWeight="75" textColor="{{ colour | join(',') }}">
        <text-buffer bufferDraw="1" bufferSize="1" bufferNoFill="0" />
      </text-style>
      <placement placement="4" />
      <rendering drawLabels="1" />
    </settings>
  </labeling>
  {% endif %}
</qgis>
