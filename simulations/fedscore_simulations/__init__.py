"""Simulated consortia on one machine: in one process or on loopback, with synthetic cohorts, demos and benchmarks."""

import fedscore.federation.flower  # noqa: F401  It turns Flower's telemetry off.
