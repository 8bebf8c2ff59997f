"""Drafting a study from a table."""
