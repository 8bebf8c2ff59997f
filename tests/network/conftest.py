import socket
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from fedscore.queries.local import LocalConsortium
from fedscore.search.agreeing import agree_grid
from fedscore.study.sites import read_sites
from fedscore.study.study import Study
from fedscore.wire.frames import Frame
from fedscore.wire.messages import Proposal, Question, Refusal
from fedscore_client.office import Office
from fedscore_client.resident import ResidentHospital
from fedscore_server.coordinator import Coordinator
from fedscore_server.jobs.kinds import Development
from fedscore_server.jobs.queue import submit
from fedscore_server.seat import Seat
from fedscore_simulations.flower_grid import InProcessGrid
from fedscore_simulations.simulate import POLICY, simulate


@pytest.fixture(scope="session")
def study():
    return Study(
        name="kidneys",
        patient="id",
        outcome={"kind": "binary", "column": "died", "event": "yes", "non_event": "no"},
        predictors={"age": {"unit": "years"}, "creatinine": {"unit": "mg/dL"}, "sex": {"levels": ["f", "m"]}},
        search={"forms": ["card"], "max_terms": 3},
    )


@pytest.fixture(scope="session")
def patients():
    def draw(count, seed, age=65.0):
        random = np.random.default_rng(seed)
        ages, creatinine = random.normal(age, 10, count).round(), random.lognormal(0, 0.35, count).round(2)
        risk = 1 / (1 + np.exp(1 - (ages - 65) / 9 - 2 * np.log(creatinine)))
        columns = {"age": ages, "creatinine": creatinine, "sex": random.choice(["f", "m"], count)}
        died = np.where(random.random(count) < risk, "yes", "no")
        return pd.DataFrame({"id": [f"MRN{seed}x{row:05}" for row in range(count)], **columns, "died": died})

    return draw


@pytest.fixture(scope="session")
def tables(patients):
    return {"Leeds": patients(150, 1), "Modena": patients(120, 2, age=70), "São Paulo": patients(90, 3, age=58)}


@pytest.fixture(scope="session")
def cohorts(study, tables):
    return read_sites(study, tables)


@pytest.fixture(scope="session")
def grid(study, cohorts):
    return LocalConsortium(study, cohorts, 0).run(agree_grid(study), "").grid


@pytest.fixture(scope="session")
def expected(study, cohorts):
    """What the consortium's default run must give."""
    return simulate(study, cohorts, policy=POLICY.model_copy(update={"leaving_sites_out": False}))


@dataclass
class World:
    """A coordinator's folder and its hospitals' folders, with a study that all have approved."""

    seat: Seat
    offices: dict[str, Office]
    proposal: Proposal

    def table(self, site):
        return self.offices[site].path.with_suffix(".csv")

    def agree(self, proposal, *sites):
        for site in sites or proposal.members:
            self.offices[site].file([proposal])
            self.offices[site].approve(proposal, self.table(site))
        self.proposal = proposal

    def question(self, queries, grid=None, round=1, run="0" * 32):
        return Frame.of(Question.of(self.proposal, run, round, queries, grid)).seal(self.seat.keys)

    def reply(self, data, site="Leeds"):
        """From a process that has only just started."""
        return ResidentHospital(Office(self.offices[site].path)).reply(data)

    def refusal(self, data, site="Leeds"):
        frame = Frame.read(self.reply(data, site))
        return frame.claim(Refusal).reason if frame.holds(Refusal) else None

    def policy(self, text, site="Leeds"):
        (self.offices[site].path / "policy.toml").write_text(text)

    def flower_grid(self):
        return InProcessGrid([ResidentHospital(office) for office in self.offices.values()])

    def submit(self):
        return submit(self.seat, self.proposal, Development())

    def perform(self, ticket, report=lambda state: None, grid=None):
        return Coordinator(Seat(self.seat.path), grid or self.flower_grid(), report).perform(ticket)


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as bound:
        yield bound


@pytest.fixture
def world(tmp_path, study, tables, listener):
    seat = Seat.create(tmp_path / "coordinator", "Renal network", f"127.0.0.1:{listener.getsockname()[1]}")
    offices = {site: Office.join(tmp_path / site, seat.invite(site)) for site in tables}
    for site, office in offices.items():
        seat.admit(office.application())
        tables[site].to_csv(tmp_path / f"{site}.csv", index=False)
    made = World(seat, offices, seat.propose(study))
    made.agree(made.proposal)
    return made
