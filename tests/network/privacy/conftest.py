"""A private study that real hospitals have approved, and small bounded queries to ask them."""

from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest

from fedscore.federation.privacy.accounting import study_rho
from fedscore.federation.privacy.bounded import KeptQuery, SummedQuery
from fedscore.federation.privacy.contributions import Vectors
from fedscore.federation.query import Demands, Query
from fedscore.queries import QUERIES
from fedscore.study.privacy import Privacy
from fedscore_server.consortium import MaskedConsortium
from fedscore_server.transport.link import Link, give_up_after


class Count(SummedQuery):
    """The patients, and then so many zeros."""

    name = "test count"
    zeros: int = 0

    def contributions(self, rows, known):
        return Vectors(np.vstack([np.ones(len(rows)), np.zeros((self.zeros, len(rows)))]))

    def demands(self):
        return Demands()


class KeepCount(KeptQuery):
    """Keeps the site's noised number of patients."""

    name = "test keep"

    def contributions(self, rows, known):
        return Vectors(np.ones((1, len(rows))))

    def keep(self, total, known):
        return {"patients": total[0]}

    def demands(self):
        return Demands()


class UseKept(Count):
    """Each row adds one over what was kept. The question fails if that is over `most`."""

    name = "test use"
    most: float = 1e9

    def contributions(self, rows, known):
        assert known.kept["patients"] <= self.most
        return Vectors(np.full((1, len(rows)), 1 / known.kept["patients"]))


class Said(NamedTuple):
    rows: tuple[str, ...]


class Deliver(Query[Said]):
    """Claims to read no patient, and tries to."""

    name = "test deliver"
    Answer = Said
    reads_patients = False

    def answer(self, site):
        return Said((str(len(site.cohort)),))

    def demands(self):
        return Demands()


@pytest.fixture
def ask(monkeypatch):
    for query in (Count, KeepCount, UseKept, Deliver):
        monkeypatch.setitem(QUERIES, query.name, query)
    return SimpleNamespace(count=Count, keep=KeepCount, use=UseKept, deliver=Deliver)


@pytest.fixture(scope="session")
def private(study):
    return study.model_copy(update={"privacy": Privacy(epsilon=4)})


@pytest.fixture(scope="session")
def budget(private):
    return study_rho(private)


@pytest.fixture
def world(world, study):
    """The study says nothing of privacy, and the policies are the default."""
    for site_dir in world.site_dirs.values():
        (site_dir.path / "policy.toml").write_text("")
    world.agree(world.coordinator_dir.propose(study.model_copy(update={"privacy": None})))
    world.link = lambda grid=None: Link(grid or world.flower_grid(), world.coordinator_dir.keys, world.proposal.members)
    world.open = lambda: MaskedConsortium(world.link(), world.proposal, give_up_after(0))
    world.spent = lambda site="Leeds": float(world.site_dirs[site].ledger.accounts()[world.proposal.digest].cost)
    return world
