"""A benchmark of how often a study's intervals hold the truth, and of how stable its score is."""
