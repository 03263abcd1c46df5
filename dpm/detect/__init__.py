"""From forecasts to calibrated scores, with baselines and evaluation."""
