"""Where pixels lie: the output grid, resampling onto it, true areas and the area of interest."""
