# Three simulated pairs in one run.
#   geochange run pipelines/batch.yaml
# Run it again and finished pairs are skipped. For tiles of one event, add `fit: shared` so that they have no seams.

# Keys at the top hold for every pair. {name} is the pair's name.
min_area_m2: 5000
output:
  mask: ../out/batch/{name}.tif
  areas: ../out/batch/{name}.csv
  summary: ../out/batch/{name}.json

# Each pair adds what is its own.
pairs:
  - name: burn
    target: burn
    before: ../data_samples/burn/before.tif
    after:
      path: ../data_samples/burn/after.tif
      mask: {path: ../data_samples/burn/after_scl.tif, kind: sentinel2_scl}

  - name: flood
    before: ../data_samples/flood/before.tif
    after: ../data_samples/flood/after.tif
    sar: power
    target: flood

  - name: clearing       # with no target, any change is mapped, and its kind is named
    before: ../data_samples/landsat/LC08_L2SP_000000_20230714_20230714_02_T1
    after: ../data_samples/landsat/LC08_L2SP_000000_20240716_20240716_02_T1
