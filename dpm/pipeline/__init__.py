"""The steps as dask graphs: the Python API."""
