"""Which targets are judged on which data sets, and the jobs that this takes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from fedscore.errors import InputError
from fedscore.records import suggestion
from fedscore_simulations.benchmark.datasets import FOLDS, Dataset
from fedscore_simulations.benchmark.scale import Load
from fedscore_simulations.benchmark.scale_targets import SCALE_TARGETS, ScaleTarget
from fedscore_simulations.benchmark.targets import TARGETS, Target
from fedscore_simulations.results_file import Job

KEYS = ("dataset", "digest", "method", "fold")

_BINARY = ("cards", "autoscore", "speed", "formulas", "federation")


@dataclass(frozen=True)
class Suite:
    """A benchmark's targets."""

    targets: tuple[Target, ...]
    standard: tuple[tuple[Sequence[str], Sequence[str]], ...]
    """The data sets that the published figures take together, each group with its rows."""
    scale: tuple[ScaleTarget, ...] = ()
    without_data: tuple[str, ...] = ()
    """Any other rows that need no data set."""

    @property
    def rows(self) -> list[str]:
        """The names by which its parts are chosen."""
        named = [each.row for each in self.targets] + [each.row for each in self.scale]
        return list(dict.fromkeys([*named, *self.without_data]))


_STANDARD = (
    (("heart", "heart_flamby", "gusto", "ist_14d", "covid_mexico"), ("consortium",)),
    (("heart", "gusto", "ist_14d", "support2"), _BINARY),
    (("crash2", "covid_mexico", "diabetes130"), _BINARY),
    (("wine_red",), ("continuous",)),
    (("nhanes_frailty",), ("distillation",)),
    (("rotterdam", "rotterdam_gbsg", "metabric"), ("survival",)),
    (("tcga_brca", "ist_survival", "ist_competing"), ("survival",)),
)
AGAINST_PEERS = Suite(TARGETS, _STANDARD, SCALE_TARGETS)


@dataclass(frozen=True)
class Group:
    """Targets, and the data sets that they are judged on together."""

    datasets: tuple[Dataset, ...]
    targets: tuple[Target, ...]

    def datasets_for(self, target: Target) -> list[Dataset]:
        """Those that a target applies to."""
        return [each for each in self.datasets if each.about.task in target.tasks and target.only in (None, each.name)]

    def jobs(self, target: Target) -> list[Job]:
        """The fits that a target is judged by."""
        return [
            (dataset.name, dataset.digest, method, str(fold))
            for dataset in self.datasets_for(target)
            for method in target.methods
            for fold in range(len(FOLDS) * target.seeds)
        ]


@dataclass(frozen=True)
class Plan:
    """Everything that one run of the benchmark is to report."""

    groups: tuple[Group, ...]
    scale: tuple[ScaleTarget, ...]
    without_data: tuple[str, ...]

    @property
    def fits(self) -> list[Job]:
        """Every fit, a fold at a time, so that a run that is cut short still compares every method."""
        jobs = (job for group in self.groups for target in group.targets for job in group.jobs(target))
        return sorted(dict.fromkeys(jobs), key=lambda job: int(job[-1]))

    @property
    def loads(self) -> dict[Job, Load]:
        """Every job at scale."""
        return {job_of(load): load for target in self.scale for load in target.loads}


def job_of(load: Load) -> Job:
    """Where a job at scale stands in the results."""
    return str(load), "", load.work, ""


def make_plan(
    folder: Mapping[str, Dataset], rows: Sequence[str], names: Sequence[str], suite: Suite = AGAINST_PEERS
) -> Plan:
    """The standard groups that the folder holds. Named data sets, or a folder of others, are taken together."""
    _check("row", rows, every := suite.rows)
    _check("data set", names, folder)
    groups: list[tuple[Sequence[str], Sequence[str]]] = [
        (own, wanted) for own, wanted in suite.standard if not names and not folder.keys().isdisjoint(own)
    ]
    made = []
    for own, usual in groups or [(names or list(folder), rows or [row for row in every if row != "distillation"])]:
        datasets = tuple(folder[name] for name in dict.fromkeys(own) if name in folder)
        group = Group(
            datasets, tuple(each for each in suite.targets if each.row in usual and each.row in (rows or every))
        )
        if targets := tuple(filter(group.datasets_for, group.targets)):
            made.append(Group(datasets, targets))
    scale = tuple(each for each in suite.scale if each.row in rows or not (rows or names))
    without_data = tuple(row for row in suite.without_data if row in rows or not (rows or names))
    if not (made or scale or without_data):
        raise InputError("none of these rows applies to these data sets")
    return Plan(tuple(made), scale, without_data)


def _check(what: str, given: Sequence[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            raise InputError(f"there is no {what} {name!r}{suggestion(name, list(known)) or f': see {list(known)}'}")
