"""Updating a deployed score after an alarm."""
