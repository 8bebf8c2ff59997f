"""A Ctrl-C that Python would drop."""

import subprocess
import sys

PROGRAM = """
import signal, sys, time
from fedscore.cli import interrupt_again

class Closing:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.unraisablehook = interrupt_again
try:
    Closing()
    for _ in range(2000):
        time.sleep(0.01)
except KeyboardInterrupt:
    sys.exit(130)
"""


def test_one_that_comes_during_a_finaliser_still_ends_the_command():
    ran = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True, check=False)
    assert (ran.returncode, ran.stderr) == (130, "")
