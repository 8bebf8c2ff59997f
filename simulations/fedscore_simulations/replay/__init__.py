"""Developing, deploying, watching and updating a score over a table's calendar."""
