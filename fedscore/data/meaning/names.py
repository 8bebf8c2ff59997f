"""What a column's name says of it: an id, a place, codes for categories, an amount, or a survey's weight."""

import re

_PERSON = r"pat|patient|subj|subject|usubj|pt|p|part|participant|person|rand|unique ?p"
_RECORD = r"record|case|study"
_OCCASION = r"\w*stay|h?adm|admission|enc|encounter|visit|episode|sample|specimen|row|family|household"
_PLACE = r"hosp|hospital|site|cent(re|er)|clinic|ward|inst|institution|facility|practice"
_STAFF = r"inv|investigator|doctor|physician|surgeon|provider"
_NUMBERED = r" ?(no|nr|nbr|num|number|code)"

_ID = (
    rf"(.* )?(id|uuid|mrn|csn|seqn|ssn|identifier)( .*)?|id(pat|sub|num).*"
    rf"|(.* )?({_PERSON}|{_RECORD}|{_OCCASION}|{_PLACE}|{_STAFF})id|({_PLACE}|pat|pt|subj|study){_NUMBERED}"
)
_MAY_BE_ID = rf"(patient|subject|record|case|row|index|nhs|hospital|participant|encounter)({_NUMBERED})?"

_IDS_OF_PATIENTS = (
    r"usubjid|unique subject identifier",
    rf"({_PERSON}) ?(id|identifier)|(patient|subject|participant)"
    rf"|(pat|pt|patient|subj|subject|participant|nhs){_NUMBERED}|id ?(pat|sub).*|mrn|seqn|ssn",
    rf"(({_RECORD}) ?)?id",
)
"""From the surest. CDISC's SUBJID starts again at each site, and a record may be one of a patient's several."""

_AMOUNT = (
    r"\b(grade|stage|class|score|scale|index|rank|level|severity|degree|intensity|frequency|size|thickness|total|sum|"
    r"count|number|num|nbr|n|times?|age|years?|months?|weeks?|days?|hours?|minutes?|duration|delay|stay|los|dose|"
    r"(quart|quint|dec|tert)ile|order|performance|ps|kps|asa|mrs|who|eyes?|motor|verbal|income|"
    r"ca|mm|cm|kg|mg|ml|s|pct|percent)\b"
    r"|ecog|nyha|killip|gcs|rankin|karno|gleason|apgar|sofa|charlson|nihss|parity|gravid|educ|nodes|visitnumber|hhsiz"
)
_PLURAL = r"\b(?!diabetes)\w+[^\Wsui]s\b"

_NOMINAL = (
    r"(.* )?(\w*type|\w*source|\w*location|category|cat|group|status|mode|method|cause|reason|race|ethnicity|ethnic|"
    r"sex|gender|marital|religion|language|occupation|employment|insurance|payer|payor|arm|treatment|trt|rx|regimen|"
    r"drug|diagnosis|dx|histology|(a)?etiology|procedure|surgery|speciality|specialty|service|department|disposition|"
    r"destination|cohort|colou?r|rhythm|smoking|chest pain|cp|(rest)?ecg|thal|thallium|(st )?slope)( ?(id|cd|\d))?"
    r"|(a?race|ethnic|sex|region\d|trt(\d\d)?[pa])n|ridreth\d|riagendr|dmdmart[lz]|dmdborn\d?|dmdcitzn"
)
_CODED = rf"(.* )?({_PLACE}|region|country|county|state|district|code|zip|zipcode|postcode|icd ?\d*|drg)"
"""Names that stand for codes however many there are."""

_SURVEY_WEIGHT = (
    r"wt[a-z0-9]*(\dyr?|prp)|wtdr(d1|2d)(pp)?|wtfa( \w+)?|fnlwgt|llcpwt|s?ipt?w|pw(eight|t|gt)"
    r"|(.* )?(samp|sample|sampling|survey|svy|design|probability|analysis|ipt?w) ?(weights?|wt|wgt)"
    r"|(per|disc|final)wg?t\w*"
)
_DATE = r"(.* )?(dob|timestamp|\w*date|\w*dt)|date .*"


def name_words(name: str) -> str:
    """A column's name as lower-case words between spaces, however it joins them."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def _is(pattern: str, name: str) -> bool:
    return bool(re.fullmatch(pattern, name_words(name)))


def names_an_id(name: str) -> bool:
    """Whether a name is an id's, as `RANDID`, `hadm_id` and `SITEID` are, and `thyroid` and `type_id` are not."""
    return _is(_ID, name) and not _is(_NOMINAL, name)


def may_name_an_id(name: str) -> bool:
    """Whether a name, such as `subject`, is an id's if the column has many values."""
    return _is(_MAY_BE_ID, name)


def names_a_place(name: str) -> bool:
    """Whether a name is that of a hospital, a ward or a doctor, or of their id."""
    return _is(f"({_PLACE}|{_STAFF})( ?(id|code))?", name)


def patient_rank(name: str) -> int | None:
    """How surely a name is that of the patient's id, with 0 the surest. None for any other name."""
    return next((rank for rank, pattern in enumerate(_IDS_OF_PATIENTS) if _is(pattern, name)), None)


def names_an_amount(name: str) -> bool:
    """Whether a name is that of a count, a grade or a measurement, whose numbers have an order."""
    words = name_words(name)
    return bool(re.search(_AMOUNT, words) or (re.search(_PLURAL, words) and not _is(f"{_NOMINAL}|{_CODED}", name)))


def names_categories(name: str, *, many: bool) -> bool:
    """Whether a name, such as `race`, is that of categories with no order. Fewer names allow `many` of them."""
    return _is(_CODED if many else f"{_NOMINAL}|{_CODED}", name) and not names_an_amount(name)


def names_a_date(name: str) -> bool:
    """Whether a name, such as `admission_date` or `admdt`, is that of a date."""
    return _is(_DATE, name)


def names_a_survey_weight(name: str) -> bool:
    """Whether a name is that of a sampling weight. A bare "weight" is not: it is usually the body's."""
    return _is(_SURVEY_WEIGHT, name)
