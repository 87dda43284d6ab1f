# A forest clearing between two simulated Landsat Collection 2 Level 2 products.
#   geochange run pipelines/landsat.yaml
# A product's folder is enough: its metadata names and scales the bands, and QA_PIXEL removes cloud and shadow.

before: ../data_samples/landsat/LC08_L2SP_000000_20230714_20230714_02_T1
after: ../data_samples/landsat/LC08_L2SP_000000_20240716_20240716_02_T1

target: vegetation_loss

output:
  mask: ../out/landsat/clearing.tif
  probability: ../out/landsat/probability.tif    # above 0.5 where the mask is 1
  report: ../out/landsat/report.html
