"""The status line, on a real pseudo-terminal."""

import os
import subprocess
import sys
from contextlib import suppress

import pytest

pty = pytest.importorskip("pty")

PROGRAM = """
import sys
from fedscore.cli.status import StatusLine

line = StatusLine(delay=0)
with line.shown():
    line.text = "a first stage, " + "with a very long name " * 9
    sys.stdin.readline()
    print("a note", file=sys.stderr)
    line.text = "second"
    sys.stdin.readline()
    sys.stdout.buffer.write(b"risk\\n")
    print("0.5 ε")
"""


def screen(written):
    """The lines that stay on a terminal of 80 columns."""
    lines = []
    for line in written.decode().split("\n"):
        shown = ""
        for part in line.split("\r"):
            assert len(part) < 80
            shown = part + shown[len(part) :]
        lines.append(shown.rstrip())
    return lines


@pytest.mark.parametrize("piped", [False, True])
def test_progress_shows_at_a_terminal_and_leaves_only_the_output(piped):
    ours, theirs = pty.openpty()
    written, stdout = b"", subprocess.PIPE if piped else theirs
    with subprocess.Popen([sys.executable, "-c", PROGRAM], stdin=subprocess.PIPE, stdout=stdout, stderr=theirs) as run:
        os.close(theirs)
        for stage in (b"a first stage", b"second"):
            while stage not in written:
                written += os.read(ours, 4096)
            run.stdin.write(b"\n")
            run.stdin.flush()
        output, _ = run.communicate()
    with suppress(OSError):
        while more := os.read(ours, 4096):
            written += more
    os.close(ours)
    assert screen(written) == (["a note", ""] if piped else ["a note", "risk", "0.5 ε", ""])
    assert output == ("risk\n0.5 ε\n".encode() if piped else None)


def test_nothing_is_drawn_without_a_terminal():
    ran = subprocess.run([sys.executable, "-c", PROGRAM], input="\n\n", capture_output=True, text=True)
    assert (ran.stderr, ran.stdout) == ("a note\n", "risk\n0.5 ε\n")
