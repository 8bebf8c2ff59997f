"""Running a benchmark."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from fedscore.data.values.cells import Note, ignore_note
from fedscore.errors import FedscoreError
from fedscore.storage import check_folder, write_files
from fedscore_simulations.benchmark.datasets import Dataset, read_folder
from fedscore_simulations.benchmark.methods import OURS, peers
from fedscore_simulations.benchmark.plan import AGAINST_PEERS, KEYS, make_plan
from fedscore_simulations.benchmark.privacy.generated import GeneratedRun, generated_runs
from fedscore_simulations.benchmark.privacy.methods import private_peers
from fedscore_simulations.benchmark.privacy.plots import plots
from fedscore_simulations.benchmark.privacy.tables import privacy_markdown
from fedscore_simulations.benchmark.privacy.targets import PRIVACY, STUDIES
from fedscore_simulations.benchmark.scale import Load
from fedscore_simulations.benchmark.tables import markdown
from fedscore_simulations.benchmark.targets import DEFAULT_STUDIES
from fedscore_simulations.benchmark.trial import Method, trial
from fedscore_simulations.results_file import Job, Measures, ResultsFile

_WARMING_ROWS = 1000
"""The rows of an untimed first fit, which loads the compiled code."""

_OURS: dict[str, Method] = {**OURS, **STUDIES, **{str(each): each for each in DEFAULT_STUDIES.values()}}


def run_benchmark(
    data: Path,
    out: Path,
    *,
    privacy: bool = False,
    rows: Sequence[str] = (),
    datasets: Sequence[str] = (),
    fasterrisk: Path | None = None,
    diffprivlib: Path | None = None,
    run_peers: bool = True,
    run_fedscore: bool = True,
    again: bool = False,
    progress: Callable[[str], None] = ignore_note,
    note: Note = ignore_note,
) -> str:
    """Measure whatever `out` lacks, and return the tables in Markdown. `again` first discards fedscore's results."""
    check_folder(out)
    folder, results_file = read_folder(data), ResultsFile(out / "results.csv", KEYS)
    plan = make_plan(folder, rows, datasets, PRIVACY if privacy else AGAINST_PEERS)
    methods = {} if not run_peers else private_peers(diffprivlib) if privacy else peers(fasterrisk)
    generated: dict[Job, Load | GeneratedRun] = {}
    if run_fedscore:
        methods |= _OURS
        generated = {**plan.loads, **(generated_runs() if plan.without_data else {})}
    for name in {job[0] for job in plan.fits}:
        folder[name].split(0)
    if again and run_fedscore:
        results_file.forget([*(job for job in plan.fits if job[2] in _OURS), *generated])

    done, warm = results_file.jobs(), set[tuple[str, str]]()
    lacking = [job for job in plan.fits if job not in done]
    if run_peers and (absent := {job[2].split(",")[0] for job in lacking if job[2] not in methods | _OURS}):
        apart = "diffprivlib" if privacy else "FasterRisk"
        note(
            f"cannot run {', '.join(sorted(absent))}: install the `peers` extra, and give --{apart.lower()} for {apart}"
        )
    jobs = [job for job in lacking if job[2] in methods] + [job for job in generated if job not in done]
    for count, job in enumerate(jobs, start=1):
        title = f"{job[2]} on {job[0]}" + (f", run {job[3]}" if job[3] else "")
        progress(f"{count} of {len(jobs)}: {title}")
        try:
            measures = generated[job].measure() if job in generated else _fit(job, folder, methods, warm)
            results_file.record({job: measures})
        except (FedscoreError, ValueError) as error:
            note(f"{title} failed: {error}")
    results = results_file.read()
    text = privacy_markdown(plan, results) if privacy else markdown(plan, results)
    pictures = {out / name: picture for name, picture in plots(plan, results).items()} if privacy else {}
    write_files({out / ("privacy.md" if privacy else "results.md"): text + "\n", **pictures})
    return text


def _fit(
    job: Job, folder: Mapping[str, Dataset], methods: Mapping[str, Method], warm: set[tuple[str, str]]
) -> Measures:
    name, _, method, run = job
    train, test = folder[name].split(int(run))
    # The first fit of each kind loads compiled code, which is no part of the time to fit.
    if method in _OURS and (kind := (train.task, re.split(r"(?<=card)|(?<=formula)", method)[0])) not in warm:
        some = train.take(train.y.sample(min(_WARMING_ROWS, len(train.y)), random_state=0).index)
        methods[method](some, some)
        warm.add(kind)
    return trial(methods[method], train, test)
