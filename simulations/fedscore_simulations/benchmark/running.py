"""Running the benchmark."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from fedscore.data.values.cells import Note, ignore_note
from fedscore.errors import FedscoreError
from fedscore.storage import check_folder, write_files
from fedscore_simulations.benchmark.datasets import Dataset, read_folder
from fedscore_simulations.benchmark.methods import OURS, peers
from fedscore_simulations.benchmark.plan import KEYS, make_plan
from fedscore_simulations.benchmark.tables import markdown
from fedscore_simulations.benchmark.trial import Method, trial
from fedscore_simulations.results_file import Job, Measures, ResultsFile

_WARMING_ROWS = 1000
"""The rows of an untimed first fit, which loads the compiled code."""


def run_benchmark(
    data: Path,
    out: Path,
    *,
    rows: Sequence[str] = (),
    datasets: Sequence[str] = (),
    fasterrisk: Path | None = None,
    run_peers: bool = True,
    run_fedscore: bool = True,
    again: bool = False,
    progress: Callable[[str], None] = ignore_note,
    note: Note = ignore_note,
) -> str:
    """Measure whatever `out` lacks, and return the tables in Markdown. `again` first discards fedscore's results."""
    check_folder(out)
    folder, results_file = read_folder(data), ResultsFile(out / "results.csv", KEYS)
    plan = make_plan(folder, rows, datasets)
    methods = (peers(fasterrisk) if run_peers else {}) | (OURS if run_fedscore else {})
    loads = plan.loads if run_fedscore else {}
    for name in {job[0] for job in plan.fits}:
        folder[name].split(0)
    if again and run_fedscore:
        results_file.forget([*(job for job in plan.fits if job[2] in OURS), *loads])

    done, warm = results_file.jobs(), set[tuple[str, str]]()
    lacking = [job for job in plan.fits if job not in done]
    if run_peers and (absent := {job[2] for job in lacking} - methods.keys() - OURS.keys()):
        note(f"cannot run {', '.join(sorted(absent))}: install the `peers` extra, and give --fasterrisk for FasterRisk")
    jobs = [job for job in lacking if job[2] in methods] + [job for job in loads if job not in done]
    for count, job in enumerate(jobs, start=1):
        title = f"{job[2]} on {job[0]}" + (f", fold {job[3]}" if job[3] else "")
        progress(f"{count} of {len(jobs)}: {title}")
        try:
            results_file.record({job: loads[job].measure() if job in loads else _fit(job, folder, methods, warm)})
        except (FedscoreError, ValueError) as error:
            note(f"{title} failed: {error}")
    text = markdown(plan, results_file.read())
    write_files({out / "results.md": text + "\n"})
    return text


def _fit(
    job: Job, folder: Mapping[str, Dataset], methods: Mapping[str, Method], warm: set[tuple[str, str]]
) -> Measures:
    name, _, method, fold = job
    train, test = folder[name].split(int(fold))
    # The first fit of each kind loads compiled code, which is no part of the time to fit.
    if method in OURS and (kind := (train.task, method.split()[0])) not in warm:
        some = train.take(train.y.sample(min(_WARMING_ROWS, len(train.y)), random_state=0).index)
        methods[method](some, some)
        warm.add(kind)
    return trial(methods[method], train, test)
