"""`fedscore audit`: every check on one study, and the table of what they found."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np

from fedscore.data.cohort import Cohort
from fedscore.data.sites import read_sites
from fedscore.data.values.cells import Note
from fedscore.federation.privacy.accounting import colluders, rho_of
from fedscore.records import Record
from fedscore.scores.printing.text import aligned
from fedscore.study.privacy import DEFAULT_DELTA, DEFAULT_EPSILON, Privacy
from fedscore.study.study import Study, load_study, with_privacy
from fedscore_simulations import sepsis
from fedscore_simulations.audit.checks import Checks
from fedscore_simulations.audit.deployment import versions_around_exports
from fedscore_simulations.audit.trade_off import CONFIDENCE, Finding, Guesses

AUDIT_FILE = "audit.json"
_MOST_TARGETS = 900
"""Their versions are about as many terms as one question may hold."""
_PLANTED_RUNS, _EXPORTS = 20, 20
_GENERATED = {"north": 500, "south": 400, "west": 300}
"""Three hospitals are the fewest that a default policy allows, and among them a colluder takes away most noise."""


class Audit(Record):
    """What the checks found. An exact study, which has no guarantee, is judged against the default one."""

    format: Literal[1] = 1
    study: str
    patients: int
    sites: int
    colluding: int
    seed: int
    exact: bool
    epsilon: float
    delta: float
    findings: tuple[Finding, ...]

    @property
    def is_broken(self) -> bool:
        """Whether a private study gave away more than its guarantee allows."""
        return not self.exact and any(each.beats_guarantee for each in self.findings)

    def __str__(self) -> str:
        guarantee = f"ε = {self.epsilon:g}, δ = {self.delta:g}"
        kind = f"exact, and set against {guarantee}" if self.exact else guarantee
        heading = ["check", "secret", "right", "of", "share", "allowed", "μ at least", "ε at least", ""]
        beaten = sum(each.beats_guarantee for each in self.findings)
        return "\n".join(
            [
                f"{self.study}: {self.patients:,} patients at {self.sites} sites, {self.colluding} colluding; {kind}",
                "",
                aligned([heading, *map(_cells, self.findings)], "<<>>>>>><"),
                "",
                f"Chance gets half right. The guarantee allows μ = {self.findings[0].allowed_mu:.2f}, and each row's "
                f"bounds hold with {CONFIDENCE:.0%} confidence.",
                f"{beaten or 'None'} of the {len(self.findings)} rows beat{'s' * (beaten < 2)} the guarantee.",
            ]
        )


def _cells(found: Finding) -> list[str]:
    share = f"{found.right / found.trials:.1%}" if found.trials else ""
    counts = f"{found.right:,}", f"{found.trials:,}", share, f"{found.most_right:.1%}"
    bounds = f"{found.least_mu:.2f}", f"{found.least_epsilon:.2f}", "beats it" * found.beats_guarantee
    return [found.check, found.secret, *counts, *bounds]


def generated_patients(seed: int) -> tuple[Study, dict[str, Cohort]]:
    """What is audited when no study is given."""
    generator = np.random.default_rng(seed)
    tables = {site: sepsis.SimulatedSite(patients).draw(generator) for site, patients in _GENERATED.items()}
    return sepsis.STUDY, read_sites(sepsis.STUDY, tables)


def audited_study(study: Study, epsilon: float | None, delta: float | None, *, exact: bool) -> Study:
    """As across hospitals, a study that says nothing of privacy has the default guarantee."""
    if exact:
        return study.model_copy(update={"privacy": Privacy(exact=True)})
    privacy = study.privacy or Privacy(epsilon=DEFAULT_EPSILON)
    return with_privacy(study.model_copy(update={"privacy": privacy}), epsilon, delta)


def read_patients(study: Path | None, tables: Sequence[Path], seed: int, note: Note) -> tuple[Study, dict[str, Cohort]]:
    """A study with its tables, or else generated patients."""
    if study is None:
        return generated_patients(seed)
    return (loaded := load_study(study)), read_sites(loaded, list(tables), note=note)


def run_audit(study: Study, cohorts: Mapping[str, Cohort], seed: int, progress: Callable[[str], None]) -> Audit:
    """Run every check. The study says whether it is private or exact."""
    privacy, checks = study.privacy, Checks(study, cohorts, seed, _MOST_TARGETS, _PLANTED_RUNS)
    epsilon, delta = (
        (privacy.epsilon, privacy.delta) if privacy and privacy.epsilon else (DEFAULT_EPSILON, DEFAULT_DELTA)
    )
    named: dict[str, Callable[[], Iterator[Guesses]]] = {
        "honest study": checks.honest_study,
        "own questions": checks.own_questions,
        "whole budget": checks.whole_budget,
        "formula box": checks.formula_box,
        "small exports": partial(versions_around_exports, privacy, _EXPORTS, seed),
    }
    findings: list[Finding] = []
    for name, check in named.items():
        progress(f"Checking: {name}")
        findings += (Finding.of(name, guesses, rho_of(epsilon, delta), delta) for guesses in check())
    return Audit(
        study=study.name,
        patients=sum(map(len, cohorts.values())),
        sites=len(cohorts),
        colluding=colluders(len(cohorts)),
        seed=seed,
        exact=not study.is_private,
        epsilon=epsilon,
        delta=delta,
        findings=tuple(findings),
    )
