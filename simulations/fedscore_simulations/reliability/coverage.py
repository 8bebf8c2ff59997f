"""Two studies of each generated population, whose published figures are set against the truth and each other."""

import math
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from fedscore.arrays import Floats
from fedscore.development.procedure import develop
from fedscore.development.result import Result
from fedscore.errors import TooNoisyError
from fedscore.scores.score import Score
from fedscore_simulations.benchmark.datasets import Sample
from fedscore_simulations.benchmark.privacy.generated import Design, NewPatients, generated_study, holds
from fedscore_simulations.benchmark.studies import WholeStudy, cohort_of, consortium_of
from fedscore_simulations.benchmark.tables import table
from fedscore_simulations.results_file import Measures, ResultsFile

_SIZES, _EPSILONS = (500, 3000), (None, 4.0)
_KEYS = ("form", "column", "population", "study")

_FIRST_DESIGN = 2000
"""No constant was chosen on the designs from here on."""
_DRAWN = 4
"""Times a study's patients. A design has four times as many again to test on, so the truth errs by a quarter."""
_LEAST_RISK = 0.1
"""So that 500 patients have 50 events."""
_FEWEST_AT_A_TOTAL = 60
"""Test patients. With fewer, their mean risk is too rough to be the total's true one."""

_ROWS = {
    "rows": ("table of risks: rows covered", "{:.1%}"),
    "patients": ("table of risks: patients covered", "{:.1%}"),
    "headline": ("AUC, C or RMSE covered", "{:.1%}"),
    "slope": ("calibration slope covered", "{:.1%}"),
    "ratio": ("observed/expected covered", "{:.1%}"),
    "optimism": ("reported AUC or C, less the true one", "{:+.3f}"),
    "concordance": ("true AUC or C", "{:.3f}"),
    "change": ("change in a patient's risk between the two studies", "{:.1%}"),
    "reported change": ("the same, as reported", "{:.1%}"),
    "crossing": ("patients who cross a threshold", "{:.1%}"),
    "reported crossing": ("the same, as reported", "{:.1%}"),
}


def measure_all(out: Path, populations: int, form: str) -> pd.DataFrame:
    """Measure whatever `out` lacks. There is a row for each study that found a useful score."""
    results_file = ResultsFile(out / "coverage.csv", _KEYS)
    done = results_file.jobs()
    for number, epsilon, patients in product(range(populations), _EPSILONS, _SIZES):
        pair = form, f"{'private' if epsilon else 'exact'}, {patients:,}", str(number)
        if (*pair, "0") not in done:
            measured = measure_pair(WholeStudy(form, epsilon), number, patients)
            results_file.record({(*pair, str(place)): each for place, each in enumerate(measured)})
    rows = results_file.read().pivot_table(index=list(_KEYS), columns="measure", values="value", sort=False)
    return rows.query("useful == 1 and form == @form")


def measure_pair(method: WholeStudy, number: int, patients: int) -> list[Measures]:
    """Two studies of one population, on different patients."""
    design = Design.numbered(_FIRST_DESIGN + number)
    drawn, test, _, risks = replace(design, patients=_DRAWN * patients, risk=max(design.risk, _LEAST_RISK)).draw()
    study = generated_study(method, drawn)
    cohort, new_patients, results = cohort_of(study, test), NewPatients(study, test, risks), []
    for place in range(2):
        train = replace(drawn.take(drawn.y.index[place * patients :][:patients]), seed=2 * number + place)
        try:
            results.append(develop(consortium_of(study, train), study, train.seed, site_level=False, compare=False))
        except TooNoisyError:
            continue
    useful = [each for each in results if each.useful]
    measured = [{"useful": 1.0} | _figures(each, new_patients.truth(each.score), test) for each in useful]
    if test.task != "regression":
        totals = [each.score.totals(cohort.columns, np.arange(len(cohort))) for each in useful]
        for result, measures, own in zip(useful, measured, totals, strict=True):
            measures |= _table_of_risks(result.score, own, risks)
            measures |= _instability(result, useful, totals) if len(useful) == 2 else {}
    return measured or [{"useful": 0.0}]


def _figures(result: Result, truth: Measures, test: Sample) -> Measures:
    """Whether the out-of-fold or held-out intervals hold the truth. The slope is that before shrinkage."""
    figures = result.validation.cross_validation
    assert figures and result.front.recommended
    (name, lead), shrinkage = figures.headline, result.front[result.front.recommended].shrinkage or 1
    measures = {
        "headline": holds(lead, truth[name]),
        "slope": holds(figures.within_site.get("calibration_slope"), truth["slope"] * shrinkage),
        "ratio": holds(figures.pooled.get("observed_to_expected"), truth.get("observed_to_expected")),
    }
    if test.task == "regression":
        return measures
    return measures | {"concordance": truth[name], "optimism": (lead.value or math.nan) - truth[name]}


def _table_of_risks(score: Score, totals: Floats, risks: Floats) -> Measures:
    """How often a total's interval holds the mean true risk of its patients. A formula's are to one decimal."""
    groups = pd.Series(risks).groupby(totals.round(1)).agg(["mean", "size"]).query(f"size >= {_FEWEST_AT_A_TOTAL}")
    ends = score.interval(groups.index.to_numpy())
    assert ends
    held = groups["mean"].between(*ends)
    return {"rows": held.mean(), "patients": float(np.average(held, weights=groups["size"]))}


def _instability(result: Result, both: list[Result], totals: list[Floats]) -> Measures:
    """How far the two studies' risks differ, beside what this one reported. Shares are means over its thresholds."""
    first, second = (each.score.results(own)["risk"] for each, own in zip(both, totals, strict=True))
    reported = result.validation.instability
    assert reported
    measures = {"change": np.abs(first - second).mean(), "reported change": reported.mean_change}
    if not reported.crossing:
        return measures
    thresholds, shares = np.array(reported.crossing).T
    crossed = (first >= thresholds[:, None]) != (second >= thresholds[:, None])
    return measures | {"crossing": crossed.mean(), "reported crossing": shares.mean()}


def markdown(studies: pd.DataFrame) -> str:
    """Means over the studies, with a column for each kind of study and size."""
    columns = studies.reindex(columns=list(_ROWS)).groupby("column", sort=False)
    means = columns.mean()
    rows = [[title, *map(shown.format, means[name])] for name, (title, shown) in _ROWS.items()]
    return table(["patients", *means.index], [["studies with a score", *map(str, columns.size())], *rows])
