"""What the report says of sampling weights, and of an outcome that is fitted on a log or a square-root scale."""

from fedscore.report.subject import Subject
from fedscore.study.weight_bounds import bounds_text


def on_weights(subject: Subject) -> list[str]:
    """A paragraph for the methods; none without sampling weights."""
    study = subject.study
    if not study.weight:
        return []
    trimmed = f", up to {bounds_text(study.max_weight)}" if study.max_weight else ""
    text = (
        f"Each patient counts by the sampling weight in the column {study.weight}{trimmed}, so the score and its "
        "figures are for the population that was sampled. "
    )
    if subject.private:
        text += (
            "In a count, a patient's weight is taken as a share of that bound, so lighter patients count for less than "
            "one. Intervals rest on those counts, which makes them wider than they need be."
        )
    else:
        text += (
            "Counts of patients and events are not weighted. Standard errors are sandwich ones, and the search's "
            "penalties allow for the design effect (Rao and Scott)."
        )
    return [f"{text} Patients are taken to be sampled independently, with no strata or clusters."]


def on_scale(subject: Subject) -> str:
    """Sentences, with a space before them, on what the figures mean; empty for an outcome on its own scale."""
    if not (scale := subject.score.link.scale_name):
        return ""
    text = (
        f" The score is fitted on the {scale} scale and turned back, so it predicts a median, and half of the patients "
        "should lie above their prediction. A mean of outcomes or predictions, as in the mean error and in every "
        "table and plot, is likewise taken on that scale and turned back. The calibration slope and intercepts are on "
        "that scale."
    )
    return text + " The other figures are in the outcome's own units, unless their name says otherwise." * (
        not subject.private
    )
