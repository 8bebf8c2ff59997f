"""A clinician's changes to a score, refitted and measured across the sites."""
