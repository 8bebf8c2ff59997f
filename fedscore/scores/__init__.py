"""Cards, formulas and regressions as one kind of object, the Pareto front that holds them, and their files.

The modules at this level, with `links`, are the score and its file. The other folders work on a score and depend on it:
`structure`, then `printing`, then `predicting`, `bedside`, `exports` and `conversion`, then `trees`. The score reaches
them only from its convenience methods, which import them when they are called.
"""
