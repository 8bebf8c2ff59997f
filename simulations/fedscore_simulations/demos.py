"""The demos: whole studies that need no data of the user's."""

from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from fedscore.data.values.cells import Note
from fedscore.errors import InputError
from fedscore.federation.rounds import Progress
from fedscore.storage import check_folder, write_files
from fedscore.study.privacy import DEFAULT_EPSILON
from fedscore.study.study import Study, save_study, with_privacy
from fedscore_simulations import lung
from fedscore_simulations.development import develop
from fedscore_simulations.sepsis import HOSPITALS, STUDY

Demo = Callable[[Path, int, Progress, Note], str]
"""Given a folder and a seed, it writes its files there and returns the text to print."""


def run_demo(name: str, out: Path, seed: int, progress: Progress, note: Note) -> str:
    """Run a demo by its name."""
    if name not in DEMOS:
        raise InputError(f"there is no demo {name!r}; choose from {', '.join(DEMOS)}")
    check_folder(out)
    return DEMOS[name](out, seed, progress, note)


def _simulated(out: Path, seed: int, progress: Progress, note: Note) -> str:
    generator = np.random.default_rng(seed)
    tables = {name: site.draw(generator) for name, site in HOSPITALS.items()}
    about = "Five simulated hospitals, which differ in size, case mix and baseline risk. No patient here is real."
    return f"{about}\n\n{developed(with_privacy(STUDY, DEFAULT_EPSILON), tables, out, seed, progress, note)}"


def _lung(out: Path, seed: int, progress: Progress, note: Note) -> str:
    return f"{lung.ABOUT}\n\n{developed(lung.STUDY, lung.institutions(), out, seed, progress, note)}"


def _drift(out: Path, seed: int, progress: Progress, note: Note) -> str:
    # The monitor brings in river, which the other demos need not wait for.
    from fedscore_simulations.replay.demo import drift_demo

    return drift_demo(out, seed, progress, note)


def developed(
    study: Study, tables: Mapping[str, pd.DataFrame], out: Path, seed: int, progress: Progress, note: Note
) -> str:
    """Develop a score, and leave the study file and the tables beside the result for the user to try things on."""
    result = develop(study, tables, seed=seed, progress=progress, note=note)
    files = {out / "tables" / f"{name}.csv": table.to_csv(index=False) for name, table in tables.items()}
    write_files(files)
    save_study(study, out / "study.toml")
    result.save(out)
    hint = f"The result, the study file and the tables are in {out}. Try:\n  fedscore predict {out} {min(files)}"
    return f"{result}\n\n{hint}\n  fedscore review {out}"


DEMOS: dict[str, Demo] = {"simulated": _simulated, "lung": _lung, "drift": _drift}
