"""Binning and imputation: agreeing on each predictor's bins, range and imputed value, from counts."""
