"""Opening score files and fronts."""

import json
from pathlib import Path

from fedscore.errors import InputError
from fedscore.records import explained
from fedscore.scores.front import Front
from fedscore.scores.score import Score

SCORE_FILE, FRONT_FILE = "score.json", "front.json"


def read(path: Path) -> Score | Front:
    """Read a file that holds either a score or a front."""
    with explained(path):
        try:
            stored = json.loads(path.read_bytes())
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path}: not a score file, which is JSON: {error}") from None
        if not isinstance(stored, dict) or not stored.keys() & {"members", "terms", "form"}:
            raise InputError(f"{path}: holds neither a score nor a front")
        if isinstance(version := stored.get("format"), int) and version > 1:
            raise InputError(f"{path}: has format {version!r}, which needs a newer fedscore")
        return (Front if "members" in stored else Score).model_validate(stored)


def load(path: str | Path, member: str | None = None) -> Score:
    """Read a score from its file or from a result folder.

    Parameters
    ----------
    path : str or Path
        A score file, a front's file or a result folder.
    member : str, optional
        The label of a score on the front, such as "card-5". By default, the recommended one.

    Returns
    -------
    Score
        The score.

    Examples
    --------
    >>> import fedscore
    >>> rows = [{"term": "age >= 65", "weight": 1}]
    >>> fedscore.Score(outcome="death", form="card", terms=rows, predictors={"age": {}}).save("score.json")
    >>> fedscore.load("score.json").variables
    ['age']
    """
    path = Path(path)
    if path.is_dir():
        path /= FRONT_FILE if member else SCORE_FILE
    stored = read(path)
    if isinstance(stored, Score):
        if member:
            raise InputError(f"{path}: holds one score; to pick {member!r}, give the result folder")
        return stored
    if not (label := member or stored.recommended):
        raise InputError(f"{path}: recommends no score; name a member of the front")
    return stored[label].score
