"""`fedscore replay`, from the table to the folder of results."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from fedscore.cores import in_shares
from fedscore.data.readers.tables import Source
from fedscore.data.values.cells import Note, ignore_note
from fedscore.errors import InputError, TooNoisyError
from fedscore.federation.rounds import Progress
from fedscore.scores.files import SCORE_FILE
from fedscore.storage import check_folder, write_files
from fedscore.study.study import Study, load_study
from fedscore_server.monitoring.registry import Registry, registry_path
from fedscore_simulations.replay.page import PAGE_FILE, page
from fedscore_simulations.replay.periods import Calendar, read_calendar
from fedscore_simulations.replay.replaying import replay_calendar
from fedscore_simulations.replay.timeline import Timeline, Waiting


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
    with Registry(None) as registry:
        as_asked = partial(
            replay_calendar,
            calendar,
            registry,
            start=start,
            refit_every=refit_every,
            lag=lag,
            seed=seed,
            progress=progress,
        )
        patience = calendar.study.monitoring.as_proposed(bool(calendar.study.patient)).patience_days
        if calendar.dated and lag < patience:
            # The first job is done in this process, so it is this registry that it fills.
            jobs: list[Callable[[], Any]] = [as_asked, partial(_with_wait, calendar, patience, start, seed, progress)]
            first, (waiting, failure) = in_shares(lambda share: [job() for job in share], jobs)
            if failure:
                note(failure)
            timeline: Timeline = first.model_copy(update={"as_deployed": waiting})
        else:
            timeline = as_asked()
        files: dict[Path, str | bytes] = {
            out / PAGE_FILE: page(timeline),
            out / "replay.json": timeline.to_json(),
            out / SCORE_FILE: registry.deployed().score.to_json(),
            registry_path(out, "replay"): registry.content(),
        }
    write_files(files)
    return timeline


def _with_wait(
    calendar: Calendar, lag: float, start: str | None, seed: int, progress: Progress | None
) -> tuple[Waiting | None, str]:
    """The replay again, without the schedule and the sites' own detectors, on which its totals do not rest.

    If that fails, the text says why.
    """
    never = len(calendar.labels)
    try:
        with Registry(None) as registry:
            return replay_calendar(
                calendar, registry, start=start, refit_every=never, lag=lag, seed=seed, progress=progress, report=False
            ).waiting, ""
    except (InputError, TooNoisyError) as error:
        return None, f"There is no figure for a deployment, which waits {lag:g} days for outcomes: {error}"
