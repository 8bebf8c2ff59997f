"""The passages that the four estimators' docstrings share, written once."""

import inspect
from string import Template
from typing import TypeVar

Estimator = TypeVar("Estimator", bound=type)

_PASSAGES = {
    "notes": """
It is for a user who holds all the rows, and is fitted from the same sums as a score across hospitals. A parameter
that `search` contradicts is refused, and one that has no effect gives a warning, such as `max_points` on a formula,
`max_size` on a regression, or `costs` without the objective "cost".

With `epsilon`, the fitted estimator is differentially private for each row, apart from `own_scores_`. Every fit spends
`epsilon` again, also within a grid search. These are taken as public, and get no noise: the columns' names and
types, the categories of a categorical type, whatever `predictors` declares, the outcome's labels or grades, and which
sites there are. So are the levels that ten or more rows have in a text column that declares none; its rarer levels
count as missing. An error about the input may quote a row, and is for the one who holds the rows.
""",
    "parameters": """
max_size : int, optional
    The most terms on a card (12 by default), or nodes in a formula (40 by default).
max_variables : int, optional
    The most predictors that the score may ask for.
max_points : int, default=5
    The most that one term of a card may add or take. The steps of one predictor add up, so a row can show more.
missing : {"imputed", "typical", "informative"}, default="imputed"
    "imputed" estimates a missing value from the score's other variables, and gives a card rows for "not measured".
    "typical" takes the median or the commonest level. "informative" also lets the search choose `missing(x)` as a term.
baseline : {"site", "common"}, default="site"
    Whether the terms are fitted beside each site's own intercept, or beside one for all. Either way, predictions use
    the consortium's intercept unless they are given `sites`.
select : {"validated", "best"}, default="validated"
    "validated" recommends by cross-validation. "best" takes the lowest training loss, with no folds and no
    shrinkage. `form="linear"` runs folds only for `against`, `evidence` or `search={"select": "validated"}`.
epsilon : float, optional
    Fit with (ε, δ)-differential privacy, as a private study does. Held-out patients then take the place of folds. By
    default the fit is exact.
delta : float, default=1e-6
    The δ of that guarantee.
random_state : int, RandomState or None, default=0
    Seeds the folds and the search. The noise of `epsilon` comes from the operating system, so private fits differ.
predictors : dict, optional
    What a study file would declare of a column, such as `{"age": {"direction": "increasing"}}`.
search : dict, optional
    Any other keys of a study file's `[search]` table, such as `{"required": ["age"]}`.
outcome : dict, optional
    The outcome's `label`, `unit` and `thresholds` for net benefit, such as `{"label": "death", "thresholds": [0.1]}`.
    `{"scale": "log"}` or `"sqrt"` fits a continuous outcome on that scale, and predicts its median in its own units.
against : Score, str or Path, optional
    An existing score, to measure beside the out-of-fold or held-out predictions. It brings `evidence` with it.
evidence : bool, default=False
    Also gather what a report shows: the regressions beside the front, calibration, thresholds and Table 1.
max_weight : float or dict, optional
    The most that a `sample_weight` counts for. A fit with `epsilon` needs it, and takes it as public. For cases and
    controls, give one each, as in `{"event": 1, "non_event": 50}`.
""",
    "attributes": """
model_ : Score
    The recommended score. Print it, save it, export it or explain a patient with it.
own_scores_ : dict of Score
    By site, if `fit` was given `sites`: the recommended score with that site's own baseline, and its own weights if
    they differ. They are exact, so a private estimator's pickle leaves them out.
front_ : Front
    Every score worth choosing from. Print it, loop over it, or take `front_["card-3"].score`.
validation_ : Validation
    The out-of-fold metrics. With `epsilon` they are held-out ones, and its `privacy` states the guarantee.
result_ : Result
    The score, the front and the validation together. `result_.save(folder)` writes them with their report.
n_rounds_ : int
    The rounds that a consortium would have needed.
coef_, standard_errors_ : pandas.Series
    Only for `form="linear"`: the weights in the columns' own units, and their standard errors, by column name or by
    "column=level".
intercept_ : float
    The score's intercept.
n_features_in_ : int
    The number of columns of `X`.
feature_names_in_ : ndarray of str
    Their names, if `X` had names.
""",
    "X": """
X : data frame or array of shape (n_patients, n_predictors)
    The predictors, which may hold text and missing values. A data frame's columns are matched by name.
""",
    "sites": """
sites : column of shape (n_patients,), optional
    Each patient's hospital. By default all are from one.
""",
    "sample_weight": """
sample_weight : column of shape (n_patients,), optional
    Sampling weights: how many of the population each patient stands for, in any unit. Errors are then sandwich ones,
    and a row of weight 0 is left out.
""",
    "own_sites": """
sites : column of shape (n_patients,), optional
    Each patient's hospital, whose own score is then used. By default, and at a new hospital, it is the shared one.
""",
    "follow_up": """
y : data frame or structured array of n_patients rows
    The columns "time" and "event", which is 0 if censored, 1 for the event, or one of `competing`; and for delayed
    entry, "entry". As in scikit-survival, a structured array's first field is the event and its second the time.
""",
}


def with_shared_passages(estimator: Estimator) -> Estimator:
    """Fill in each `$name` in the docstrings of a class and of its own methods."""
    passages = {name: text.strip() for name, text in _PASSAGES.items()}
    for each in (estimator, *filter(inspect.isfunction, vars(estimator).values())):
        if each.__doc__:
            each.__doc__ = Template(inspect.cleandoc(each.__doc__)).substitute(passages)
    return estimator
