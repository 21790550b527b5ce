"""Formulas on named columns, written like Python's. They are parsed and worked out here, never run."""

import ast
import keyword
import math
import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import Any, Self

import numpy as np

from . import limits
from .errors import InputError, suggestion
from .variables import Flags, Value

#: Each with the least and the most arguments that it takes.
_FUNCTIONS: dict[str, tuple[Callable[..., Any], int, float]] = {
    **{
        name: (getattr(np, name), 1, 1)
        for name in "abs sign floor ceil trunc round sqrt exp log log10 sin cos tan radians degrees".split()  # noqa: SIM905
    },
    **{f"a{name}": (getattr(np, f"arc{name}"), 1, 1) for name in ("sin", "cos", "tan")},
    "atan2": (np.arctan2, 2, 2),
    "hypot": (np.hypot, 2, 2),
    "pow": (np.power, 2, 2),
    "fmod": (np.fmod, 2, 2),
    "min": (lambda *numbers: reduce(np.minimum, numbers), 2, math.inf),
    "max": (lambda *numbers: reduce(np.maximum, numbers), 2, math.inf),
}
_ARITHMETIC: dict[type, Any] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
}
_ORDER: dict[type, Any] = {
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}
_CONSTANTS: dict[str, Value] = {"true": True, "false": False, "pi": math.pi}
_SIGNS = {"≥": ">=", "≤": "<=", "≠": "!=", "−": "-", "×": "*", "·": "*"}
_TOKEN = re.compile(rf"""('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")|`((?:[^`]|``)++)`|([\s{"".join(_SIGNS)}])""")
_QUOTED = "_quoted_name_"
#: What a text that cannot be read may hold, and what to do about it.
_REMEDIES = {
    "[“”„‘’]": "Use straight quotes (') in place of curly ones.",
    r"(?<![=!<>])=(?!=)": "Compare with ==, <= or >=.",
    r"[&|]|!(?!=)|\b(AND|OR|NOT)\b": "Write and, or and not, in small letters.",
    r"\^": "Write a power with **.",
    r"\d,\d": "Write numbers with a decimal point, not a comma.",
    r"\d ?[a-zA-Z°%]+\b(?<!and)(?<!or)(?<!if)(?<!else)": "Leave units out, and write a product with *.",
}


def quoted(name: str) -> str:
    """A name as a formula has to spell it."""
    is_plain = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
    is_taken = name in _CONSTANTS or name.startswith(_QUOTED)
    return name if is_plain and not is_taken else f"`{name.replace('`', '``')}`"


def as_column(values: Sequence[Value]) -> Any:
    return np.array(values, dtype=object if any(isinstance(value, str) for value in values) else float)


@dataclass(frozen=True)
class Expression:
    text: str
    #: Python's own nodes, but what follows `in` is one constant: a set of rows.
    tree: ast.expr = field(compare=False, repr=False)

    @classmethod
    def parse(cls, text: str, place: str) -> Self:
        """`place` opens the message where it is wrong."""
        limits.check_count(len(text), limits.FORMULA_CHARACTERS, "characters", place, "Shorten it.")
        names: dict[str, str] = {}

        def respelt(found: re.Match[str]) -> str:
            if found[2] is None:
                return found[1] or _SIGNS.get(found[3], " ")
            names[key := f"{_QUOTED}{len(names)}"] = found[2].replace("``", "`")
            return f" {key} "

        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(_TOKEN.sub(respelt, text).strip(), mode="eval").body
            return cls(text, _checked(tree, names, 0))
        except (RecursionError, MemoryError):
            raise InputError(f"{place}: {text!r:.80} is nested too deeply. Split it.") from None
        except (SyntaxError, ValueError, OverflowError) as error:
            general = "Write it like gap_m > 2 * speed_mps, with a name that has spaces in `backquotes`."
            remedy = next((cure for slip, cure in _REMEDIES.items() if re.search(slip, text[:999])), general)
            cause = error if isinstance(error, InputError) else remedy
            raise InputError(f"{place}: {text!r:.200} cannot be read. {cause}") from None

    @cached_property
    def names(self) -> tuple[str, ...]:
        return names_in(self.tree)

    def value(self, columns: Mapping[str, Any]) -> Any:
        """For columns of numbers, or of objects where there is text. A TypeError says that text met arithmetic."""
        with np.errstate(all="ignore"):
            return _value(self.tree, columns)

    def holds(self, columns: Mapping[str, Any], count: int) -> Flags:
        """For each of `count` rows. What has no value, such as the root of -1, is neither above nor below anything."""
        return np.broadcast_to(_truth(self.value(columns)), count)

    def parts(self) -> Iterator[Self]:
        """Expressions that all hold exactly where this one does: `a and b < c < d` has three."""
        return (type(self)(self.text, part) for part in _conjuncts(self.tree))


def names_in(tree: ast.expr) -> tuple[str, ...]:
    called = {id(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)}
    nodes = (node for node in ast.walk(tree) if isinstance(node, ast.Name) and id(node) not in called)
    return tuple(dict.fromkeys(node.id for node in nodes))


def _conjuncts(node: ast.expr) -> Iterator[ast.expr]:
    match node:
        case ast.BoolOp(ast.And(), values):
            for value in values:
                yield from _conjuncts(value)
        case ast.Compare(left, signs, rights):
            for one, sign, other in zip([left, *rights], signs, rights, strict=False):
                yield ast.Compare(one, [sign], [other])
        case _:
            yield node


