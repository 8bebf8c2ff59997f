"""`fedscore demo drift`."""

from pathlib import Path

import numpy as np

from fedscore.data.values.cells import Note
from fedscore.federation.rounds import Progress
from fedscore.storage import write_files
from fedscore.study.search import Search
from fedscore.study.study import save_study
from fedscore_simulations.drifting import DRIFTS, STUDY, Drift, draw_months
from fedscore_simulations.replay.page import PAGE_FILE
from fedscore_simulations.replay.results import replay

_STORY = """Four simulated hospitals over three years. No patient here is real.
From January 2019 the odds of death are 2.5 times as high. From January 2020 smoking also matters much less."""


def drift_demo(out: Path, seed: int, progress: Progress, note: Note) -> str:
    """Replay two known shifts, and leave the study file and the table beside the page."""
    rate, association = DRIFTS["event rate"], DRIFTS["association"]
    both = Drift(lambda table: rate.log_odds(table) + association.log_odds(table))
    table = draw_months([Drift()] * 12 + [rate] * 12 + [both] * 12, np.random.default_rng(seed)).drop(columns="truth")
    # The best-fitting card leaves a new search nothing to win but the drift itself.
    study = STUDY.model_copy(update={"search": Search(forms=("card",), max_terms=10, select="best")})
    timeline = replay(study, table, "month", out, refit_every=12, seed=seed, progress=progress, note=note)
    write_files({out / "patients.csv": table.to_csv(index=False)})
    save_study(study, out / "study.toml")
    return f"{_STORY}\n\n{timeline}\n\nThe timeline is in {out / PAGE_FILE}, beside the study file and the table."
