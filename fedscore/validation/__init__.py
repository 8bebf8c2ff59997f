"""Validating a score from sums: discrimination, calibration, net benefit, subgroups and meta-analysis over sites."""
