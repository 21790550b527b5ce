"""Names, numbers and values as people and spreadsheets spell them."""

import math
import re
import unicodedata
from collections.abc import Iterable
from typing import Literal

from .variables import Categorical, Value, Variable

DecimalMark = Literal[".", ","]

_BLANKS = frozenset({"", "-", "–", "—", "na", "n/a", "#n/a", "nan", "null", "none"})
_TRUTHS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_FORMULA_START = re.compile(r"'*[=+\-@\s]")
_SPACED_THOUSANDS = re.compile(r"(?<=\d)[ '’](?=\d{3}(?!\d))")
_COULD_BE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_NUMBER = {
    ".": re.compile(
        r"[+-]?(?:(?:[1-9]\d{0,2}(?:,\d{3})+|\d+)(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?|[+-]?inf(?:inity)?"
    ),
    ",": re.compile(
        r"[+-]?(?:(?:[1-9]\d{0,2}(?:\.\d{3})+|\d+)(?:,\d*)?|,\d+)(?:e[+-]?\d+)?|[+-]?inf(?:inity)?"
    ),
}


def escape_formula(text: str) -> str:
    """Text that a spreadsheet would run, or a reader trim, gets an apostrophe first. `unescape_formula` undoes it."""
    return f"'{text}" if _FORMULA_START.match(text) else text


def unescape_formula(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA_START.match(text, 1) else text


def fold(text: str) -> str:
    """Text without what people don't see or mean: letter case, odd and stray spaces, Unicode forms."""
    return " ".join(unicodedata.normalize("NFKC", text).replace("\u200b", "").casefold().split())


def column_key(name: str) -> str:
    return re.sub(r"[ _-]+", "_", fold(unescape_formula(name)))


def is_blank(text: str) -> bool:
    return fold(text) in _BLANKS


def _numeral(text: str) -> str:
    return _SPACED_THOUSANDS.sub("", fold(text).replace("−", "-").removeprefix("'"))


def parse_number(text: str, decimal: DecimalMark = ".") -> float | None:
    """The number that `text` spells, with true and false as 1 and 0; None where it spells none."""
    numeral = _numeral(text)
    if numeral in _TRUTHS:
        return _TRUTHS[numeral]
    if not _NUMBER[decimal].fullmatch(numeral):
        return None
    return float(numeral.replace("," if decimal == "." else ".", "").replace(",", "."))


def decimal_evidence(texts: Iterable[str]) -> tuple[set[DecimalMark], list[str]]:
    """The decimal marks that the texts prove, and the texts such as 1,234 that read both ways."""
    proven: set[DecimalMark] = set()
    doubtful = []
    for text in texts:
        if "." not in text and "," not in text:
            continue
        numeral = _numeral(text)
        if _COULD_BE_THOUSANDS.fullmatch(numeral):
            doubtful.append(text)
        elif _NUMBER["."].fullmatch(numeral):
            proven.add(".")
        elif _NUMBER[","].fullmatch(numeral):
            proven.add(",")
    return proven, doubtful


def takes_numbers(variable: Variable) -> bool:
    return not isinstance(variable, Categorical) or not any(isinstance(v, str) for v in variable.values)


def parse_value(variable: Variable, text: str, decimal: DecimalMark = ".") -> Value:
    """The variable's value that `text` names or labels; failing that, the number or text as it stands."""
    plain = unescape_formula(text)
    if isinstance(variable, Categorical) and not math.isnan(variable.code(plain)):
        return plain
    number = parse_number(text, decimal)
    if number is not None and not math.isnan(code := variable.code(number)):
        return variable.value(code)
    if isinstance(variable, Categorical):
        names: list[tuple[str, Value]] = [
            (value, value) for value in variable.values if isinstance(value, str)
        ]
        names += zip(variable.labels, variable.values, strict=False)
        matches = {value for name, value in names if name == plain}
        matches = matches or {value for name, value in names if fold(name) == fold(plain)}
        if len(matches) == 1:
            return matches.pop()
    if number is None:
        return plain.strip()
    return int(number) if number.is_integer() else number
