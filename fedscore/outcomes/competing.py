"""The time to an event with competing risks, by Fine and Gray's regression."""

from fedscore.outcomes.survival import Survival


class Competing(Survival):
    """Cox's model for the sub-distribution hazard, so that the risk is the cumulative incidence.

    `FollowUp` keeps those with a competing event at risk, weighted by their own site's censoring.
    """

    competing = True
