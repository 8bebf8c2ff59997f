"""Replay: developing, deploying, monitoring and updating a score over a table's calendar."""
