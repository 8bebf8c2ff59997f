"""Performance by stratum: by site, by subgroup, or by band of predictions."""