def _checked(node: ast.expr, names: Mapping[str, str], depth: int) -> ast.expr:
    """A copy with nothing but what `_value` knows."""
    if depth > limits.FORMULA_DEPTH:
        raise RecursionError

    def inner(child: ast.expr) -> ast.expr:
        return _checked(child, names, depth + 1)

    match node:
        case ast.Constant(bool() | str()):
            return node
        case ast.Constant(int() | float() as number):
            return ast.Constant(float(number))
        case ast.Name(name):
            return ast.Constant(_CONSTANTS[name]) if name in _CONSTANTS else ast.Name(names.get(name, name))
        case ast.Attribute(owner, last) if isinstance(first := inner(owner), ast.Name):
            return ast.Name(f"{first.id}.{last}")
        case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, ast.Constant(int() | float() as number)):
            return ast.Constant(-float(number) if isinstance(sign, ast.USub) else float(number))
        case ast.UnaryOp(ast.USub() | ast.UAdd() | ast.Not() as sign, operand):
            return ast.UnaryOp(sign, inner(operand))
        case ast.BinOp(left, sign, right) if type(sign) in _ARITHMETIC:
            return ast.BinOp(inner(left), sign, inner(right))
        case ast.BoolOp(sign, values):
            return ast.BoolOp(sign, [*map(inner, values)])
        case ast.IfExp(test, then, otherwise):
            return ast.IfExp(inner(test), inner(then), inner(otherwise))
        case ast.Compare(left, [ast.In() | ast.NotIn() as sign], [listed]):
            return _membership(left, sign, listed, inner)
        case ast.Compare(left, signs, rights) if {*map(type, signs)} <= {*_ORDER, ast.Eq, ast.NotEq}:
            return ast.Compare(inner(left), signs, [*map(inner, rights)])
        case ast.Call(ast.Name(name), arguments, []):
            if name not in _FUNCTIONS:
                raise InputError(f"There is no function '{name}'. {suggestion(name, _FUNCTIONS)}")
            _, least, most = _FUNCTIONS[name]
            if not least <= len(arguments) <= most:
                raise InputError(f"Give {name} {least}{' or more' * (most > least)} number(s).")
            return ast.Call(ast.Name(name), [*map(inner, arguments)], [])
    raise SyntaxError


def _membership(
    left: ast.expr, sign: ast.cmpop, listed: ast.expr, inner: Callable[[ast.expr], ast.expr]
) -> ast.Compare:
    """Always as `(a, b) in {(1, 2), (3, 4)}`, also with one name."""

    def items(node: ast.expr) -> list[ast.expr]:
        return node.elts if isinstance(node, ast.List | ast.Tuple | ast.Set) else [node]

    subjects, rows = [*map(inner, items(left))], [[*map(inner, items(row))] for row in items(listed)]
    table: Any = frozenset(
        tuple(cell.value for cell in row if isinstance(cell, ast.Constant)) for row in rows
    )
    if not subjects or any(len(row) != len(subjects) for row in (*rows, *table)):
        raise InputError("After 'in', list plain values: side in ['left', 'right'], or (a, b) in [(1, 2)].")
    return ast.Compare(ast.Tuple(subjects), [sign], [ast.Constant(table)])


def _value(node: ast.expr, columns: Mapping[str, Any]) -> Any:
    match node:
        case ast.Constant(value):
            return value
        case ast.Name(name):
            return columns[name]
        case ast.UnaryOp(ast.Not(), operand):
            return ~_truth(_value(operand, columns))
        case ast.UnaryOp(sign, operand):
            return _number(_value(operand, columns)) * (-1 if isinstance(sign, ast.USub) else 1)
        case ast.BinOp(left, sign, right):
            return _ARITHMETIC[type(sign)](_number(_value(left, columns)), _number(_value(right, columns)))
        case ast.BoolOp(sign, values):
            joined = np.logical_and if isinstance(sign, ast.And) else np.logical_or
            return reduce(joined, (_truth(_value(value, columns)) for value in values))
        case ast.IfExp(test, then, otherwise):
            branches = (_plain(_value(branch, columns)) for branch in (then, otherwise))
            return np.where(_truth(_value(test, columns)), *branches)
        case ast.Compare(ast.Tuple(subjects), [sign], [ast.Constant(table)]):
            return _is_among([_value(one, columns) for one in subjects], table) == isinstance(sign, ast.In)
        case ast.Compare(left, signs, rights):
            sides = [_value(side, columns) for side in (left, *rights)]
            return reduce(np.logical_and, map(_compared, sides, signs, sides[1:]))
        case ast.Call(ast.Name(name), arguments):
            return _FUNCTIONS[name][0](*(_number(_value(one, columns)) for one in arguments))
    raise AssertionError(node)


def _plain(value: Any) -> Any:
    array = np.asarray(value)
    return array.astype(object) if array.dtype.kind == "U" else array


def _number(value: Any) -> Any:
    if (array := _plain(value)).dtype == object:
        raise TypeError("text is no number")
    return array.astype(float, copy=False)


def _truth(value: Any) -> Any:
    return value if getattr(value, "dtype", None) == np.bool_ else np.abs(_number(value)) > 0


def _compared(left: Any, sign: ast.cmpop, right: Any) -> Any:
    if type(sign) in _ORDER:
        return _ORDER[type(sign)](_number(left), _number(right))
    return np.equal(_plain(left), _plain(right)) == isinstance(sign, ast.Eq)


def _is_among(subjects: list[Any], table: Any) -> Any:
    columns = np.broadcast_arrays(*map(_plain, subjects))
    rows = zip(*(column.ravel().tolist() for column in columns), strict=True)
    return np.fromiter(map(table.__contains__, rows), dtype=bool).reshape(columns[0].shape)
