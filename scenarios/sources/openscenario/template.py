"""A scenario's parameters: their types, their values, and the constraints on them."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from ... import limits
from ...errors import InputError, unknown_name
from ...expressions import Expression, quoted
from ...variables import Value
from .document import Element, XoscFile
from .formulas import literal, translated

_RULES = {
    "equalTo": "==",
    "notEqualTo": "!=",
    "greaterThan": ">",
    "greaterOrEqual": ">=",
    "lessThan": "<",
    "lessOrEqual": "<=",
}
_WHOLE = {
    "int": (-(2**31), 2**31 - 1),
    "integer": (-(2**31), 2**31 - 1),
    "unsignedInt": (0, 2**32 - 1),
    "unsignedShort": (0, 2**16 - 1),
}
_TYPES = ("double", *_WHOLE, "boolean", "string", "dateTime")
_TRUTHS = {"true": True, "1": True, "false": False, "0": False}
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?|[+-]?inf", re.IGNORECASE)


def is_computed(value: Value) -> bool:
    """Whether it is `$name` or `${...}`."""
    return isinstance(value, str) and value.lstrip().startswith("$")


def as_written(value: Value) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


@dataclass(frozen=True)
class Parameter:
    name: str
    type: str
    default: str
    element: Element

    @property
    def is_whole(self) -> bool:
        return self.type in _WHOLE

    @property
    def is_text(self) -> bool:
        return self.type in ("string", "dateTime")

    def typed(self, given: Value, place: str) -> Value:
        """What the parameter is when it is given this. A computed value stays as it is written."""
        text = as_written(given)
        if self.is_text or is_computed(given):
            return text
        if self.type == "boolean":
            if (truth := _TRUTHS.get(text.strip().lower())) is not None:
                return truth
        elif _NUMBER.fullmatch(text.strip()) and math.isfinite(number := float(text) + 0.0):
            if not self.is_whole:
                return number
            if number.is_integer() and _WHOLE[self.type][0] <= number <= _WHOLE[self.type][1]:
                return int(number)
        raise InputError(
            f"{place}: {text!r:.80} is no {self.type}, which {self.name} must be. Correct one of them."
        )


class Template:
    def __init__(self, file: XoscFile) -> None:
        self.file = file
        self.parameters: dict[str, Parameter] = {}
        for element in file.root.iterfind("ParameterDeclarations/ParameterDeclaration"):
            name, kind, default = (file.attribute(element, key) for key in ("name", "parameterType", "value"))
            if (name := name.removeprefix("$")) in self.parameters:
                raise InputError(f"{file.place(element)}: declares {name} a second time. Remove one.")
            if kind not in _TYPES:
                raise unknown_name("parameterType", kind, _TYPES, file.place(element))
            self.parameters[name] = Parameter(name, kind, default, element)

    def parameter(self, name: str, place: str) -> Parameter:
        if (name := name.strip().removeprefix("$")) not in self.parameters:
            raise unknown_name("parameter", name, self.parameters, f"{place}, for {self.file.path.name}")
        return self.parameters[name]

    def texts(self, written: str, values: Mapping[str, Sequence[Value]]) -> list[str]:
        """What an attribute can say, where parameters have these values. An expression is left out."""
        found, seen = [written], set()
        for text in found:  # which grows meanwhile
            name = text.strip().removeprefix("$")
            if is_computed(text) and name in self.parameters and name not in seen:
                seen.add(name)
                found += map(as_written, values.get(name, [self.parameters[name].default]))
        return [text for text in found if not is_computed(text)]


class Terms:
    """Parameters as formulas on those that are varied. `varied` has their values, or none for a range."""

    def __init__(self, template: Template, varied: Mapping[str, Sequence[Value]]) -> None:
        self._template, self._varied = template, varied
        self._known: dict[tuple[str, bool], str] = {}
        self._open: list[str] = []

    def constant(self, written: str, place: str) -> float | bool | None:
        """The value of a number or expression. None where it depends on what is varied."""
        expression = Expression.parse(self._number(written, place), place)
        if expression.names:
            return None
        value = expression.value({})
        return (
            bool(value)
            if isinstance(value, bool) or getattr(value, "dtype", None) == "bool"
            else float(value)
        )

    def constraints(self) -> Iterator[tuple[Parameter, str]]:
        """A parameter is valid if all the constraints of any one of its groups hold."""
        file = self._template.file
        for parameter in self._template.parameters.values():
            groups = [
                " and ".join(self._rule(parameter, rule) for rule in file.children(group, "ValueConstraint"))
                for group in parameter.element.iterfind("ConstraintGroup")
            ]
            if groups:
                yield parameter, " or ".join(groups)

    def _rule(self, parameter: Parameter, element: Element) -> str:
        file = self._template.file
        rule, value, place = (
            file.attribute(element, "rule"),
            file.attribute(element, "value"),
            file.place(element),
        )
        if rule not in _RULES:
            raise unknown_name("rule", rule, _RULES, place)
        has_text = not (values := self._varied.get(parameter.name, [""])) or isinstance(values[0], str)
        as_text = parameter.type == "string" and rule.endswith("qualTo") and has_text and bool(values)
        limit = (self._text if as_text else self._number)(value, place)
        return f"{self._term(parameter.name, place, as_text)} {_RULES[rule]} {limit}"

    def _term(self, name: str, place: str, as_text: bool) -> str:
        parameter = self._template.parameter(name, place)
        if (name, as_text) not in self._known:
            place = self._template.file.place(parameter.element)
            if name in self._open:
                raise InputError(
                    f"{place}: {' → '.join([*self._open, name])} go in a circle. Give one a value."
                )
            limits.check_count(
                len(self._open), limits.NESTING, "steps of computing", place, "Shorten the chain."
            )
            self._open.append(name)
            read = self._text if as_text else self._number
            if name not in self._varied:
                term = read(parameter.default, place)
            elif all(
                read(value, place) == literal(value) for value in self._varied[name] if isinstance(value, str)
            ):
                term = quoted(name)
            else:
                term = _by_value(name, self._varied[name], lambda value: read(as_written(value), place))
            self._known[self._open.pop(), as_text] = term
        return self._known[name, as_text]

    def _text(self, written: str, place: str) -> str:
        if not is_computed(written):
            return literal(written)
        if written.lstrip().startswith("${"):
            return self._number(written, place)
        return self._term(written.strip()[1:], place, as_text=True)

    def _number(self, written: str, place: str) -> str:
        """Lane numbers are declared as text, and times are compared too."""
        if is_computed(written := written.strip()):
            return translated(written, lambda name: self._term(name, place, as_text=False), place)
        if _NUMBER.fullmatch(written):
            return literal(float(written))
        if written.lower() in _TRUTHS:
            return literal(_TRUTHS[written.lower()])
        with suppress(ValueError):
            moment = datetime.fromisoformat(written)
            return literal(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())
        raise InputError(f"{place}: {written!r:.80} is used as a number, but is none. Write it like 1.5.")


def _by_value(name: str, values: Sequence[Value], term: Callable[[Value], str]) -> str:
    """For a variable whose values stand for something else. Halving keeps the formula shallow."""
    if len(values) == 1:
        return term(values[0])
    first, second = values[: len(values) // 2], values[len(values) // 2 :]
    return f"({_by_value(name, first, term)} if {quoted(name)} in {list(first)!r} else {_by_value(name, second, term)})"
