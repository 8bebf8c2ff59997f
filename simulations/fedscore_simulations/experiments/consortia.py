"""The sites of one repeat of an experiment, each with training and test patients."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fedscore.arrays import Flags, Floats, Integers
from fedscore.data.checking import check_cohort
from fedscore.data.cohort import Cohort
from fedscore.data.readers.tables import read_table
from fedscore.data.sites import read_cohort
from fedscore.data.values.cells import Reading
from fedscore.errors import InputError
from fedscore.records import explained, suggestion
from fedscore.scores.links.logistic import logistic
from fedscore.study.study import Study, load_study, with_privacy
from fedscore_simulations import sepsis
from fedscore_simulations.drifting import DRIFTS
from fedscore_simulations.experiments.design import Data, Experiment, Flaws
from fedscore_simulations.experiments.splitting import deal, site_names


@dataclass(frozen=True)
class SitePatients:
    """What one site has to learn from, and to be tested on."""

    train: Cohort
    test: Cohort
    truth: Floats | None = None
    """The test patients' true log odds, if they are simulated."""


def study_of(experiment: Experiment) -> Study:
    """The study that every method runs. It searches for cards unless forms are named."""
    study = load_study(experiment.data.study) if experiment.data else sepsis.STUDY
    if (name := experiment.sites.case_mix) and name not in study.predictors:
        raise InputError(f"sites.case_mix: {name!r} is not a predictor{suggestion(name, list(study.predictors))}")
    search = {"forms": ["card"]} | study.search.model_dump(exclude_unset=True) | experiment.search
    with explained(experiment.name):
        study = Study.model_validate(dict(study) | {"search": search})
    epsilon, delta = experiment.privacy.epsilon, experiment.privacy.delta
    return study.model_copy(update={"privacy": None}) if epsilon == "exact" else with_privacy(study, epsilon, delta)


def consortium(experiment: Experiment, study: Study, seed: int) -> dict[str, SitePatients]:
    """Conditions with one seed share their patients as far as they can, so that differences between them are paired."""
    data = experiment.data
    sites = _from_table(experiment, data, study, seed) if data else _simulated(experiment, study, seed)
    generator = np.random.default_rng([seed, 3])
    return {name: _flawed(sample, experiment.flaws, generator) for name, sample in sites.items()}


def _from_table(experiment: Experiment, data: Data, study: Study, seed: int) -> dict[str, SitePatients]:
    reading, sites = Reading(read_table(data.table, study.table, expected=study.columns)), experiment.sites
    if study.weight:
        raise InputError(f"{data.study}: an experiment counts every patient once, so its study can have no `weight`")
    if study.outcome.is_delayed or study.outcome.is_cause_specific:
        raise InputError(
            f"{data.study}: an experiment measures one total from time 0, so its study can have no `entry`, `start` or "
            "cause-specific `hazards`"
        )
    if not (sites.dealt or study.site):
        raise InputError(f"{data.study} names no site column, so [sites] needs a `count` or `sizes`")
    named = [reading.column(name) if name else None for name in (None if sites.dealt else study.site, data.test_column)]
    cohort = check_cohort(study, reading)
    # A patient's first row decides for all of their rows.
    _, first, whose = np.unique(cohort.patient_numbers, return_index=True, return_inverse=True)
    if named[0]:
        codes, names = named[0].spellings()
    else:
        outcome = cohort.outcome if cohort.time is None else cohort.outcome == 1
        case_mix = cohort.columns[sites.case_mix][first] if sites.case_mix else None
        codes, names = deal(sites, outcome[first], case_mix, seed)[whose], site_names(sites)
    if named[1]:
        tested = (named[1].texts.str.lower() == "test").to_numpy(bool)[named[1].codes]
    else:
        tested = _held_out(codes[first], data.test_share, seed)[whose]
    parts = {name: ((codes == code) & ~tested, (codes == code) & tested) for code, name in enumerate(names)}
    if not tested.any():
        raise InputError(f'{data.table}: no patient is kept for testing; a `test_column` marks them with "test"')
    if untrained := [name for name, (train, _) in parts.items() if not train.any()]:
        raise InputError(f"{data.table}: site {untrained[0]!r} has no training patients")
    return {name: SitePatients(cohort.take(train), cohort.take(test)) for name, (train, test) in sorted(parts.items())}


def _held_out(sites: Integers, share: float, seed: int) -> Flags:
    """That share of each site's patients, rounded down."""
    lots = pd.Series(np.random.default_rng([seed, 1]).random(len(sites)))
    return (lots.groupby(sites).rank(pct=True) <= share).to_numpy()


def _simulated(experiment: Experiment, study: Study, seed: int) -> dict[str, SitePatients]:
    truth, sites, names = experiment.truth, experiment.sites, site_names(experiment.sites)
    generator = np.random.default_rng([seed, 2])
    spreads = [truth.baseline_spread, *[truth.effect_spread] * 4]
    effects, drawn = generator.normal(size=(len(names), len(spreads))) * spreads, []
    for count, drift in ((truth.patients, DRIFTS["none"]), (truth.test_patients, DRIFTS[truth.drift])):
        usual = sepsis.SimulatedSite(count)
        table = replace(usual, age=usual.age + drift.years_older).draw(generator)
        codes = deal(sites, np.zeros(count), table[sites.case_mix] if sites.case_mix else None, seed)
        log_odds = sepsis.true_log_odds(table) + (effects[codes] * _standard(table)).sum(axis=1) + drift.log_odds(table)
        table[study.outcome.column] = (generator.random(count) < logistic(log_odds)).astype(int)
        cohort = read_cohort(study, read_table(table))
        drawn.append([(cohort.take(codes == code), log_odds[codes == code]) for code in range(len(names))])
    return {name: SitePatients(train, *test) for name, (train, _), test in zip(names, *drawn, strict=True)}


def _standard(table: pd.DataFrame) -> Floats:
    """A column of ones, and the true predictors about their usual means, in standard deviations."""
    usual, male = sepsis.SimulatedSite(), table["sex"] == "male"
    smoking = table["smoking"].map({"never": -0.9, "ever": 0.4, "current": 1.65})
    columns = (table["age"] - usual.age) / 10, (table["lactate"] - usual.lactate) / 1.1, (male - usual.male) * 2
    return np.column_stack([np.ones(len(table)), *columns, smoking]).astype(float)


def _flawed(sample: SitePatients, flaws: Flaws, generator: np.random.Generator) -> SitePatients:
    share = 2 * flaws.gaps * generator.random()

    def with_missing_values(cohort: Cohort) -> Cohort:
        is_missing = generator.random((len(cohort.columns), len(cohort))) < share
        pairs = zip(cohort.columns.items(), is_missing, strict=True)
        return replace(cohort, columns={name: np.where(rows, np.nan, values) for (name, values), rows in pairs})

    count = len(sample.train)
    mistaken = generator.random(count) < flaws.label_noise
    labels = sample.train.take(np.where(mistaken, generator.integers(count, size=count), np.arange(count)))
    train = replace(sample.train, outcome=labels.outcome, time=labels.time)
    return replace(sample, train=with_missing_values(train), test=with_missing_values(sample.test))
