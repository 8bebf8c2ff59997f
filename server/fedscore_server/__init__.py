"""The coordinator's side: the ServerApp, the Fleet endpoint, unmasking, and the queue of jobs."""

import fedscore.federation.flower  # noqa: F401  It turns Flower's telemetry off.
