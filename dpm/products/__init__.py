"""What users open: GeoTIFF, styles, KMZ, report, buildings and plots."""
