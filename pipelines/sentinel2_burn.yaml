# Burn severity by a fixed dNBR rule, as an agency may prescribe it, on simulated Sentinel-2 bands.
#   geochange run pipelines/sentinel2_burn.yaml
# With real products, give each date its .SAFE folder: the bands, their offset and the cloud mask are found there.

before: ../data_samples/burn/before.tif
after:
  path: ../data_samples/burn/after.tif
  mask:
    path: ../data_samples/burn/after_scl.tif
    kind: sentinel2_scl
    buffer: 3            # also remove this many pixels around each cloud, where its thin edge is

target: burn             # needs bands named nir and swir2; to name them, write bands: {nir: 4, swir2: 6}
decision:
  delta: -0.27           # burnt is a dNBR over 0.27; leave this out to have the threshold fitted
classes:
  breaks: [-0.66, -0.44]
  names: [high, moderate_high, moderate_low]

min_area_m2: 10000

output:
  mask: ../out/sentinel2_burn/burn.tif
  classes: ../out/sentinel2_burn/severity.tif
  delta: ../out/sentinel2_burn/delta_nbr.tif     # after minus before: dNBR with its sign reversed
  polygons: ../out/sentinel2_burn/burn.geojson   # GeoJSON is in longitude and latitude
  report: ../out/sentinel2_burn/report.html
