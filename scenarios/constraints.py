"""Constraints: expressions on a space's variables that every scenario must meet."""

import ast
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from .errors import InputError, unknown_name
from .expressions import Expression, as_column
from .io.spelling import ValueReader, named
from .variables import Categorical, Flags, Floats, Variable


@dataclass(frozen=True)
class Constraint:
    expression: Expression
    #: Those that it names, by their column in a point.
    variables: Mapping[int, Variable] = field(compare=False, repr=False)

    @property
    def text(self) -> str:
        return self.expression.text

    def holds(self, points: Floats) -> Flags:
        columns = {
            variable.name: self._values[column][points[:, column].astype(np.intp)]
            if column in self._values
            else points[:, column]
            for column, variable in self.variables.items()
        }
        return self.expression.holds(columns, len(points))

    @cached_property
    def _values(self) -> dict[int, Any]:
        return {
            column: as_column(v.values) for column, v in self.variables.items() if isinstance(v, Categorical)
        }

    def on(self, variables: Sequence[Variable]) -> "Constraint":
        """For points of other variables, among which those that it names stand."""
        names = set(self.expression.names)
        return Constraint(self.expression, {c: v for c, v in enumerate(variables) if v.name in names})

    def table(self) -> tuple[list[int], Floats] | None:
        """For `(a, b) in [...]`, the columns of a and b, and the different rows of codes that are listed."""
        match self.expression.tree:
            case ast.Compare(ast.Tuple(subjects), [ast.In()], [ast.Constant() as constant]):
                listed: Any = constant.value
                columns = {variable.name: column for column, variable in self.variables.items()}
                order = [columns[subject.id] for subject in subjects if isinstance(subject, ast.Name)]
                if len(subjects) == len(order) == len(columns):
                    codes = [
                        [self.variables[c].code(v) for c, v in zip(order, row, strict=True)] for row in listed
                    ]
                    rows = np.unique(np.reshape(codes, (-1, len(order))), axis=0)
                    return order, rows[~np.isnan(rows).any(axis=1)]
        return None

    def parts(self) -> list["Constraint"]:
        """Constraints that together say the same, each on as few variables as can be."""
        return [
            Constraint(part, {c: v for c, v in self.variables.items() if v.name in part.names})
            for part in self.expression.parts()
        ]


def read_constraints(
    texts: Iterable[str], variables: Sequence[Variable], place: str, typed: bool = True
) -> tuple[Constraint, ...]:
    """`typed`: a person wrote them for just these variables, so a value that its variable never has is a slip."""
    columns = {variable.name: column for column, variable in enumerate(variables)}
    first = np.array([[variable.low for variable in variables]])
    constraints = []
    for text in dict.fromkeys(texts):
        where = f"{place}, {text!r:.100}"
        binding = _Binding(variables, columns, where, typed)
        expression = Expression(text, binding.visit(Expression.parse(text, place).tree))
        constraint = Constraint(expression, {columns[n]: variables[columns[n]] for n in expression.names})
        if typed and not expression.names:
            raise InputError(f"{where}: names no variable. Put a name with spaces in `backquotes`.")
        if typed and not all(binding.is_yes_or_no(part.tree) for part in expression.parts()):
            raise InputError(f"{where}: is a value, not a condition. Compare it with something.")
        try:
            constraint.holds(first)
        except TypeError:
            raise InputError(f"{where}: computes with text. Compare text with ==, != or in.") from None
        constraints.append(constraint)
    return tuple(constraints)


class _Binding(ast.NodeTransformer):
    """Spells names as the space does, and puts values in the place of their labels."""

    def __init__(
        self, variables: Sequence[Variable], columns: Mapping[str, int], place: str, typed: bool
    ) -> None:
        self._variables, self._columns, self._place, self._typed = variables, columns, place, typed
        self._readers: dict[str, tuple[ValueReader, bool]] = {}

    def visit_Name(self, node: ast.Name) -> ast.Name:
        if (name := named(node.id, self._columns)) in self._columns:
            return ast.Name(name)
        if any(isinstance(v, Categorical) and node.id in (*v.values, *v.labels) for v in self._variables):
            raise InputError(f"{self._place}: {node.id} is a value. Put it in quotes: '{node.id}'.")
        raise unknown_name("variable", name, self._columns, self._place)

    def visit_Constant(self, node: ast.Constant) -> ast.Constant:
        return node

    def visit_Call(self, node: ast.Call) -> ast.Call:
        return ast.Call(node.func, [*map(self.visit, node.args)], [])

    def visit_Compare(self, node: ast.Compare) -> ast.Compare:
        self.generic_visit(node)
        sides: list[Any] = [node.left, *node.comparators]
        for left, sign, right in zip(sides, node.ops, sides[1:], strict=False):
            if isinstance(left, ast.Tuple):
                right.value = frozenset(tuple(map(self._meant, row, left.elts)) for row in right.value)
                continue
            for subject, other in ((left, right), (right, left)):
                if isinstance(other, ast.Constant) and (
                    isinstance(other.value, str) or isinstance(sign, ast.Eq | ast.NotEq)
                ):
                    other.value = self._meant(other.value, subject)
        return node

    def _meant(self, value: Any, subject: ast.expr) -> Any:
        """A misspelt value would never be equal, and nobody would notice."""
        if not isinstance(subject, ast.Name):
            return value
        variable = self._variables[self._columns[subject.id]]
        if variable.name not in self._readers:  # once, since a list may be long
            self._readers[variable.name] = ValueReader(variable), _has_text(variable)
        read, has_text = self._readers[variable.name]
        if not isinstance(value, str) and not has_text:
            return value
        code = variable.code(value)
        if math.isnan(code) and isinstance(value, str):
            code = variable.code(read(value))
        if math.isnan(code):
            if not self._typed:
                return value
            raise InputError(f"{self._place}: {variable.name} is never {value!r}, but {variable.describe()}.")
        return variable.value(code)

    def is_yes_or_no(self, node: ast.expr) -> bool:
        match node:
            case ast.Compare() | ast.UnaryOp(ast.Not()) | ast.Constant(bool()):
                return True
            case ast.BoolOp(_, values):
                return all(map(self.is_yes_or_no, values))
            case ast.IfExp(_, then, otherwise):
                return self.is_yes_or_no(then) and self.is_yes_or_no(otherwise)
            case ast.Name(name):
                variable = self._variables[self._columns[name]]
                return variable.size <= 2 and {*map(variable.value, (variable.low, variable.high))} <= {0, 1}
        return False


def _has_text(variable: Variable) -> bool:
    return isinstance(variable, Categorical) and any(isinstance(value, str) for value in variable.values)
