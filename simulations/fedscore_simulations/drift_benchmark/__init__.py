"""How soon drift is noticed and how well it is mended: `python -m fedscore_simulations.drift_benchmark`."""
