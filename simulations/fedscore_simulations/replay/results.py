"""`fedscore replay`, from the table to the folder of results."""

from pathlib import Path

from fedscore.data.readers.tables import Source
from fedscore.data.values.cells import Note, ignore_note
from fedscore.federation.rounds import Progress
from fedscore.scores.files import SCORE_FILE
from fedscore.storage import check_folder, write_files
from fedscore.study.study import Study, load_study
from fedscore_server.monitoring.registry import Registry, registry_path
from fedscore_simulations.replay.page import PAGE_FILE, page
from fedscore_simulations.replay.periods import read_calendar
from fedscore_simulations.replay.replaying import replay_calendar
from fedscore_simulations.replay.timeline import Timeline


def replay(
    study: str | Path | Study,
    table: Source,
    period: str,
    out: Path,
    *,
    start: str | None = None,
    refit_every: int | None = None,
    lag: float = 0,
    seed: int = 0,
    progress: Progress | None = None,
    note: Note = ignore_note,
) -> Timeline:
    """Write the page, its figures, the last version's score file and the registry."""
    check_folder(out)
    calendar = read_calendar(load_study(study), table, period, seed, note)
    if calendar.dated and lag < (patience := calendar.study.monitoring.patience_days):
        note(
            f"Outcomes count as known {lag:g} days after their window. A deployment waits `patience_days`, which is "
            f"{patience:g}: lower that if the hospitals' exports allow, or else replay with --lag {patience:g}."
        )
    with Registry(None) as registry:
        timeline = replay_calendar(
            calendar, registry, start=start, refit_every=refit_every, lag=lag, seed=seed, progress=progress
        )
        files: dict[Path, str | bytes] = {
            out / PAGE_FILE: page(timeline),
            out / "replay.json": timeline.to_json(),
            out / SCORE_FILE: registry.deployed().score.to_json(),
            registry_path(out, "replay"): registry.content(),
        }
    write_files(files)
    return timeline
