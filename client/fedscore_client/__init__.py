"""The hospital's side: the ClientApp, its node, the policy and the audit log."""

import os

# Flower reads these as it is imported, and otherwise contacts its makers. Every package that uses Flower imports this.
os.environ.update(
    FLWR_TELEMETRY_ENABLED="0", FLWR_DISABLE_UPDATE_CHECK="1", FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION="1"
)
