"""The result of a replay: each strategy's calibration and loss in each period, with the alarms and versions."""

import math
from typing import Literal, Self

from fedscore.monitoring.versions import Alarm, Version
from fedscore.outcomes.streams import Stream
from fedscore.records import Record, stored_as
from fedscore.scores.performance import Estimate
from fedscore.scores.printing.text import aligned, counted
from fedscore.scores.score import Z95

STRATEGIES = {"monitored": "monitoring and updating", "never": "never updating", "scheduled": "refitting on a schedule"}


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
        loss = likelihood.loss * (2 if measured else 1)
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


class Timeline(Record):
    """The file `replay.json`."""

    format: Literal[1] = 1
    name: str
    family: str
    sites: int
    developed_on: int
    still_open: int
    """Patients whose outcomes came too late for monitoring. They count in the figures all the same."""
    refit_every: int
    refits: tuple[str, ...]
    periods: tuple[Period, ...]
    versions: tuple[Version, ...]
    deployed: tuple[str, ...]
    """The period at whose end each version went out."""
    alarms: tuple[Alarm, ...]
    warnings: tuple[tuple[str, int, str, str], ...]

    @property
    def loss_title(self) -> str:
        return {"binary": "log loss", "continuous": "squared error", "survival": "Poisson loss"}[self.family]

    @property
    def calibration_title(self) -> str:
        return "observed − predicted" if self.family == "continuous" else "observed / expected"

    def total(self, strategy: str) -> Figures:
        return sum((getattr(period, strategy) for period in self.periods), Figures())

    @property
    def headline(self) -> str:
        developed = f"{counted(self.developed_on, 'patient')} at {counted(self.sites, 'site')}"
        used = f"{self.total('never').patients:,} more from {self.periods[0].label} to {self.periods[-1].label}"
        did = f"raised {counted(len(self.alarms), 'alarm')} and made {counted(len(self.versions) - 1, 'update')}"
        return f"A score was developed on {developed}, and used on {used}. Monitoring {did}."

    @property
    def comparison(self) -> list[tuple[str, ...]]:
        """A heading, and a row for each strategy."""
        changes = {"monitored": len(self.versions) - 1, "never": 0, "scheduled": len(self.refits)}
        rows: list[tuple[str, ...]] = [("", "changes", f"mean {self.loss_title}", self.calibration_title)]
        for strategy, title in STRATEGIES.items():
            total = self.total(strategy)
            loss = format(total.loss / total.patients, ".5g" if self.family == "continuous" else ".4f")
            rows.append((title, str(changes[strategy]), loss, total.calibration(self.family).text()))
        return rows

    @property
    def input_changes(self) -> list[tuple[str, str, list[str]]]:
        """Each change in an input, with when it was first seen and the sites that saw it."""
        changes: dict[str, tuple[str, str, list[str]]] = {}
        for time, _, site, text in self.warnings:
            if site not in (sites := changes.setdefault(text, (time, text, []))[2]):
                sites.append(site)
        return list(changes.values())

    @property
    def events(self) -> list[tuple[str, str]]:
        """Alarms and versions in order, each with its period."""
        events = [(self.deployed[0], f"version 1: {self.versions[0].reason}")]
        for alarm in self.alarms:
            events.append((alarm.time, str(alarm)))
            if number := alarm.candidate:
                events.append((self.deployed[number - 1], f"version {number}: {self.versions[number - 1].reason}"))
        return events

    def __str__(self) -> str:
        inputs = [(time, f"{text}, at {counted(len(sites), 'site')}") for time, text, sites in self.input_changes]
        warned = [f"Inputs that changed\n{aligned(inputs, '<<')}"] if inputs else []
        return "\n\n".join([self.headline, aligned(self.events, "<<"), *warned, aligned(self.comparison, "<>>>")])
