"""Whole consortia on one machine: the in-process Flower grid, rehearsals, synthetic cohorts and benchmarks."""

import fedscore.federation.flower  # noqa: F401  It turns Flower's telemetry off.
