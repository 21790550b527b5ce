"""Names, numbers and values as people and spreadsheets spell them."""

import math
import re
import unicodedata
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from functools import cached_property
from typing import Literal

from ..variables import Categorical, Value, Variable

DecimalMark = Literal[".", ","]

#: Hairpin's own, in every table.
RESERVED_COLUMNS = ("test", "duration_s", "status", "generator", "repetition")
_BLANKS = frozenset({"", "-", "–", "—", "na", "n/a", "#n/a", "nan", "null", "none"})
# A spreadsheet writes true and false in its user's language.
_TRUTHS = dict.fromkeys(("true", "yes", "wahr", "vrai", "verdadero", "vero", "verdadeiro", "waar"), 1.0)
_TRUTHS |= dict.fromkeys(("false", "no", "falsch", "faux", "falso", "onwaar"), 0.0)
#: How people write the units that end a name such as gap_m, once folded.
_UNITS = {
    "m": ("m",),
    "cm": ("cm",),
    "km": ("km",),
    "s": ("s", "sec"),
    "ms": ("ms",),
    "kmh": ("km/h", "kmh", "kph"),
    "mph": ("mph",),
    "mps": ("m/s", "mps"),
    "mps2": ("m/s2", "m/s^2", "mps2"),
    "deg": ("°", "deg"),
    "kg": ("kg",),
}
_UNIT_IN_TITLE = re.compile(r"(.*[^_])_?[(\[]([^()\[\]]{1,6})[)\]]")
_ANY_UNIT = re.compile(rf"(?<=.)(_?[(\[].*|_({'|'.join(_UNITS)}))$")
#: What numpy, Optuna, MLflow, Ray Tune and flattened JSON put before a name.
_TITLE_PREFIX = re.compile(
    r"#[#_]*|(params|user_attrs|values?)_|(params|metrics|scores|config|scenario|measures)[./]"
)
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u2060\ufeff\u00ad"))
_FORMULA_START = re.compile(r"'*[=+\-@\s]")
_SPACED_THOUSANDS = re.compile(r"(?<=\d)[ '’](?=\d{3}(?!\d))")
_ACCOUNTANTS_MINUS = re.compile(r"\(([\d.,]++)\)|([\d.,]++)-")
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
    return " ".join(unicodedata.normalize("NFKC", text).translate(_INVISIBLE).casefold().split())


def column_key(name: str) -> str:
    return re.sub(r"[ _-]+", "_", fold(unescape_formula(name)))


def title_keys(title: str, nested: bool = False) -> list[str]:
    """The column keys that a header's cell may stand for, the literal one first: `Gap (m)` is also gap_m.

    `nested`: a point in the title ends the name of an object that holds the column, whatever that name is.
    """
    keys = [column_key(title)]
    if prefix := _TITLE_PREFIX.match(keys[0]):
        keys.append(keys[0][prefix.end() :])
    if nested:
        keys += [keys[0].split(".", depth)[-1] for depth in range(1, keys[0][:200].count(".") + 1)]
    if keys[-1].endswith((")", "]")) and (found := _UNIT_IN_TITLE.fullmatch(keys[-1][-200:])):
        for ending, spellings in _UNITS.items():
            if found[2] in spellings:
                keys.append(f"{found[1].removesuffix(f'_{ending}')}_{ending}")
    return keys


def known_names(titles: Iterable[str], keys: set[str], nested: bool = False) -> int:
    """How many of these column keys the titles stand for."""
    words = (
        title for title in set(titles) if title.strip("-.,0123456789") or title in keys
    )  # for speed alone
    return len(keys.intersection(key for title in words for key in title_keys(title, nested)))


