"""The result of a replay: each strategy's calibration and loss in each period, with the alarms and versions."""

import math
from itertools import pairwise
from typing import Literal, Self

from fedscore.arrays import Floats
from fedscore.monitoring.changes import changes
from fedscore.monitoring.versions import Alarm, Version
from fedscore.outcomes.streams import Stream
from fedscore.records import Record, stored_as
from fedscore.scores.performance import Estimate
from fedscore.scores.printing.text import aligned, counted
from fedscore.scores.score import Z95

STRATEGIES = {"monitored": "monitoring and updating", "never": "never updating", "scheduled": "refitting on a schedule"}


def reported_losses(stream: Stream) -> Floats:
    """Each patient's loss; for a continuous outcome the whole squared error."""
    return stream.losses * (2 if stream.family.name == "continuous" else 1)


class Figures(Record):
    """The loss, and the observed and expected outcomes, summed over some patients."""

    patients: int = 0
    loss: float = 0.0
    observed: float = 0.0
    expected: float = 0.0
    variance: float = 0.0

    @classmethod
    def of(cls, stream: Stream) -> Self:
        likelihood, measured = stream.likelihood(), stream.family.name == "continuous"
        loss = float(reported_losses(stream).sum())
        return cls(
            patients=len(stream),
            loss=loss,
            observed=stream.observed.sum(),
            expected=stream.expected.sum(),
            variance=loss if measured else likelihood.weight.sum(),
        )

    def __add__(self, other: Self) -> Self:
        return self.model_validate({name: value + getattr(other, name) for name, value in self})

    def calibration(self, family: str) -> Estimate:
        """Observed over expected events, or the mean of observed less predicted values."""
        if family == "continuous" and self.patients:
            return Estimate.around((self.observed - self.expected) / self.patients, self.variance / self.patients**2)
        if family == "continuous" or not (self.observed and self.expected):
            return Estimate()
        ratio, reach = self.observed / self.expected, Z95 * math.sqrt(self.variance / self.expected / self.observed)
        return Estimate(value=ratio, low=ratio * math.exp(-reach), high=ratio * math.exp(reach))


class Period(Record):
    """How each strategy did on the patients who came in one period."""

    label: str
    version: int
    monitored: Figures = stored_as("watched")
    never: Figures
    scheduled: Figures
    """Under each of these three, a hospital uses its own table of risks."""
    shared: Figures | None = None
    """Under the first score as it was published, with one table for all."""
    saving_squares: float | None = None
    """The sum of squares of what monitoring saved on each patient, against never updating."""


class Waiting(Record):
    """What updating does in a replay with a deployment's wait for outcomes."""

    lag: float
    monitored: Figures = stored_as("watched")
    never: Figures
    saving_squares: float


