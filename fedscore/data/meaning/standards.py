"""The columns that common standards and public data sets define, and that are not predictors."""

import re
from typing import NamedTuple

from fedscore.data.readers.table import Table


class StandardColumns(NamedTuple):
    """Columns that are no predictors for one reason."""

    reason: str
    names: str
    """A pattern for the whole name, in lower case."""
    beside: tuple[str, ...] = ()
    """If the names could mean something else, the table must also have one of these columns."""


_LATER = "it is known only after follow-up starts"
_CDISC = ("USUBJID", "STUDYID", "CNSR", "PARAMCD")
_FRAMINGHAM = ("TIMEDTH", "TIMECVD", "TIMECHD", "TIMEMIFC")
_ENDPOINT = r"(overall survival|((disease|relapse|progress\w*|event)[ -]free|disease-specific)( survival)?)"
_LENGTH = r"(time|days|weeks|months|years)"

STANDARD_COLUMNS = (
    StandardColumns(
        "it is the length of follow-up",
        rf"(fu|follow[ _.-]?up|surv(ival)?)[ _.]?{_LENGTH}|tstop|"
        rf"{_LENGTH}[ _.]to[ _.](death|event|last[ _.]follow[ _.-]?up)",
    ),
    StandardColumns(f"{_LATER} (CDISC)", r"cnsr|evntdesc|cnsdtdsc|dth(fl|dy|caus|cgr\d)|eo[st]stt|dc[st]reasp?"),
    StandardColumns(
        f"{_LATER} (CDISC)",
        r"avalc?|avalcat\d|p?chg|ady|aendy|trtdur[dmy]?|cumdose|avgdd|dcdecod|dcreascd|disconfl|dsraefl|comp\d*fl|"
        r"lstalvdy|(eo[st]|trte|dth[a-z])dy|dthcat",
        _CDISC,
    ),
    StandardColumns(
        "it is bookkeeping (CDISC)",
        r"studyid|domain|src(dom|var|seq)|(a|[a-z]{2})seq|param(cd|n)?|parcat\d|[a-z]{2}test(cd)?|avalu|ageu|dtype|"
        r"a?visit(n|num|dy)?|(saf|itt|fas|eff|pprot|rand|enrl|anl\d\d|abl)fl|sitegr\d|\w+[dt]mf|\w+dtf",
        _CDISC,
    ),
    StandardColumns("it is a date (CDISC)", r"\w+(dt|dtm|dtc)", _CDISC),
    StandardColumns(
        "it is bookkeeping (REDCap)",
        r"redcap_\w+|complete\?|repeat instrument|repeat instance|data access group|survey (timestamp|identifier)",
    ),
    StandardColumns("it is bookkeeping (REDCap)", r"\w+_complete|event name", ("record_id", "redcap_event_name")),
    StandardColumns(f"{_LATER} (cBioPortal)", r"(os|dfs|pfs|dss|rfs|efs)_(status|months|days)"),
    StandardColumns(
        f"{_LATER} (cBioPortal)",
        rf"{_ENDPOINT} (status|\(months\))|months of {_ENDPOINT}|patient's vital status",
    ),
    StandardColumns(f"{_LATER} (TCGA)", r"(os|dss|dfi|pfi)([._]time)?", ("OS.time", "OS_time", "PFI.time")),
    StandardColumns(
        f"{_LATER} (cBioPortal)",
        r"vital_status|days_(to_)?(death|last_follow_?up)|new_tumor_event\w*|(person_neoplasm_cancer|tumor)_status",
        ("OS_STATUS", "OS_MONTHS"),
    ),
    StandardColumns("it describes the survey's design (NHANES)", r"sdmvpsu|sdmvstra|sddsrvyr|ridstatr|eligstat"),
    StandardColumns(f"{_LATER} (NHANES)", r"mortstat|permth_(int|exm)|ucod_leading"),
    StandardColumns(
        f"{_LATER} (eICU)",
        r"(hospital|unit)discharge(offset|location|status)|actual(icu|hospital)(mortality|los)|diedinhospital",
    ),
    StandardColumns(
        f"{_LATER} (eICU)", r"discharge(weight|location)|(actual|unabridged)\w+", ("patientunitstayid", "uniquepid")
    ),
    StandardColumns("it is a date (eICU)", r"(hospital|unit)(admit|discharge)(time24|year)"),
    StandardColumns(
        f"{_LATER} (Framingham)",
        r"time(ap|mi|mifc|chd|strk|cvd|dth|hyp)|death|angina|hospmi|mi_fchd|anychd|stroke|cvd|hyperten",
        _FRAMINGHAM,
    ),
    StandardColumns("it only places the examination (Framingham)", r"time|period", _FRAMINGHAM),
)


def standard_reason(name: str, table: Table) -> str | None:
    """Why a standard's column is not a predictor, if it is one of those."""
    for each in STANDARD_COLUMNS:
        if re.fullmatch(each.names, name.strip().lower()) and (
            not each.beside or any(map(table.positions, each.beside))
        ):
            return each.reason
    if name.isupper() and name.endswith("N") and name[:-1] in table and any(map(table.positions, _CDISC)):
        return f"it only numbers {name[:-1]!r} (CDISC)"
    return None
