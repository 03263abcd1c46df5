"""One small module per processor: paths in, Pair records out."""
