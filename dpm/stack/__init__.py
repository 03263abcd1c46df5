"""One grid, the Zarr store, and the choice of pairs around an event."""
