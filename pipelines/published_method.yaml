# The method of Bruzzone and Fernandez Prieto (2000) on the simulated wildfire: the length of the change vector, two
# Gaussians fitted by EM, and the Bayes threshold. No normalisation, and each pixel is decided alone.
#   geochange run pipelines/published_method.yaml --verbose      (prints each iteration)

before: ../data_samples/burn/before.tif
after:
  path: ../data_samples/burn/after.tif
  mask: {path: ../data_samples/burn/after_scl.tif, kind: sentinel2_scl}

preset: bruzzone2000

em:                      # these are the preset's values
  alpha: 0.5             # the share of the range, about its middle, that neither starting class takes
  max_iter: 500
  tol: 1.0e-9            # stop when the mean log-likelihood per pixel moves by less

output:
  mask: ../out/published_method/change.tif
  difference: ../out/published_method/difference.tif     # the image that was fitted
  plot: ../out/published_method/fit.png                  # that image, its histogram and the two Gaussians
  summary: ../out/published_method/summary.json
