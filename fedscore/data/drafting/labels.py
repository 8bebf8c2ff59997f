"""Labels for a drafted study, from the variable labels of a Stata, SPSS or SAS file."""

from fedscore.data.readers.table import Table
from fedscore.data.values.cells import Note
from fedscore.study.events import event_in_words
from fedscore.study.outcome import Declaration
from fedscore.study.spelling import repeated
from fedscore.study.study import Study


def with_labels(study: Study, table: Table, outcome_label: str | None, note: Note) -> Study:
    """The study with the labels that its table has. One that would not tell two predictors apart is not used."""
    found = {name: label for name in study.predictors if (label := table.label(name))}
    shared = repeated([*found.values(), *study.predictors])
    predictors = {
        name: each.model_copy(update={"label": found[name]}) if found.get(name, name) not in (name, *shared) else each
        for name, each in study.predictors.items()
    }
    label = (outcome_label or "").strip() or _outcome_label(study.outcome, table)
    if not outcome_label:
        note(f"scores will call the outcome {label or study.outcome.column!r}; for other words, give --label")
    outcome = study.outcome.model_copy(update={"label": label})
    return study.model_copy(update={"outcome": outcome, "predictors": predictors})


def _outcome_label(declared: Declaration, table: Table) -> str | None:
    """A column's label, such as "Vital status", may not say which of its values is the event."""
    label = table.label(declared.column)
    return label and (event_in_words(label, declared.event, declared.other_codes) or label)
