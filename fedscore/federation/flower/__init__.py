"""The library's only contact with Flower. Importing this switches Flower's telemetry off."""

import os

# Flower reads these as it is imported, and otherwise contacts its makers. Every package that uses Flower imports this.
os.environ.update(
    FLWR_TELEMETRY_ENABLED="0", FLWR_DISABLE_UPDATE_CHECK="1", FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION="1"
)
