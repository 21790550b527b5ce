"""Edges that the user requires or forbids, and what the runs say of them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import networkx as nx

from ..scenarios.errors import InputError, unknown_name
from ..scenarios.space import Space
from .independence import RegressionTest

# Before that, the lack of an effect in the runs says little.
_RUNS_TO_DOUBT_AN_EDGE = 30
_DOUBTFUL_P_VALUE = 0.2
_CLEAR_P_VALUE = 0.005


class Edge(NamedTuple):
    variable: str
    measure: str


class Conflict(NamedTuple):
    edge: Edge
    required: bool
    p_value: float

    def describe(self) -> str:
        kind, shown = ("required", "no effect") if self.required else ("forbidden", "a clear effect")
        return f"The edge {self.edge.variable} -> {self.edge.measure} is {kind}, but the runs show {shown}."


@dataclass(frozen=True)
class Knowledge:
    space: Space
    required: frozenset[Edge]
    forbidden: frozenset[Edge]

    @classmethod
    def parse(
        cls, space: Space, required: Iterable[str], forbidden: Iterable[str], place: str
    ) -> "Knowledge":
        """Each is "variable -> measure", "variable -> requirement", or "variable" for all targeted ones."""
        wanted, banned = (
            frozenset(edge for text in texts for edge in _edges(space, text, f"{place}, {key}"))
            for key, texts in (("required", required), ("forbidden", forbidden))
        )
        for edge in sorted(wanted & banned):
            raise InputError(f"{place}: {' -> '.join(edge)} is both required and forbidden. Remove one.")
        return cls(space, wanted, banned)

    def impose(
        self, graph: nx.DiGraph, measure: str, test: RegressionTest, runs: int, overrule: bool
    ) -> list[Conflict]:
        """Change the graph to fit, and return what the runs contradict. With `overrule`, they have the last word."""
        conflicts, covariates = [], test.covariates()
        for edge in sorted(edge for edge in self.required | self.forbidden if edge.measure == measure):
            column, required = self.space.column(edge.variable), edge in self.required
            varied = column in test.inputs
            p_value = test.p_value(column, covariates) if varied else 1.0
            if required:
                contradicted = varied and runs >= _RUNS_TO_DOUBT_AN_EDGE and p_value > _DOUBTFUL_P_VALUE
            else:
                contradicted = graph.has_edge(*edge) and p_value < _CLEAR_P_VALUE
            if contradicted:
                conflicts.append(Conflict(edge, required, p_value))
            if contradicted and overrule:
                continue
            if required:
                graph.add_edge(*edge, p_value=p_value)
            elif edge.variable in graph:
                graph.remove_node(edge.variable)
        return conflicts


def _edges(space: Space, text: str, place: str) -> Iterator[Edge]:
    variable, arrow, effect = (text, "", "") if text in space.names else map(str.strip, text.partition("->"))
    measures = {r.name: r.measure for r in space.requirements} | {name: name for name in space.measures}
    if effect in space.names or (variable in measures and variable not in space.names):
        raise InputError(
            f"{place}: '{text}' cannot be an edge. The tester sets the variables, so an edge leads from a "
            "variable to a measure."
        )
    space.column(variable, place)
    if arrow and effect not in measures:
        raise unknown_name("measure", effect, measures, place)
    for measure in [measures[effect]] if arrow else [r.measure for r in space.targets]:
        yield Edge(variable, measure)
