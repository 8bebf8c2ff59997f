"""What developing a score gives, and the folder that holds it."""

import html
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from fedscore.records import Record
from fedscore.scores.files import FRONT_FILE, SCORE_FILE
from fedscore.scores.front import Front
from fedscore.scores.performance import Performance, metric_title
from fedscore.scores.score import Score
from fedscore.scores.text import aligned, counted
from fedscore.storage import write_files

VALIDATION_FILE = "validation.json"


class Validation(Record):
    """The recommended score's figures. They come from repeating the whole search without the patients measured."""

    format: Literal[1] = 1
    patients: int
    sites: int
    rounds: int
    recommended: str | None = None
    cross_validation: Performance | None = None
    leaving_sites_out: Performance | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Result:
    """The recommended score, the front that it came from, and its validation."""

    score: Score
    """Where no score is useful, one that predicts the same for everyone."""
    front: Front
    validation: Validation

    @property
    def useful(self) -> bool:
        """Whether any score did better than using no predictor."""
        return self.front.recommended is not None

    def save(self, folder: str | Path) -> None:
        """Write the result folder. An earlier result stays whole unless all of this one is written."""
        records = {SCORE_FILE: self.score, FRONT_FILE: self.front, VALIDATION_FILE: self.validation}
        write_files({Path(folder, name): record.to_json() for name, record in records.items()})

    def __str__(self) -> str:
        validation = self.validation
        paragraphs = [
            f"The front, from {counted(validation.patients, 'patient')} at {counted(validation.sites, 'site')}"
        ]
        paragraphs += [str(self.front), self.front.verdict]
        if figures := validation.cross_validation:
            paragraphs += ["Out of fold, with 95% intervals (the slope is from before calibration)", _table(figures)]
        return "\n\n".join(paragraphs)

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(str(self))}</pre>"


def _table(figures: Performance) -> str:
    sides = figures.within_site, figures.pooled
    rows = [
        (metric_title(name), *(side[name].text() if name in side else "" for side in sides))
        for name in figures.within_site | figures.pooled
    ]
    return aligned([("", "within sites", "pooled"), *rows], "<<<")
