"""Sharing independent work among a machine's cores, by forking."""

import multiprocessing
import os
import sys
import warnings
from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from operator import call
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_CORES = 6
"""A study has six searches at a time. Each process also holds working arrays of its own."""
_MOST_JOBS = 256
"""A job is handed out as one byte in a pipe."""

_cores = ContextVar("cores", default=1)


@contextmanager
def using_cores(count: int | None = None) -> Iterator[None]:
    """Let `in_shares` fork here; by default for every core, unless this process is itself one of a pool.

    Only Linux forks safely. A fresh process would spend more on its imports than it could save.
    """
    if count is None and sys.platform == "linux" and not multiprocessing.parent_process():
        count = min(len(os.sched_getaffinity(0)), _MOST_CORES)
    token = _cores.set(count or 1)
    try:
        yield
    finally:
        _cores.reset(token)


def in_shares(work: Callable[[Sequence[Item]], Sequence[Result]], items: Sequence[Item]) -> list[Result]:
    """A result for each item. The items are dealt to the cores, and this process does the first share.

    What `work` changes in another process is lost. A share that fails there is done again here, to raise its error.
    """
    count = max(1, min(_cores.get(), len(items)))
    with using_cores(1), ExitStack() as stack:
        waits = [stack.enter_context(_forked(work, items[start::count])) for start in range(1, count)]
        shares = [work(items[::count]), *(wait() for wait in waits)]
    return [shares[place % count][place // count] for place in range(len(items))]


def side_by_side(jobs: Sequence[Callable[[], Result]]) -> list[Result]:
    """The results of independent jobs. Each core takes the last that is left, so the longest should come last.

    Any job may fall to another process, so none may change anything.
    """
    if _cores.get() == 1 or len(jobs) > _MOST_JOBS:
        return [job() for job in jobs]
    reader, writer = os.pipe()
    with os.fdopen(reader, "rb", buffering=0) as places:
        with os.fdopen(writer, "wb") as queue:
            queue.write(bytes(reversed(range(len(jobs)))))

        def take(_: Sequence[int]) -> list[dict[int, Result]]:
            return [{place: jobs[place]() for (place,) in iter(lambda: places.read(1), b"")}]

        done = ChainMap(*in_shares(take, range(min(_cores.get(), len(jobs)))))
    return [done[place] if place in done else job() for place, job in enumerate(jobs)]


def in_background(job: Callable[[], Result]) -> AbstractContextManager[Callable[[], Result]]:
    """A context that gives a function for a job's result. A spare core works on it until the context ends.

    With no spare core, the job is done only if that function is called.
    """
    return _forked(call, job) if _cores.get() > 1 else nullcontext(job)


@contextmanager
def _forked(work: Callable[[Item], Result], share: Item) -> Iterator[Callable[[], Result]]:
    """Start the work in another process, and give a function that waits for its result."""
    receiver, sender = multiprocessing.Pipe(duplex=False)

    def do() -> None:
        receiver.close()
        with suppress(Exception, KeyboardInterrupt):
            sender.send(work(share))

    def wait() -> Result:
        with suppress(EOFError):
            result: Result = receiver.recv()
            return result
        return work(share)

    process = multiprocessing.get_context("fork").Process(target=do, daemon=True)
    with sender, warnings.catch_warnings():
        # The other threads are BLAS's and the progress line's, and the work takes no lock of theirs.
        warnings.filterwarnings("ignore", ".* is multi-threaded", DeprecationWarning)
        process.start()
    try:
        with receiver:
            yield wait
    finally:
        process.kill()
        process.join()
