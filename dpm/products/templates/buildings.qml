{% from "symbol.qml" import symbol %}
<qgis version="3.22">
  <renderer-v2 type="categorizedSymbol" attr="dpm_class" symbollevels="1">
    <categories>
      {% for kind in paint %}
      <category value="{{ kind.value }}" symbol="{{ loop.index0 }}" label="{{ kind | legend }}" render="true" />
      {% endfor %}
    </categories>
    <symbols>
      {% for fill, outline in paint.values() %}
      {{ symbol(loop.index0, fill, outline, 0.2, loop.revindex, points) }}
      {% endfor %}
    </symbols>
  </renderer-v2>
</qgis>
