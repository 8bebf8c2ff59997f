"""The hospital's side: the Flower ClientApp and its node, approvals, the policy, monitoring and the audit log."""

import fedscore.federation.flower  # noqa: F401  It turns Flower's telemetry off.
