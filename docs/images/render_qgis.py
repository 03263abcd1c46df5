"""Draw the sample in QGIS, with the styles that dpm writes, as sample-qgis.png.

    dpm run sample_data/coherence --event 2024-09-01 -o out
    dpm buildings out/dpm.tif sample_data/buildings.geojson \\
        --zones sample_data/districts.geojson -o out/buildings.gpkg
    QT_QPA_PLATFORM=offscreen /usr/bin/python3 docs/images/render_qgis.py out
"""

import sys
from pathlib import Path

from qgis import core
from qgis.PyQt.QtCore import QRectF
from qgis.PyQt.QtGui import QFont

SIDE, MARGIN, HEADING = 110, 4, 11  # millimetres


def add_map(layout, left, title, layers, extent):
    view = core.QgsLayoutItemMap(layout)
    view.attemptSetSceneRect(QRectF(left, HEADING, SIDE, SIDE))
    view.setLayers(layers)
    view.zoomToExtent(extent)
    view.setFrameEnabled(True)
    layout.addLayoutItem(view)

    label = core.QgsLayoutItemLabel(layout)
    label.setText(title)
    label.setFont(QFont("Sans", 11, QFont.Bold))
    label.attemptSetSceneRect(QRectF(left, MARGIN, SIDE, HEADING))
    layout.addLayoutItem(label)

    scale = core.QgsLayoutItemScaleBar(layout)
    scale.setLinkedMap(view)
    scale.setUnitsPerSegment(float(f"{extent.width() / 4:.0e}"))
    scale.setNumberOfSegments(1)
    scale.setUnitLabel("m")
    scale.setTextFormat(core.QgsTextFormat.fromQFont(QFont("Sans", 8)))
    scale.setNumberOfSegmentsLeft(0)
    scale.setHeight(1.2)
    scale.attemptMove(core.QgsLayoutPoint(left, HEADING + SIDE + 1))
    layout.addLayoutItem(scale)


def worst_hit(buildings, crs, metres):
    """A square where buildings are dense, and many of them very likely damaged."""
    to_map = core.QgsCoordinateTransform(buildings.crs(), crs, core.QgsProject.instance())
    worst, rest = (
        [to_map.transform(f.geometry().centroid().asPoint()) for f in buildings.getFeatures(which)]
        for which in ("dpm_class = 3", "dpm_class != 3")
    )

    def near(place, points):
        return sum(place.distance(point) < metres / 2 for point in points)

    centre = max(worst, key=lambda place: near(place, worst) * near(place, rest))
    return core.QgsRectangle.fromCenterAndSize(centre, metres, metres)


def render(folder):
    classes = core.QgsRasterLayer(f"{folder}/dpm_classes.tif", "Classes")
    buildings = core.QgsVectorLayer(f"{folder}/buildings.gpkg|layername=buildings", "Buildings")
    zones = core.QgsVectorLayer(f"{folder}/buildings.gpkg|layername=zones", "Districts")
    project = core.QgsProject.instance()
    project.setCrs(classes.crs())
    project.addMapLayers([zones, buildings, classes])

    layout = core.QgsPrintLayout(project)
    layout.initializeDefaults()
    right, legend_left = 2 * MARGIN + SIDE, 3 * MARGIN + 2 * SIDE
    page = core.QgsLayoutSize(legend_left + 60, HEADING + SIDE + 14)
    layout.pageCollection().page(0).setPageSize(page)
    add_map(layout, MARGIN, "Damage classes (simulated event)", [zones, classes], classes.extent())
    close_up = worst_hit(buildings, classes.crs(), 1200)
    add_map(layout, right, "Inspection priority of buildings", [buildings], close_up)

    legend = core.QgsLayoutItemLegend(layout)
    legend.setAutoUpdateModel(False)
    legend.model().rootGroup().removeLayer(classes)  # it has the buildings' colours
    for part in (core.QgsLegendStyle.SymbolLabel, core.QgsLegendStyle.Subgroup):
        legend.setStyleFont(part, QFont("Sans", 9))
    legend.attemptMove(core.QgsLayoutPoint(legend_left, HEADING))
    layout.addLayoutItem(legend)

    settings = core.QgsLayoutExporter.ImageExportSettings()
    settings.dpi, settings.exportMetadata = 130, False
    picture = Path(__file__).with_name("sample-qgis.png")
    core.QgsLayoutExporter(layout).exportToImage(str(picture), settings)
    project.clear()


if __name__ == "__main__":
    application = core.QgsApplication([], False)
    application.initQgis()
    render(sys.argv[1])
    application.exitQgis()
