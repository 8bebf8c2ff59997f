"""Any text as LaTeX that pdflatex compiles with no package."""

import re
import unicodedata
from itertools import groupby

from fedscore.scores.printing.text import visible

_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi chi psi"
_GREEK += " omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
_MATH = dict(zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ", (f"\\{name}" for name in _GREEK.split()), strict=True))
_MATH |= {"µ": r"\mu", "∆": r"\Delta", "ς": r"\varsigma", "°": r"{}^\circ", "′": "{}'", "″": "{}''", "−": "-"}
_MATH |= {"≥": r"\geq", "⩾": r"\geq", "≧": r"\geq", "≤": r"\leq", "⩽": r"\leq", "≦": r"\leq", "≠": r"\neq"}
_MATH |= {"±": r"\pm", "×": r"\times", "÷": r"\div", "·": r"\cdot", "⋅": r"\cdot", "≈": r"\approx", "∼": r"\sim"}
_MATH |= {"→": r"\to", "←": r"\gets", "↑": r"\uparrow", "↓": r"\downarrow", "√": r"\surd", "∞": r"\infty"}

_NAMED = {"\\": "backslash", "~": "asciitilde", "^": "asciicircum", "<": "less", ">": "greater", "|": "bar"}
_SPELT = (
    {each: f"\\{each}" for each in "&%$#_{}"}
    | {each: f"\\text{name}{{}}" for each, name in (_NAMED | {"`": "asciigrave"}).items()}
    | {each: f"\\ensuremath{{{math}}}" for each, math in _MATH.items()}
    # The default font has a straight quotation mark only as a typewriter's, and German makes it a command.
    | {'"': r"\texttt{\char34}"}
)
_OWN_LETTERS = "ßæÆœŒøØłŁı–—‘’“”¡¿"
_OWN_ACCENTS = re.compile("[A-Za-z][\u0300-\u0304\u0306-\u0308\u030a-\u030c\u0327]")
"""The letters and accents of LaTeX's default font."""

OTHER_LETTER = "\\fedscoreletter"
"""The command for any other character. `letters.tex` defines it."""

_LONGEST_PIECE = 3
"""Letters between two places at which a word that is too long for its line may be broken."""


def latex_text(raw: str, room: int) -> str:
    """A text as it stands. A word that is wider than `room` may be broken, where nothing else keeps it in."""
    words = unicodedata.normalize("NFC", visible(raw)).split(" ")
    return " ".join(_breakable(word) if width(word) > room else _word(word) for word in words)


def width(text: str) -> float:
    """Roughly how wide a text is set, in digits."""
    return sum(2 if each in "MW" else 1.5 if each.isupper() or each in "mw%<>=+&@" else 1 for each in text)


def _breakable(word: str) -> str:
    parts = re.findall(r"[^_/*,(-]*[_/*,(-]+|.+", word)
    pieces = (re.findall(rf".{{1,{_LONGEST_PIECE}}}(?:.$)?", part) for part in parts)
    return "\\penalty50{}".join("\\penalty500{}".join(map(_word, own)) for own in pieces)


def _word(word: str) -> str:
    written = ""
    for script, run in groupby(word, _script):
        text = "".join(run)
        written += f"\\text{script}script{{{_word(_plainer(text))}}}" if script else "".join(map(_character, text))
    # Two hyphens, commas or apostrophes would be joined into another sign.
    return re.sub(r"([-,'])(?=\1)", r"\1{}", written)


def _script(character: str) -> str:
    """Whether a character is raised ("super"), lowered ("sub") or neither ("")."""
    return {"<super>": "super", "<sub>": "sub"}.get(unicodedata.decomposition(character).partition(" ")[0], "")


def _plainer(text: str) -> str:
    return unicodedata.normalize("NFKC", text)


def _character(each: str) -> str:
    is_accented = each < "\u0180" and _OWN_ACCENTS.fullmatch(unicodedata.normalize("NFD", each))
    if each in _SPELT or each.isascii() or each in _OWN_LETTERS or is_accented:
        return _SPELT.get(each, each)
    if "⁄" in _plainer(each):
        # Written plainly, 1½ would read as 11/2.
        return "\\textsuperscript{{{}}}/\\textsubscript{{{}}}".format(*_plainer(each).split("⁄"))
    if _plainer(each) != each:
        return _word(_plainer(each))
    return f"{OTHER_LETTER}{{{each}}}{{{ord(each):04X}}}"
