# A flood from simulated Sentinel-1 backscatter, VV and VH.
#   geochange run pipelines/sentinel1_flood.yaml
# Real scenes must be terrain-corrected, and should come from the same orbit.

before: ../data_samples/flood/before.tif
after: ../data_samples/flood/after.tif

sar: power               # or amplitude, or db: a file does not say which it holds

target: flood            # the river was water already, so it is permanent_water, and not change

min_area_m2: 2000

output:
  mask: ../out/sentinel1_flood/flood.tif
  classes: ../out/sentinel1_flood/water.tif      # flood and permanent_water
  delta: ../out/sentinel1_flood/delta_db.tif     # after minus before, in decibels
  polygons: ../out/sentinel1_flood/flood.gpkg
  report: ../out/sentinel1_flood/report.html
