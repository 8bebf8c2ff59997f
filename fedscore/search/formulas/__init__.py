"""The search for formulas, by genetic programming."""