def is_nearly(title: str, name: str, nested: bool) -> bool:
    """Whether a column's title is the name but for a slip of the hand, or for its unit."""
    one, other = (_ANY_UNIT.sub("", key[:200]) for key in (title_keys(title, nested)[-1], column_key(name)))
    one_letter_off = len(one) == len(other) > 3 and sum(map(str.__ne__, one, other)) == 1
    return one_letter_off or sorted(one) == sorted(other) or bool(get_close_matches(one, [other], cutoff=0.8))


def named(name: str, known: Collection[str]) -> str:
    """The one known name that `name` spells in another letter case or spacing; else `name` itself."""
    if name in known:
        return name
    key = column_key(name)
    alike = [other for other in known if column_key(other) == key]
    return alike[0] if len(alike) == 1 else name


def units_of(name: str) -> tuple[str, ...]:
    """The spellings of the unit that the name ends in."""
    return _UNITS.get(column_key(name).rpartition("_")[2], ()) if "_" in name else ()


def without_unit(text: str, units: Iterable[str]) -> str:
    """Only a column's own unit is dropped. Any other would need converting, so it is refused as no number."""
    folded = fold(text)
    return next((folded.removesuffix(u) for u in units if re.search(rf"\d ?{re.escape(u)}$", folded)), text)


def is_blank(text: str) -> bool:
    return fold(text) in _BLANKS


def _numeral(text: str) -> str:
    numeral = _SPACED_THOUSANDS.sub("", fold(text).replace("−", "-").removeprefix("'"))
    negative = _ACCOUNTANTS_MINUS.fullmatch(numeral)
    return f"-{negative[1] or negative[2]}" if negative else numeral


def parse_number(text: str, decimal: DecimalMark = ".") -> float | None:
    """The number that `text` spells, with true and false as 1 and 0; None where it spells none."""
    numeral = _numeral(text)
    if numeral in _TRUTHS:
        return _TRUTHS[numeral]
    if not _NUMBER[decimal].fullmatch(numeral):
        return None
    return float(numeral.replace("," if decimal == "." else ".", "").replace(",", "."))


def parse_lone_number(text: str) -> float | None:
    """With either decimal mark, where there is no table to settle it. None also for one such as 1,250."""
    proven, doubtful = decimal_evidence([text])
    return None if doubtful and "," in text else parse_number(text, "," if "," in proven else ".")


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


def parse_value(variable: Variable, text: str, decimal: DecimalMark | None = None) -> Value:
    """The variable's value that `text` names or labels; failing that, the number or text as it stands."""
    return ValueReader(variable)(text, decimal)


class ValueReader:
    """`parse_value` for many texts: the variable's names are folded once."""

    def __init__(self, variable: Variable) -> None:
        self._variable, self._units = variable, units_of(variable.name)

    def __call__(self, text: str, decimal: DecimalMark | None = None) -> Value:
        variable, plain = self._variable, unescape_formula(text)
        if isinstance(variable, Categorical) and not math.isnan(variable.code(plain)):
            return plain
        numeral = without_unit(text, self._units)
        number = parse_lone_number(numeral) if decimal is None else parse_number(numeral, decimal)
        if number is not None and not math.isnan(code := variable.code(number)):
            return variable.value(code)
        exact, loose = self._spellings
        matches = exact.get(plain) or loose.get(fold(plain)) or loose.get(fold(plain).removesuffix("."))
        if matches and len(matches) == 1:
            return next(iter(matches))
        if number is None:
            return plain.strip()
        return int(number) if number.is_integer() and abs(number) < 2**53 else number

    @cached_property
    def _spellings(self) -> tuple[dict[str, set[Value]], dict[str, set[Value]]]:
        exact: dict[str, set[Value]] = {}
        loose: dict[str, set[Value]] = {}
        if isinstance(variable := self._variable, Categorical):
            texts = ((value, value) for value in variable.values if isinstance(value, str))
            for name, value in (*texts, *zip(variable.labels, variable.values, strict=False)):
                exact.setdefault(name, set()).add(value)
                loose.setdefault(fold(name), set()).add(value)
        return exact, loose
