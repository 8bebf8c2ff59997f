"""The line that shows, at a terminal, that a command is at work and for how long it has been.

rich's live display would send stdout to stderr, miss what is written as bytes, and slow every command's start.
"""

import io
import itertools
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import Any, TextIO

_SECONDS_A_FRAME = 0.1


class StatusLine:
    """Drawn on stderr from a thread. It is erased before anything else is written, and ends when stdout is."""

    def __init__(self, delay: float = 0.5) -> None:
        self.text = "Working"
        self._delay = delay
        self._lock, self._ended = threading.RLock(), threading.Event()
        self._process, self._terminal = os.getpid(), -1
        self._drawn = 0
        self._is_mid_line = False

    @contextmanager
    def shown(self) -> Iterator[None]:
        """Show the line after the delay, if stderr is a terminal. If it is not, both streams are left as they are."""
        if not (sys.stdout and sys.stderr and sys.stderr.isatty()):
            yield
            return
        self._terminal = sys.stderr.fileno()
        threading.Thread(target=self._animate, daemon=True).start()
        try:
            with (
                redirect_stdout(_through(sys.stdout, self._write_result)),
                redirect_stderr(_through(sys.stderr, self._write_note)),
            ):
                yield
        finally:
            self.end()

    def end(self) -> None:
        """Erase the line for good, as when a service has started or another program takes the terminal."""
        with self._lock:
            self._ended.set()
            self._erase()

    def _write_result(self, stream: TextIO, data: bytes) -> None:
        # Even a pipe may lead to this terminal, by way of a pager.
        if os.getpid() == self._process:
            self.end()
        _write(stream, data)

    def _write_note(self, stream: TextIO, data: bytes) -> None:
        # A fork has no thread to release the lock.
        if os.getpid() != self._process:
            return _write(stream, data)
        with self._lock:
            self._erase()
            self._is_mid_line = not data.endswith(b"\n")
            return _write(stream, data)

    def _animate(self) -> None:
        start = time.monotonic()
        self._ended.wait(self._delay)
        for mark in itertools.cycle("|/-\\"):
            with self._lock, suppress(OSError):
                if self._ended.is_set():
                    return
                if not self._is_mid_line:
                    self._draw(f"{mark} {time.monotonic() - start:.0f} s  {self.text}")
            self._ended.wait(_SECONDS_A_FRAME)

    def _draw(self, text: str) -> None:
        # A line that wraps could not be erased.
        width = (os.get_terminal_size(self._terminal).columns or 80) - 1
        line = " ".join(text.splitlines()).ljust(self._drawn)[:width]
        self._drawn = len(line)
        os.write(self._terminal, f"\r{line}".encode(errors="replace"))

    def _erase(self) -> None:
        if self._drawn:
            with suppress(OSError):
                os.write(self._terminal, b"\r" + b" " * self._drawn + b"\r")
            self._drawn = 0


def _write(stream: TextIO, data: bytes) -> None:
    stream.buffer.write(data)
    stream.buffer.flush()


def _through(stream: TextIO, write: Callable[[TextIO, bytes], None]) -> TextIO:
    """A stream like this one, whose text and bytes all go to `write`."""

    class Bytes(io.BufferedIOBase):
        name = stream.name

        def writable(self) -> bool:
            return True

        def isatty(self) -> bool:
            return stream.isatty()

        def fileno(self) -> int:
            return stream.fileno()

        def write(self, data: Any) -> int:
            if data := bytes(data):
                write(stream, data)
            return len(data)

    return io.TextIOWrapper(Bytes(), stream.encoding, stream.errors, write_through=True)
