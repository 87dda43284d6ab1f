"""What an analyst would write without geochange: python usual_script.py BEFORE AFTER MASK

The change vector's length in xarray and dask, two Gaussians from scikit-learn on a sample, and a tiled GeoTIFF.
"""

import sys
from threading import Lock

import numpy as np
import rioxarray
from sklearn.mixture import GaussianMixture

SAMPLE = 200_000

*paths, target = sys.argv[1:]
before, after = (
    rioxarray.open_rasterio(p, chunks={"y": 2048, "x": 2048, "band": -1}, masked=True, lock=False) for p in paths
)
length = (np.square(after - before).sum("band", skipna=False) ** 0.5).persist()

every = max(int(np.sqrt(length.size / SAMPLE)), 1)
drawn = length[::every, ::every].values
drawn = drawn[~np.isnan(drawn)].reshape(-1, 1)
mixture = GaussianMixture(n_components=2, random_state=0).fit(drawn)
is_upper = mixture.predict(drawn) == mixture.means_.argmax()
threshold = drawn[is_upper & (drawn[:, 0] > mixture.means_.min())].min()

changed = (length >= threshold).astype("uint8").where(~np.isnan(length), np.uint8(255))
changed.rio.write_nodata(255).rio.to_raster(target, compress="deflate", tiled=True, lock=Lock())
