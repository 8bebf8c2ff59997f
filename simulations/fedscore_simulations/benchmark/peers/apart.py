"""Running a peer under another interpreter, since the packages that it needs conflict with fedscore's."""

import io
import json
import subprocess
from pathlib import Path
from typing import Any

import numpy as np

from fedscore.errors import FedscoreError
from fedscore.records import explained


def run_apart(peer: str, python: Path, **arrays: Any) -> dict[str, Any]:
    """Give the arrays to the peer's script, and return the JSON that it prints last."""
    np.savez(problem := io.BytesIO(), **arrays)
    with explained(python):
        command = [str(python), "-I", str(Path(__file__).with_name(f"{peer.lower()}_script.py"))]
        ended = subprocess.run(command, input=problem.getvalue(), capture_output=True, check=False)
    if ended.returncode:
        raise FedscoreError(f"{peer} failed under {python}:\n{ended.stderr.decode(errors='replace')[-500:]}")
    return dict(json.loads(ended.stdout.splitlines()[-1]))
