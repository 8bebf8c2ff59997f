"""Drafting a study file from a table, for `fedscore init`, and the estimators' declarations of their columns."""
