"""The whole procedure: search in folds, recommend, calibrate."""
