# A burn scar from the fall in the Normalised Burn Ratio, on simulated Sentinel-2 bands.
#   geochange run pipelines/sentinel2_burn.yaml
# With real products, give each date its .SAFE folder: the bands, their offset and the cloud mask are found there.

before: ../data_samples/burn/before.tif
after:
  path: ../data_samples/burn/after.tif
  mask:
    path: ../data_samples/burn/after_scl.tif
    kind: sentinel2_scl
    buffer: 3            # also remove this many pixels around each cloud, where its thin edge is

difference:
  method: index
  index: nbr             # needs bands named nir and swir2; to name them, write bands: {nir: 4, swir2: 6}
  direction: decrease    # regrowth raises the index, and is not counted

min_area_m2: 10000

output:
  mask: ../out/sentinel2_burn/burn.tif
  delta: ../out/sentinel2_burn/delta_nbr.tif     # after minus before, to grade severity: dNBR with its sign reversed
  polygons: ../out/sentinel2_burn/burn.geojson   # GeoJSON is in longitude and latitude
  report: ../out/sentinel2_burn/report.html
