"""Selecting terms: screening, stepwise and beam search, and the searches for cards and formulas that use them."""
