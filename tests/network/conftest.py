import socket
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from fedscore.binning.agreement import agree_binning
from fedscore.data.sites import read_sites
from fedscore.federation.frames import Frame
from fedscore.federation.local import LocalConsortium
from fedscore.federation.messages import Proposal, Question, Refusal
from fedscore.federation.privacy.release import series_of
from fedscore.study.study import Study
from fedscore_client.directory import SiteDirectory
from fedscore_client.real_hospital import RealHospital
from fedscore_server.coordinator import Coordinator
from fedscore_server.directory import CoordinatorDirectory
from fedscore_server.jobs.kinds import Development
from fedscore_server.jobs.queue import submit
from fedscore_simulations.flower_grid import InProcessGrid
from fedscore_simulations.simulate import simulate


@pytest.fixture(scope="session")
def study():
    return Study(
        name="kidneys",
        patient="id",
        outcome={"kind": "binary", "column": "died", "event": "yes", "non_event": "no"},
        predictors={"age": {"unit": "years"}, "creatinine": {"unit": "mg/dL"}, "sex": {"levels": ["f", "m"]}},
        search={"forms": ["card"], "max_terms": 3},
        privacy={"exact": True},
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
def binning(study, cohorts):
    return LocalConsortium(study, cohorts, 0).run(agree_binning(study), "").binning


@pytest.fixture(scope="session")
def expected(study, cohorts):
    """What the consortium's default run must give."""
    return simulate(study, cohorts, leave_sites_out=False)


@dataclass
class World:
    """A coordinator's folder and its hospitals' folders, with a study that all have approved."""

    coordinator_dir: CoordinatorDirectory
    site_dirs: dict[str, SiteDirectory]
    proposal: Proposal

    def table(self, site):
        return self.site_dirs[site].path.with_suffix(".csv")

    def agree(self, proposal, *sites):
        for site in sites or proposal.members:
            self.site_dirs[site].store_proposals([proposal])
            self.site_dirs[site].approve(proposal, self.table(site))
        self.proposal = proposal

    def question(self, queries, binning=None, round=1, run="0" * 32, **changes):
        """With each site's current nonce."""
        series, nonces = series_of(self.proposal.digest, queries), {}
        for site, site_dir in self.site_dirs.items():
            epoch, standings = site_dir.ledger.standings()
            nonces[site] = standings[series].nonce if series in standings else epoch
        question = Question.of(self.proposal, run, round, queries, binning)
        return Frame.of(question.model_copy(update={"nonces": nonces} | changes)).seal(self.coordinator_dir.keys)

    def reply(self, data, site="Leeds"):
        """From a process that has only just started."""
        return RealHospital(SiteDirectory(self.site_dirs[site].path)).reply(data)

    def refusal(self, data, site="Leeds"):
        frame = Frame.read(self.reply(data, site))
        return frame.claim(Refusal).reason if frame.holds(Refusal) else None

    def policy(self, text, site="Leeds"):
        (self.site_dirs[site].path / "policy.toml").write_text(f"allow_exact = true\n{text}")

    def flower_grid(self):
        return InProcessGrid([RealHospital(site_dir) for site_dir in self.site_dirs.values()])

    def submit(self):
        return submit(self.coordinator_dir, self.proposal, Development())

    def perform(self, queued_job, report=lambda state: None, grid=None):
        return Coordinator(CoordinatorDirectory(self.coordinator_dir.path), grid or self.flower_grid(), report).perform(
            queued_job
        )


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as bound:
        yield bound


@pytest.fixture
def world(tmp_path, study, tables, listener):
    coordinator_dir = CoordinatorDirectory.create(
        tmp_path / "coordinator", "Renal network", f"127.0.0.1:{listener.getsockname()[1]}"
    )
    site_dirs = {site: SiteDirectory.join(tmp_path / site, coordinator_dir.invite(site)) for site in tables}
    for site, site_dir in site_dirs.items():
        coordinator_dir.admit(site_dir.application())
        tables[site].to_csv(tmp_path / f"{site}.csv", index=False)
    made = World(coordinator_dir, site_dirs, coordinator_dir.propose(study))
    for site in tables:
        made.policy("", site)
    made.agree(made.proposal)
    return made
