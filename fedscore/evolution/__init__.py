"""Genetic programming on one site's rows, and the screening of terms that the coordinator shares with it."""
