"""Run by the system Python: open each layer named in argv in QGIS and draw it alone.

Prints what QGIS made of each as JSON, and saves the pictures as 0.png, 1.png... in argv[1].
"""

import json
import sys

from qgis.core import (
    QgsApplication,
    QgsMapRendererSequentialJob,
    QgsMapSettings,
    QgsRasterLayer,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QSize
from qgis.PyQt.QtGui import QColor


def probe(source, picture):
    raster = source.endswith(".tif")
    layer = QgsRasterLayer(source, "layer") if raster else QgsVectorLayer(source, "layer", "ogr")
    settings = QgsMapSettings()
    settings.setLayers([layer])
    settings.setDestinationCrs(layer.crs())
    settings.setOutputSize(QSize(256, 256))
    settings.setExtent(layer.extent())
    settings.setBackgroundColor(QColor(0, 0, 0, 0))
    job = QgsMapRendererSequentialJob(settings)
    job.start()
    job.waitForFinished()
    job.renderedImage().save(picture)
    labelled = not raster and layer.labelsEnabled()
    return {
        "renderer": layer.renderer().type(),
        "crs": layer.crs().authid(),
        "label": layer.labeling().settings().fieldName if labelled else None,
    }


application = QgsApplication([], False, sys.argv[1])
application.initQgis()
print(json.dumps([probe(s, f"{sys.argv[1]}/{n}.png") for n, s in enumerate(sys.argv[2:])]))
application.exitQgis()
