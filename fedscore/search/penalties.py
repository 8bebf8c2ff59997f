"""The search's penalties, in units of log likelihood: for selection, on the weights, and for the cost of predictors.

A selection penalty is what a choice gains by chance alone, as the best of the many that are tried. Each is about the
logarithm of the number of alternatives.
"""

TERM_PENALTY = 1.5
"""For each term of a formula, which is the best of the predictors."""

COUNT_PENALTY = 1.5
"""For each further yes/no test that a formula's term counts, and each further unordered level that it lists."""

INTERACTION_PENALTY = 5.0
"""For joining two predictors in a product, a ratio or an "and". These are the most numerous, and hardest to read."""

CURVE_PENALTY = 0.7
"""For a function of one term, such as a logarithm: one of only a few."""

CONSTANT_PENALTY = 0.7
"""For a constant within a term. Neighbouring constants fit much alike, so they count as few alternatives."""

LEAST_NODE_PENALTY, NODE_SHARE, MOST_NODE_PENALTY = 0.015, 2.5e-4, TERM_PENALTY / 4
"""For each node of a formula that is to match the reference model: the least, and a share of the reference's gain.

It only keeps out what changes next to nothing, and a plain term never pays more than it would without a reference.
"""

JOINT_PENALTY = INTERACTION_PENALTY / 2
"""For each further predictor in a product there. The reference shrinks it, but not for having been picked."""

CUT_PENALTY = 0.75
"""For a card's cut, times the logarithm of the number of cuts that are as round. Under 1, since cuts are correlated."""

CARD_LEVEL_PENALTY = COUNT_PENALTY / 3
"""For each further unordered level in a card's row. Only sets in order of effect are tried, so there are fewer."""

SPARSE_LEVEL_PENALTY = 3.0
"""For parting an ordered level that few patients had from its neighbour, which takes plain evidence (p < 0.015)."""

RIDGE = 1.0
"""A light penalty on standardised weights, as from a normal prior with a standard deviation of one."""

CARD_RIDGE = 4.0
"""One step of a card is seldom more than a unit of log odds. The scale is refitted afterwards without a penalty."""

COST_WEIGHTS = (0.3, 1.5, 10.0)
"""Shares of the gain that a search would give up to save every predictor's cost, from slight to overriding."""

REQUIRED_BONUS = 2.0**26
"""The reward for asking for a required predictor: more than any term can gain."""
