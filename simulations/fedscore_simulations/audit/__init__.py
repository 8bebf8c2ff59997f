"""The disclosure audit: attempts to recover patients' secrets from simulated hospitals, set against the guarantee."""
