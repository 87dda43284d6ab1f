# A simulated wildfire, mapped by severity and district. `make demo` runs this file.
#   geochange run pipelines/demo.yaml
# Paths start from this file's folder.

before: ../data_samples/burn/before.tif
after:
  path: ../data_samples/burn/after.tif
  mask:                                  # cloud and its shadow become "not seen" instead of change
    path: ../data_samples/burn/after_scl.tif
    kind: sentinel2_scl

target: burn                             # or flood, or vegetation_loss; without it, any change of the ground
zones: {path: ../data_samples/burn/districts.geojson, field: name}
min_area_m2: 5000                        # drop changed regions under half a hectare

output:
  mask: ../out/demo/change.tif           # 0 unchanged, 1 changed, 255 not seen; the only required output
  classes: ../out/demo/severity.tif      # low, moderate_low, moderate_high and high
  areas: ../out/demo/areas.csv           # square metres by district and class
  polygons: ../out/demo/change.gpkg      # a feature for each changed region, with its area and class
  report: ../out/demo/report.html        # open this one first
