"""Requirements as `--require` states them."""

import ast
from collections.abc import Iterator
from typing import Any

from ..errors import InputError
from ..expressions import Expression, quoted
from ..formula import Formula, speaks_of_time
from ..requirements import just_beyond

_SIGNS: dict[type, str] = {ast.Gt: ">", ast.GtE: ">=", ast.Lt: "<", ast.LtE: "<="}
_MIRRORED = str.maketrans("<>", "><")


def stated_requirements(text: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each with its name, as a space file would have it. `a > 0 and 1 < b < 2` states three."""
    if speaks_of_time(text):
        formula = Formula.parse(text, "--require").text
        yield formula, {"formula": formula}
        return
    for part in Expression.parse(text, "--require").parts():
        match part.tree:
            case ast.Compare(ast.Name(measure), [op], [ast.Constant(float(limit))]) if type(op) in _SIGNS:
                sign = _SIGNS[type(op)]
            case ast.Compare(ast.Constant(float(limit)), [op], [ast.Name(measure)]) if type(op) in _SIGNS:
                sign = _SIGNS[type(op)].translate(_MIRRORED)
            case _:
                raise InputError(
                    f'--require: {text!r:.200} must hold a measure above or below a number, like "gap_m > 0".'
                )
        name, above = f"{quoted(measure)} {sign} {repr(limit).removesuffix('.0')}", ">" in sign
        limit = just_beyond(limit, above) if "=" in sign else limit
        yield name, {"measure": measure, "above" if above else "below": limit}
