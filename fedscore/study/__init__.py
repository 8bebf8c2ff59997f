"""Declarations: the study file, a site's mapping, and the record of the agreed binning."""
