"""Sentinel-2 and Landsat products, as named bands in reflectance with a cloud layer."""
