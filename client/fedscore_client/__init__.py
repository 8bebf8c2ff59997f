"""The hospital's side: the ClientApp, its node, the policy and the audit log."""

import fedscore.federation.flower  # noqa: F401  It turns Flower's telemetry off.
