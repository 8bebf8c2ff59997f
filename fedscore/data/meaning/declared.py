"""The doubts about a table under a study that is already written."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from fedscore.arrays import Floats
from fedscore.data.cohort import Cohort
from fedscore.data.meaning.doubt import Doubt
from fedscore.data.meaning.events import is_adam_flag, reverses_adam
from fedscore.data.meaning.missing_codes import code_doubts, is_flag_with_blanks, spelt_codes, without_codes
from fedscore.data.meaning.names import patient_rank
from fedscore.data.meaning.numbers import is_declared_number, number_doubts, numbers_in, time_doubts
from fedscore.data.meaning.rows import interval_doubts, mixed_row_doubts, patient_numbers, repeated_id
from fedscore.data.values.cells import Column, Reading
from fedscore.study.outcome import Declaration
from fedscore.study.predictor import Predictor
from fedscore.study.spelling import ANSWERS, fold, listed
from fedscore.study.study import Study


def check_meaning(study: Study, reading: Reading, cohort: Cohort) -> None:
    """Give the reading a fault for each way in which its table may not mean what the study takes it for."""
    doubts = list(_study_doubts(study, reading, cohort))
    if "linear" not in study.search.forms:
        doubts = [replace(doubt, is_fault=False) if doubt.is_lone else doubt for doubt in doubts]
    # They come first, since one of them may be the cause of many faults in single cells.
    reading.faults[:0] = [doubt.for_study for doubt in doubts if doubt.is_fault]
    for doubt in doubts:
        if not doubt.is_fault:
            reading.note(doubt.for_study)


def _study_doubts(study: Study, reading: Reading, cohort: Cohort) -> Iterator[Doubt]:
    if (time := study.outcome.time) and not study.outcome.origin:
        yield from time_doubts(time, reading.column(time), has_entry=bool(study.outcome.entry))
    for name, predictor in study.inputs.items():
        if reading.has(name):
            column = reading.column(name)
            values = cohort.columns[name] if name in cohort.columns else _input_values(column, predictor)
            yield from _predictor_doubts(name, column, predictor, values)
        elif predictor.summary in ("last", "lowest", "highest") and not predictor.range and name in cohort.columns:
            yield from code_doubts(name, reading.computed(name, cohort.columns[name]), cohort.columns[name])
    yield from _outcome_doubts(study.outcome, reading.column(study.outcome.column), cohort.outcome)
    yield from _row_doubts(study, reading, cohort)


def _input_values(column: Column, predictor: Predictor) -> Floats:
    return numbers_in(without_codes(column, predictor.missing))


def _predictor_doubts(name: str, column: Column, predictor: Predictor, values: Floats) -> Iterator[Doubt]:
    """The doubts about a predictor that has been read as these values."""
    if not predictor.levels:
        yield from number_doubts(name, column, predictor, values)
        return
    yield from _flag_doubts(column, predictor)
    if predictor.other is not None:
        local = (*column.local.missing, *column.local.values, *column.reading.table.layout.missing)
        declared = set(map(fold, (*predictor.all_levels, *predictor.missing, *local)))
        if codes := [code for code in spelt_codes(column) if fold(code) not in declared]:
            yield Doubt(
                f"{column.place}: {listed(codes)} marks a missing value, but would count as {predictor.other!r}",
                in_study="declare it in `missing`, or as one of the `levels`",
            )


def _flag_doubts(column: Column, predictor: Predictor) -> Iterator[Doubt]:
    """A doubt if a yes/no column leaves no blank, so that nobody would count as no."""
    levels = {ANSWERS.get(fold(level)): level for level in predictor.levels or ()}
    declared = (*predictor.missing, *column.local.missing, *column.local.values, *column.reading.table.layout.missing)
    if levels.keys() == {0, 1} and "" not in declared and is_flag_with_blanks(column):
        yield Doubt(
            f"{column.place}: holds only yes and empty cells, so nobody would count as no",
            in_study=f'if empty means no, fill those in, or give `values = {{ "" = "{levels[0]}" }}` in a mapping; '
            'if it means not measured, declare `missing = ""`',
        )


def _outcome_doubts(declared: Declaration, column: Column, values: Floats) -> Iterator[Doubt]:
    if not declared.codes:
        yield from code_doubts(declared.column, column, values, required=True)
    elif reverses_adam(column.name, declared) and not column.local.values and column.reading.table.layout.adam is None:
        cause = f"{column.place}: in ADaM's CNSR 0 is the event, but the study has 0 as no event"
        if is_adam_flag(declared.column):
            yield Doubt(
                cause, in_study="swap `event` and `non_event`; if they are right, give `adam = false` under [table]"
            )
        else:
            yield Doubt(cause, in_study="say in the mapping's `values` what each of its codes stands for")


def _row_doubts(study: Study, reading: Reading, cohort: Cohort) -> Iterator[Doubt]:
    columns = reading.table_columns()
    unread = [column for at, column in columns.items() if at not in reading.taken]
    sites = reading.column(study.site).spellings()[0] if study.site and reading.has(study.site) else None
    ids = reading.column(study.patient) if study.patient else repeated_id(unread, sites)
    patients = patient_numbers(ids, sites) if ids else None
    if ids and not study.patient:
        cause = f"{ids.place}: ids repeat, so one patient's rows may be taken for different patients"
        yield Doubt(cause, in_study="declare it as `patient`", is_fault=patient_rank(ids.name) is not None)
    yield from mixed_row_doubts(unread, patients)
    if study.outcome.time and cohort.time is not None and not study.outcome.entry:
        bare = undeclared_numbers(study.predictors, reading, cohort.columns)
        numbers = [
            reading.column(name) for name, each in study.predictors.items() if not each.levels and reading.has(name)
        ]
        time = reading.column(study.outcome.time)
        yield from interval_doubts(time, cohort.time, cohort.outcome == 1, patients, bare, [*numbers, *unread])


def undeclared_numbers(
    predictors: Mapping[str, Predictor], reading: Reading, values: Mapping[str, Floats]
) -> dict[str, Floats]:
    """The values of the predictors that are numbers only because nothing else is declared."""
    return {
        name: values[name]
        for name, each in predictors.items()
        if not each.levels and reading.has(name) and not is_declared_number(name, reading.column(name), each)
    }