class Timeline(Record):
    """The file `replay.json`."""

    format: Literal[1] = 1
    name: str
    family: str
    scale: str | None = None
    """That on which a continuous outcome is fitted and monitored, unless it is its own."""
    sites: int
    epsilon: float | None = None
    lag: float = 0
    developed_on: int
    still_open: int
    """Patients whose outcomes came too late for monitoring. They count in the figures all the same."""
    refit_every: int
    refits: tuple[str, ...]
    periods: tuple[Period, ...]
    versions: tuple[Version, ...]
    deployed: tuple[str, ...]
    """The period from which each version was in use."""
    alarms: tuple[Alarm, ...]
    warnings: tuple[tuple[str, int, str, str], ...]
    as_deployed: Waiting | None = None
    """The same replay with the study's `patience_days`, where that is longer than `lag`."""

    @property
    def loss_title(self) -> str:
        titles = {"binary": "log loss", "continuous": "squared error", "survival": "Poisson loss"}
        return titles[self.family] + self._on_scale

    @property
    def _on_scale(self) -> str:
        return f" ({self.scale} scale)" if self.scale else ""

    @property
    def calibration_title(self) -> str:
        return f"observed − predicted{self._on_scale}" if self.family == "continuous" else "observed / expected"

    def total(self, strategy: str) -> Figures:
        return sum((getattr(period, strategy) for period in self.periods), Figures())

    def mean_loss(self, strategy: str) -> str:
        return self._mean(self.total(strategy))

    def _mean(self, total: Figures) -> str:
        return format(total.loss / total.patients, ".5g" if self.family == "continuous" else ".4f")

    @property
    def waiting(self) -> Waiting:
        """Its own totals."""
        squares = sum(period.saving_squares or 0 for period in self.periods)
        return Waiting(
            lag=self.lag, monitored=self.total("monitored"), never=self.total("never"), saving_squares=squares
        )

    @property
    def verdict(self) -> str:
        """Whether updating helped, and whether it would in a deployment."""
        own = f"Updating {self._effect(self.waiting)} had the hospitals kept their first scores."
        if not (later := self.as_deployed):
            return own
        return (
            f"{own} A deployment waits {later.lag:g} days for outcomes. With that wait, updating {self._effect(later)}."
        )

    def _effect(self, found: Waiting) -> str:
        """It helped only if by more than chance, in 95% of samples of these patients."""
        saved = found.never.loss - found.monitored.loss
        error = math.sqrt(max(found.saving_squares - saved**2 / found.never.patients, 0))
        did = "made no clear difference" if abs(saved) <= Z95 * error else "helped" if saved > 0 else "did harm"
        return f"{did}: the mean {self.loss_title} was {self._mean(found.monitored)}, against {self._mean(found.never)}"

    @property
    def new_points(self) -> list[Version]:
        """The updates that changed more than the table of risks."""
        return [each for each in self.versions if each.step in ("weights", "search")]

    @property
    def headline(self) -> str:
        developed = f"{counted(self.developed_on, 'patient')} at {counted(self.sites, 'site')}"
        used = f"{self.total('never').patients:,} more from {self.periods[0].label} to {self.periods[-1].label}"
        did = f"made {counted(len(self.versions) - 1, 'update')}"
        if self.versions[1:]:
            noun = "points" if self.versions[0].score.has_points else "weights"
            did += f", of which {len(self.new_points) or 'none'} changed the {noun}"
        noise = (
            f" Development and monitoring each had simulated noise for ε = {self.epsilon:g}." if self.epsilon else ""
        )
        return f"A score was developed on {developed}, and used on {used}. Monitoring {did}.{noise}"

    @property
    def comparison(self) -> list[tuple[str, ...]]:
        """A heading, and a row for each strategy."""
        counts = {"monitored": len(self.versions) - 1, "scheduled": len(self.refits)}
        titles = STRATEGIES | (
            {"shared": "never updating, one table of risks for all"} if self.periods[0].shared else {}
        )
        rows: list[tuple[str, ...]] = [("", "changes", f"mean {self.loss_title}", self.calibration_title)]
        for strategy, title in titles.items():
            calibration = self.total(strategy).calibration(self.family).text()
            rows.append((title, str(counts.get(strategy, 0)), self.mean_loss(strategy), calibration))
        return rows

    @property
    def input_changes(self) -> list[tuple[str, str, list[str]]]:
        """Each of the sites' own alarms and changed inputs, with when it was first seen and the sites that saw it."""
        changes: dict[str, tuple[str, str, list[str]]] = {}
        for time, _, site, text in self.warnings:
            if site not in (sites := changes.setdefault(text, (time, text, []))[2]):
                sites.append(site)
        return list(changes.values())

    @property
    def history(self) -> list[tuple[str, ...]]:
        """A heading, and for each version: the period from which it was in use, why, and what it changed."""
        faults = {alarm.candidate: alarm.signals[0].fault for alarm in self.alarms}
        rows: list[tuple[str, ...]] = [
            ("in use from", "version", "why", "what changed"),
            (self.deployed[0], "1", self.versions[0].reason, ""),
        ]
        for time, (before, after) in zip(self.deployed[1:], pairwise(self.versions), strict=True):
            rows.append(
                (
                    time,
                    str(after.number),
                    faults.get(after.number, after.reason),
                    "; ".join(changes(before.score, after.score)),
                )
            )
        return rows

    def __str__(self) -> str:
        reasons = zip(self.history[1:], self.versions, strict=True)
        history = [self.history[0], *((*row[:3], version.reason * bool(version.step)) for row, version in reasons)]
        inputs = [(time, f"{text}, at {counted(len(sites), 'site')}") for time, text, sites in self.input_changes]
        warned = [f"Hospitals' own alarms, and inputs that changed\n{aligned(inputs, '<<')}"] if inputs else []
        return "\n\n".join(
            [f"{self.verdict}\n{self.headline}", aligned(self.comparison, "<>>>"), aligned(history, "<><<"), *warned]
        )
