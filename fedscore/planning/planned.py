"""A planned study: the few numbers that the forecast rests on."""

from dataclasses import dataclass, replace
from typing import Self

from fedscore.errors import InputError
from fedscore.federation.privacy.accounting import Allowance, colluders, rho_of
from fedscore.outcomes.sample_size import SampleSize
from fedscore.planning.headlines import HEADLINES, Headline
from fedscore.study.privacy import Privacy
from fedscore.study.study import Study

USUAL_SITES = 3
"""The fewest that the default policy allows, and so the noisiest consortium."""
_LEAST_LEAD, _HIGHEST = 0.01, 0.99
"""An expected figure is at least so far above chance, and at most so high."""


@dataclass(frozen=True)
class Planned:
    """A study's size and settings."""

    headline: Headline
    expected: float
    """The headline figure that an exact study would reach."""
    patients: float
    events: float
    predictors: int
    sites: int
    privacy: Privacy
    validated: bool = True

    @classmethod
    def of(cls, study: Study, patients: int, events: int | None, sites: int | None, expected: float | None) -> Self:
        """A study at a size. Sites and the expected figure have their usual values where they are None."""
        if study.weight:
            raise InputError(
                "the forecast is for patients who count alike, so leave `weight` out. For a private study, give as "
                "--patients and --events the sums of their weights over `max_weight`"
            )
        if study.outcome.is_delayed or study.outcome.is_cause_specific:
            raise InputError(
                "the forecast was not measured with `entry`, `start` or cause-specific `hazards`, which cost more. "
                "Leave them out for a lower bound, or try `fedscore simulate --epsilon` on a table like yours"
            )
        kind, headline = study.outcome.kind, HEADLINES[study.outcome.kind]
        expected, sites = headline.usual if expected is None else expected, USUAL_SITES if sites is None else sites
        if headline.has_events and events is None:
            which = "reach the main grade" if study.outcome.levels else "have the event"
            raise InputError(f"this study's outcome is {kind}: give --events, the number of patients who {which}")
        if not headline.has_events and events is not None:
            raise InputError(f"--events has no effect on a {kind} outcome")
        if events is not None and not 0 < events < patients:
            raise InputError(f"--events should be above 0 and below the {patients:,} patients, but is {events:,}")
        if not 0 < sites <= patients:
            raise InputError(f"{patients:,} patients cannot come from {sites:,} sites")
        if not (least := headline.chance + _LEAST_LEAD) <= expected <= _HIGHEST:
            raise InputError(
                f"the expected {headline.title} should be from {least:g} to {_HIGHEST}, but is {expected:g}"
            )
        if not (predictors := len(study.predictors.keys() - study.search.forbidden)):
            raise InputError("every predictor of the study is forbidden")
        privacy, validated = study.privacy or Privacy(exact=True), study.search.select == "validated"
        return cls(headline, expected, patients, events or 0, predictors, sites, privacy, validated)

    @property
    def information(self) -> float:
        """About the events, or the patients of a continuous outcome."""
        return self.headline.information(self.patients, self.events)

    @property
    def noise(self) -> float:
        """The variance in a total that development's whole budget would buy; 0 if the study is exact."""
        privacy = self.privacy
        rho = rho_of(privacy.epsilon, privacy.delta) * (1 - privacy.edits) if privacy.epsilon else 0
        return Allowance(rho, self.sites / (self.sites - colluders(self.sites))).variance

    def sample_size(self, parameters: int) -> SampleSize | None:
        """By Riley's criteria, which take no account of the noise."""
        return self.headline.sample_size(parameters, self.expected, self.events / self.patients)

    def times(self, factor: float) -> Self:
        """With so many times the patients and the events."""
        return replace(self, patients=self.patients * factor, events=self.events * factor)

    def with_privacy(self, **settings: float) -> Self:
        """With another `epsilon`, or another share for `edits`."""
        return replace(self, privacy=self.privacy.model_copy(update=settings))

    def exact(self) -> Self:
        """Without noise."""
        return replace(self, privacy=Privacy(exact=True))


def candidate_parameters(study: Study) -> int:
    """Those of an ordinary regression: one for a number, and one for each level of a category but the first."""
    allowed = (each for name, each in study.predictors.items() if name not in study.search.forbidden)
    return sum(max(len(each.all_levels) - 1, 1) for each in allowed)
