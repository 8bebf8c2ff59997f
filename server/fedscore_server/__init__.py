"""The coordinator's side: the Flower ServerApp and its endpoint, the queue of jobs, monitoring and the review pages."""

import fedscore.federation.flower  # noqa: F401  It turns Flower's telemetry off.
