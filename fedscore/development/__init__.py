"""Developing a score: the whole procedure, its cross-validation and shrinkage, risk trees, and clinicians' edits."""
