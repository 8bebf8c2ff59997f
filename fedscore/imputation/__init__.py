"""Fitting a score's imputation from sums: the terms' moments, the equations, and the shift for "not measured"."""
