"""Benchmark of drift detection and of updating: `python -m fedscore_simulations.drift_benchmark`."""
