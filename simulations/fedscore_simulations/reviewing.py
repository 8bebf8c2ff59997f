"""Finding what there is to review in a folder, and the sites behind it, simulated or real."""

from collections.abc import Sequence
from pathlib import Path

from fedscore.binning.agreement import agree_binning
from fedscore.data.sites import read_sites
from fedscore.data.values.cells import Note
from fedscore.development.private_steps import PrivateSteps, for_development
from fedscore.development.result import RUN_FILE, Result
from fedscore.errors import InputError, TooNoisyError
from fedscore.federation.context import study_context
from fedscore.federation.site import one_thread
from fedscore.study.bins import Binning
from fedscore_server.directory import CoordinatorDirectory
from fedscore_server.monitoring.registry import registry_paths
from fedscore_server.review.live import latest_result, live_sites
from fedscore_server.review.review import NO_SITES, Review, Sites
from fedscore_simulations.simulate import Simulation


def open_review(
    folder: Path, tables: Sequence[Path], coordinator: Path | None, note: Note
) -> tuple[Review | None, Path]:
    """The review of a result, if the folder is or holds one, and the folder in which to look for deployed scores."""
    found: Path | None = folder if (folder / RUN_FILE).exists() else None
    if (folder / "charter.json").exists():
        if coordinator and coordinator.resolve() != folder.resolve():
            raise InputError(f"{folder}: is itself a coordinator's folder, so --coordinator has no effect")
        coordinator, found = folder, latest_result(CoordinatorDirectory(folder))
    elif not (found or registry_paths(folder)):
        raise InputError(f"{folder}: is not a result folder, a coordinator's folder or a replay's")
    if tables and coordinator:
        raise InputError("tables have no effect with a coordinator, whose hospitals answer from their own")
    if found is None and (tables or coordinator not in (None, folder)):
        raise InputError(f"{folder}: holds no result, so tables and --coordinator have no effect")
    if found is None:
        return None, folder
    result = Result.load(found)
    sites = (
        live_sites(CoordinatorDirectory(coordinator), result)
        if coordinator
        else _simulated(found, result, tables, note)
    )
    return Review(found, result, sites), coordinator or folder


def _simulated(folder: Path, result: Result, tables: Sequence[Path], note: Note) -> Sites | None:
    recorded = [Path(path) for path in result.tables] or sorted(folder.glob("tables/*.csv"))
    if not (tables or (recorded and all(path.exists() for path in recorded))):
        note(f"Scores can be read and chosen, but not changed: {NO_SITES}.")
        return None
    simulation = Simulation(result.study, read_sites(result.study, list(tables or recorded)), seed=result.seed)
    if result.study.is_private:
        if _replays(simulation, result):
            return simulation.open
        note(
            "Scores can be read and chosen, but not changed: the tables do not give this result's noised counts. They "
            "hold other patients, or another release of fedscore drew the noise."
        )
        return None
    binning = simulation.open().run(agree_binning(result.study), "Checking the tables").binning
    if _counts(binning) != _counts(result.binning):
        named = ", ".join(map(str, tables or recorded))
        raise InputError(
            f"{named}: these are not the patients that {folder} was developed on; give the tables that were"
        )
    return simulation.open


def _replays(simulation: Simulation, result: Result) -> bool:
    """Ask a private study's first questions again, and say whether the same seeded noise gives the same counts.

    That also leaves each simulated hospital with the noised intercepts that a real one would have kept.
    """
    sites, study = simulation.open(), result.study
    steps = PrivateSteps(sites, study, result.seed, True, for_development(sites.allowance(study), study))
    try:
        with one_thread():
            binning = steps.agree_binning().binning
            if same := _counts(binning) == _counts(result.binning):
                steps.synthetic_patients(study_context(study, binning))
    except TooNoisyError:
        return False
    return same


def _counts(binning: Binning) -> tuple[object, ...]:
    """What a binning says of the patients, apart from how a release of fedscore groups them."""
    counted = {name: each.spread for name, each in binning.predictors.items()}
    columns = [binning.outcome, *filter(None, [binning.time]), *counted.values()]
    return binning.patients, list(counted), [(each.edges, each.counts) for each in columns]
