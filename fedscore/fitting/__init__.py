"""Maximum likelihood from sums over sites: Newton's method, intercepts, calibration slopes, and rounding."""
