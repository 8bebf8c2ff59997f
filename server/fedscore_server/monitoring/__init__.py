"""The coordinator's side of monitoring."""
