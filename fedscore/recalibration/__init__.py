"""A site's own score: the shared score, recalibrated at one site and partially pooled with the consortium's."""
