"""The check on a deployed score. Its hospitals are real ones in a temporary folder, asked within this process."""

import os
import time
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from fedscore.errors import RefusalError
from fedscore.federation.messages import Proposal
from fedscore.federation.privacy.noise import Source
from fedscore.monitoring.batches import Batch
from fedscore.monitoring.messages import MonitorRequest
from fedscore.monitoring.queries import DeploymentStatus
from fedscore.monitoring.shadow.queries import ShadowGradient
from fedscore.monitoring.versions import Version
from fedscore.scores.score import Score
from fedscore.study.privacy import Privacy
from fedscore.study.study import Study
from fedscore_client.directory import SiteDirectory
from fedscore_client.followed_exports import SETTLING_SECONDS, FollowedExports
from fedscore_client.real_hospital import RealHospital
from fedscore_server.consortium import MaskedConsortium
from fedscore_server.directory import CoordinatorDirectory
from fedscore_server.transport.link import Link, give_up_after
from fedscore_simulations.audit.hospitals import Colluding
from fedscore_simulations.audit.recovery import until_refused
from fedscore_simulations.audit.trade_off import Guesses
from fedscore_simulations.flower_grid import InProcessGrid
from fedscore_simulations.simulate import POLICY, site_source

EXPORT_PATIENTS = 20
_SINCE, _WEEK = date(2020, 1, 6), timedelta(weeks=1)
_VERSIONS = 2
"""Deployed after each export, in case a new version should bring a new budget."""
_UNUSED_ADDRESS = "localhost:1"
"""A charter needs one. Nothing listens or connects."""
_STUDY = {
    "name": "audit",
    "patient": "id",
    "date": "admitted",
    "outcome": {"kind": "binary", "column": "death", "event": 1, "non_event": 0, "window_days": 1},
    "predictors": {"bed": {}},
}


class _SeededHospital(RealHospital):
    def source(self, proposal: Proposal, purpose: str) -> Source:
        return site_source(self.name, proposal, purpose)


class _ColludingHospital(Colluding, _SeededHospital):
    pass


_HOSPITALS = {"target": _SeededHospital, "other": _SeededHospital, "colluding": _ColludingHospital}


def versions_around_exports(privacy: Privacy | None, exports: int, seed: int) -> Iterator[Guesses]:
    """A coordinator that closes a batch around each small export, and asks for its outcomes under each new version."""
    study, scores, number = Study.model_validate(_STUDY | {"privacy": privacy}), [], 0
    coins = np.random.default_rng([seed, 2]).random((exports, EXPORT_PATIENTS)) < 0.5
    with TemporaryDirectory() as name:
        consortium = _approved(folder := Path(name), study, seed)
        for week, deaths in enumerate(coins):
            _export(folder / "target" / "exports" / f"{week}.csv", _SINCE + week * _WEEK, deaths)
            batch, releases = Batch(number=week + 1, until=_SINCE + (week + 1) * _WEEK), []
            for _ in range(_VERSIONS):
                _deploy(consortium, number := number + 1, batch)
                releases += until_refused(consortium, study, _about_each_bed(batch), None)
            scores.append(np.mean([each.total.total for each in releases], axis=0))
    yield Guesses("outcome", coins.ravel(), np.ravel(scores))


def _approved(folder: Path, study: Study, seed: int) -> MaskedConsortium:
    coordinator_dir = CoordinatorDirectory.create(folder / "coordinator", study.name, _UNUSED_ADDRESS)
    site_dirs = [SiteDirectory.join(folder / site, coordinator_dir.invite(site)) for site in _HOSPITALS]
    for site_dir in site_dirs:
        coordinator_dir.admit(site_dir.application())
    proposal = coordinator_dir.propose(study, seed=seed)
    for site_dir in site_dirs:
        policy = f"allow_exact = true\ntyped_terms = true\nmost_epsilon = {POLICY.most_epsilon}\n"
        (site_dir.path / "policy.toml").write_text(policy)
        _export(table := site_dir.path / "earlier.csv", _SINCE - _WEEK, np.arange(EXPORT_PATIENTS) % 2)
        site_dir.store_proposals([proposal])
        site_dir.approve(proposal, table)
        (site_dir.path / "exports").mkdir()
        FollowedExports(site_dir, proposal).follow(site_dir.path / "exports")
    grid = InProcessGrid([_HOSPITALS[site_dir.name](site_dir) for site_dir in site_dirs])
    return MaskedConsortium(Link(grid, coordinator_dir.keys, proposal.members), proposal, give_up_after(0))


def _export(path: Path, day: date, deaths: np.ndarray) -> None:
    """One patient for each bed. The file is backdated, or a hospital would wait for it to settle."""
    beds = np.arange(len(deaths))
    table = {"id": [f"{day} {bed}" for bed in beds], "admitted": day, "bed": beds, "death": deaths.astype(int)}
    pd.DataFrame(table).to_csv(path, index=False)
    os.utime(path, (time.time() - 2 * SETTLING_SECONDS,) * 2)


def _score(terms: list[str], intercept: float) -> Score:
    weighted = [{"term": term, "weight": 0} for term in terms]
    fields = {"intercept": intercept, "terms": weighted, "predictors": {"bed": {"typical": 0}}}
    return Score.model_validate({"outcome": "death", "form": "formula", **fields})


def _deploy(consortium: MaskedConsortium, number: int, batch: Batch) -> None:
    version = Version(number=number, score=_score(["bed"], 1 / number), reason="an audit")
    request = MonitorRequest(decision=number, version=version, since=_SINCE, closed=batch)
    for _, answer in consortium.each(DeploymentStatus(request=request), consortium.sites):
        if isinstance(answer, RefusalError):
            raise answer


def _about_each_bed(batch: Batch) -> ShadowGradient:
    """At a risk of a half, each patient adds the whole bound to their own bed's entry: plus for a death, or minus."""
    score = _score([f"bed == {bed}" for bed in range(EXPORT_PATIENTS)], 0)
    loadings = tuple(map(tuple, np.eye(EXPORT_PATIENTS + 1)[1:].tolist()))
    return ShadowGradient(rho=0, batch=batch, score=score, nuisance=(), loadings=loadings, longest=0.5)
