"""Run by QGIS's own Python: draw MASK over green into PICTURE, and print the legend as JSON."""

import json
import sys

from qgis.core import QgsApplication, QgsMapRendererSequentialJob, QgsMapSettings, QgsRasterLayer
from qgis.PyQt.QtCore import QSize
from qgis.PyQt.QtGui import QColor


def render(mask, picture):
    layer = QgsRasterLayer(mask, "mask")
    settings = QgsMapSettings()
    settings.setLayers([layer])
    settings.setExtent(layer.extent())
    settings.setOutputSize(QSize(layer.width(), layer.height()))
    settings.setBackgroundColor(QColor(0, 128, 0))
    job = QgsMapRendererSequentialJob(settings)
    job.start()
    job.waitForFinished()
    job.renderedImage().save(picture)
    return [label for label, _ in layer.legendSymbologyItems()]


application = QgsApplication([], False)
application.initQgis()
print(json.dumps(render(*sys.argv[1:])))
application.exitQgis()
