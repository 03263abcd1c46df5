"""Where pixels lie: grids, rasters, vectors and the moves between them."""
