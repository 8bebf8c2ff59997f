"""Synthetic patients for a private study: an additive model and the predictors' dependence, from noised totals."""
