"""Monitoring a deployed score for drift, and updating it by the smallest step that new patients support."""
