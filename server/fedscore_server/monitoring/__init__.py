"""The coordinator's side of monitoring: the registry of versions, alarms, and the service that polls the sites."""
