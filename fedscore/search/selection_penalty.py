"""What each choice in a score is charged for being the best of many."""

SELECTION_PENALTY = {"term": 1.5, "count": 1.5, "join": 5.0, "curve": 0.7, "number": 0.7, "cut": 0.75}
"""The log likelihood that each choice in a score gains by chance alone, as the best of the many that are tried.

Each is about the logarithm of the number of alternatives. A product has the most, and is the hardest to read.
"""
