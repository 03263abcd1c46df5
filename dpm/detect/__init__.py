"""From forecasts to calibrated scores, with simpler methods and evaluation."""
