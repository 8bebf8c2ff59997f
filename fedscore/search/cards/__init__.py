"""The search for point cards."""
