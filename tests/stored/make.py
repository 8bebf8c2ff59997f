"""Write a sample of everything that users store: `python tests/stored/make.py tests/stored/format-N`.

Run it once for each new format, and never over a released one. The patients are simulated, and the keys guard nothing.
"""

import hashlib
import os
import shutil
import sys
import threading
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from fedscore.development.editing.refitting import Draft
from fedscore.scores.risk_bands import Band
from fedscore.scores.score import Score
from fedscore.study.study import Study, save_study
from fedscore_client.audit import Head
from fedscore_client.directory import SiteDirectory
from fedscore_client.mapping_draft import save_mapping_draft
from fedscore_client.real_hospital import RealHospital
from fedscore_server.coordinator import Coordinator
from fedscore_server.directory import CoordinatorDirectory
from fedscore_server.jobs.kinds import Development
from fedscore_server.jobs.queue import submit
from fedscore_server.monitoring.registry import Registry, registry_path
from fedscore_simulations.flower_grid import InProcessGrid
from fedscore_simulations.reviewing import open_review

STUDY = Study(
    name="sample",
    patient="id",
    date="admitted",
    outcome={"kind": "binary", "column": "died", "event": 1, "non_event": 0, "window_days": 14},
    predictors={"age": {"unit": "years", "cuts": [60, 70]}, "sex": {"levels": ["f", "m"]}},
    search={"forms": ["card"], "max_terms": 2},
    monitoring={"pooling_hours": 0, "fresh_patients": 100, "fresh_events": 10, "highest": "intercept"},
)

LINKS = {
    "logistic": {},
    "identity": {"unit": "days"},
    "hazards": {"horizons": [30, 365], "event_free": [0.9, 0.6]},
    "grades": {"grades": ["mild", "severe", "dead"], "thresholds": [0, 1], "main": "severe"},
    "points": {},
    "table": {"risks": {0: 0.01, 2: 0.2}},
}

RULES = """bands = ["home", "ward"]

[predictors]
age = { range = [15, 110] }
sex = { levels = ["f", "m"] }

[[rules]]
when = "age >= 70 or (age >= 60 and sex == 'm')"
then = "ward"

[[rules]]
then = "home"
"""


def patients(count, seed, start="2020-01-01", shift=0.0):
    random = np.random.default_rng(seed)
    age, male = random.normal(65, 10, count).round(), random.random(count) < 0.5
    died = (age - 65) / 8 + male - 1.5 + shift + random.logistic(size=count) > 0
    ids, admitted = [f"{seed}-{row}" for row in range(count)], pd.date_range(start, periods=count)
    return pd.DataFrame(
        {"id": ids, "admitted": admitted, "age": age, "sex": np.where(male, "m", "f"), "died": 1 * died}
    )


def export(table, path):
    table.to_csv(path, index=False)
    os.utime(path, (time.time() - 60,) * 2)


def until(condition):
    while not condition():
        time.sleep(0.1)


def scores():
    """A score of each link, with what it gives for the same patients."""
    Path("scores").mkdir()
    table = pd.DataFrame({"age": [40, 60, 70, 99, None], "sex": ["f", "m", None, "m", "f"]})
    table.to_csv("patients.csv", index=False)
    predictors = {"age": {"typical": 65, "fitted": [20, 95]}, "sex": {"levels": ["f", "m"], "typical": "f"}}
    for kind, link in LINKS.items():
        card = kind in ("points", "table")
        terms = [{"term": "age >= 70" if card else "log(age)", "weight": 2}, {"term": "sex == 'm'", "weight": 1}]
        shape = {"form": "card"} if card else {"form": "formula", "intercept": -9}
        score = Score(outcome="y", link={"kind": kind, **link}, terms=terms, predictors=predictors, **shape)
        score.save(f"scores/{kind}.json")
        score.tabulate(table).to_csv(f"scores/{kind}.csv", index=False)


def consortium():
    """A study, its review, and a deployment that goes on to an alarm and an update."""
    coordinator_dir = CoordinatorDirectory.create(Path("coordinator"), "sample network", "localhost:9443")
    site_dirs = [SiteDirectory.join(Path(site), coordinator_dir.invite(site)) for site in ("north", "south", "west")]
    for site_dir in site_dirs:
        coordinator_dir.admit(site_dir.application())
    Path("application.json").write_text(site_dirs[0].application().to_json())
    Path("fingerprints.txt").write_text(
        f"{coordinator_dir.charter.fingerprint}\n{site_dirs[0].application().member.fingerprint}\n"
    )
    save_study(STUDY, "study.toml")
    save_mapping_draft(STUDY, Path("mapping.toml"))
    proposal, tables = coordinator_dir.propose(STUDY), [patients(100, seed) for seed in range(3)]
    for site_dir, table in zip(site_dirs, tables, strict=True):
        export(table, path := Path(f"{site_dir.name}.csv"))
        site_dir.store_proposals([proposal])
        site_dir.approve(proposal, path, Path("mapping.toml"))
    hospitals = [RealHospital(site_dir) for site_dir in site_dirs]
    coordinator = Coordinator(coordinator_dir, InProcessGrid(hospitals))
    score = coordinator.perform(submit(coordinator_dir, proposal, Development())).score
    running = coordinator_dir.lock("running").acquire()
    threading.Thread(target=coordinator.serve, daemon=True).start()

    review, _ = open_review(coordinator_dir.path, (), None, print)
    parent = review.candidates()["card-2"]
    label = review.edit(parent, Draft("card", {each.term: int(each.weight) for each in parent.score.terms}, {}, False))
    review.set_bands(review.candidates()[label], [Band(name="home"), Band(name="ward", from_risk=0.3)])
    review.choose(review.candidates()[label], "the committee", "it is short")
    review.tree()
    chosen = review.candidates()[label].score
    chosen.tabulate("patients.csv").to_csv("chosen.csv", index=False)
    score.tabulate("patients.csv").to_csv("recommended.csv", index=False)

    with Registry(registry_path(coordinator_dir.path, proposal.digest)) as registry:
        registry.deploy(score, "the committee", "the first version")
        until(lambda: registry.recall("tallied"))
        Path("exports").mkdir()
        hospitals[0].deployments.deployment(proposal).follow(Path("exports"))
        export(patients(250, 3, "2021-01-01", shift=3), "exports/2021.csv")
        until(lambda: registry.alarms() and registry.alarms()[0].state == "waiting")
        registry.approve(2, "the committee")
        until(lambda: registry.recall("site north") == "has version 2")
    coordinator.stop.set()
    running.lock.release()
    time.sleep(1)


def shorten(audit, count):
    """Leave the log as it stood after so many entries."""
    entries = sorted(audit.glob("*.entry"))
    for later in entries[count:]:
        later.unlink()
    head = Head(number=count, digest=hashlib.sha256(entries[count - 1].read_bytes()).hexdigest())
    (audit / "head.json").write_text(head.to_json())


if __name__ == "__main__":
    out = Path(sys.argv[1]).absolute()
    with TemporaryDirectory() as folder:
        os.chdir(folder)
        scores()
        Path("rules.toml").write_text(RULES)
        consortium()
        shorten(Path("north/audit"), 5)
        unread = shutil.ignore_patterns("south*", "west*", "*.lock", "report.html", "figures", "exports", "journal")
        shutil.copytree(folder, out, ignore=unread)
