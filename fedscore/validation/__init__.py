"""Metrics from sums."""
