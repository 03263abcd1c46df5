"""The GRU forecaster. Imports no geospatial library, so it runs on a bare GPU server."""
