"""Which inputs cause an outcome: what causal-learn finds in the runs, and the edges that the user imposes."""

import io
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import networkx as nx
import numpy as np
from causallearn.graph.GraphNode import GraphNode
from causallearn.search.ConstraintBased.FCI import fci
from causallearn.search.ConstraintBased.PC import pc
from causallearn.utils.cit import CIT_Base, register_ci_test
from causallearn.utils.PCUtils.BackgroundKnowledge import BackgroundKnowledge

from ...scenarios.errors import InputError, unknown_name
from ...scenarios.space import Space
from ...scenarios.variables import Floats
from .independence import RegressionTest, terms

Method = Literal["fci", "pc", "ges", "lingam"]

# FCI walks every subset of the outcome's neighbours. No edge joins two inputs, so they can be
# searched a few at a time.
_INPUTS_PER_SEARCH = 5
_TEST_NAME = "hairpin-regression"

_MOST_SCORED_INPUTS = 7
# GES and LiNGAM charge one parameter per column, too little for a fitted curve. A loose test makes up for that.
_SCREENING_LEVEL = 0.2
_INDEPENDENT_PART = 1e-4

# In fewer runs, the lack of an effect does not contradict a required edge.
_RUNS_TO_DOUBT_AN_EDGE = 30
_DOUBTFUL_P_VALUE = 0.2
_CLEAR_P_VALUE = 0.005


def discover(
    space: Space, points: Floats, outcome: Floats, outcome_name: str, alpha: float, method: Method = "fci"
) -> nx.DiGraph:
    """A graph with an edge to the outcome from each input that the runs show to cause it.

    The tester sets the inputs, so nothing causes them: the method gets that as background knowledge.
    """
    test = RegressionTest(space, points, outcome)
    covariates = test.covariates()
    if method == "ges" or method == "lingam":
        causes = _scored_neighbours(space, test, points, outcome, method)
    else:
        causes = list(_tested_neighbours(test, covariates, alpha, method))
    graph = nx.DiGraph()
    graph.add_node(outcome_name)
    for column in causes:
        graph.add_edge(space.names[column], outcome_name, p_value=test.p_value(column, covariates))
    return graph


def quiet_fci(data: Floats, **settings: Any) -> Any:
    """FCI's edges. The library prints as it orients them, and warns about short tables."""
    with redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        return fci(data, show_progress=False, **settings)[1]


def _tested_neighbours(
    test: RegressionTest, covariates: Sequence[int], alpha: float, method: Method
) -> Iterator[int]:
    # By strength, so that inputs which might stand in for each other meet in one search.
    ranked = sorted(test.inputs, key=lambda column: test.p_value(column, covariates))
    for start in range(0, len(ranked), _INPUTS_PER_SEARCH):
        group = ranked[start : start + _INPUTS_PER_SEARCH]
        if test.p_value(group[0], covariates) > alpha:
            break  # FCI's first round would remove these and all weaker ones
        yield from _neighbours_of_outcome(test, group, covariates, alpha, method)


def _neighbours_of_outcome(
    test: RegressionTest, inputs: Sequence[int], covariates: Sequence[int], alpha: float, method: Method
) -> list[int]:
    names = [*map(str, inputs), "outcome"]
    knowledge = BackgroundKnowledge()
    for name in names:
        knowledge.add_node_to_tier(GraphNode(name), int(name == "outcome"))
    knowledge.forbid_within_tier(0)
    shape = np.zeros((len(names), len(names)))  # the method reads only the shape: `test` has the data
    settings = {"alpha": float(alpha), "background_knowledge": knowledge, "node_names": names}
    settings |= {"test": test, "inputs": inputs, "covariates": covariates}
    if method == "pc":
        edges = pc(shape, indep_test=_TEST_NAME, show_progress=False, **settings).G.get_graph_edges()
    else:
        edges = quiet_fci(shape, independence_test_method=_TEST_NAME, **settings)
    ends = {node.get_name() for edge in edges for node in (edge.get_node1(), edge.get_node2())}
    return [column for column in inputs if str(column) in ends]


class _OutcomeTest(CIT_Base):
    """`RegressionTest` as causal-learn calls it; the last node is the outcome.

    The strong causes are always held as well. No input descends from the outcome, so that cannot hide
    a cause, and it removes the variance in which a weaker one would drown.
    """

    def __init__(
        self, data: Floats, test: RegressionTest, inputs: Sequence[int], covariates: Sequence[int]
    ) -> None:
        self.method = _TEST_NAME
        self._test, self._inputs, self._covariates = test, inputs, covariates

    def __call__(self, first: int, second: int, given: Iterable[int] = ()) -> float:
        outcome = len(self._inputs)
        if outcome not in (first, second):
            return 1.0
        held = [*self._covariates, *(self._inputs[node] for node in given)]
        return self._test.p_value(self._inputs[min(first, second)], held)


def _scored_neighbours(
    space: Space, test: RegressionTest, points: Floats, outcome: Floats, method: Literal["ges", "lingam"]
) -> list[int]:
    """The inputs next to the outcome in the graph of GES or DirectLiNGAM, which need one number per variable."""
    from causallearn.search.FCMBased.lingam import DirectLiNGAM
    from causallearn.search.ScoreBased.GES import ges

    covariates = test.covariates()
    ranked = sorted((test.p_value(column, covariates), column) for column in test.inputs)
    screened = [column for p_value, column in ranked if p_value <= _SCREENING_LEVEL]
    curves = _curves(space, points, outcome, screened[: min(_MOST_SCORED_INPUTS, len(points) // 3)])
    if not curves:
        return []
    data = np.column_stack([*curves.values(), outcome])
    data = (data - data.mean(axis=0)) / data.std(axis=0)
    # An exact fit has no finite score.
    data[:, -1] += 1e-3 * np.random.default_rng(0).uniform(-1, 1, len(data))
    with warnings.catch_warnings(action="ignore"):
        if method == "ges":
            weights = ges(data)["G"].graph[-1]
        else:
            paths = np.zeros((data.shape[1],) * 2)  # no path leads to an input
            paths[-1] = -1
            np.fill_diagonal(paths, -1)
            weights = DirectLiNGAM(0, paths).fit(data).adjacency_matrix_[-1]
    return [column for column, weight in zip(curves, weights, strict=False) if weight]


def _curves(space: Space, points: Floats, outcome: Floats, columns: list[int]) -> dict[int, Floats]:
    """Each input as its part of an additive fit, so that unordered codes and bends become straight lines."""
    blocks = [terms(space, column, points[:, column]) for column in columns]
    weights = np.linalg.lstsq(np.hstack([np.ones((len(points), 1)), *blocks]), outcome, rcond=1e-9)[0]
    parts = np.split(weights[1:], np.cumsum([block.shape[1] for block in blocks], dtype=int))
    curves: dict[int, Floats] = {}
    for column, block, part in zip(columns, blocks, parts, strict=False):
        curve, earlier = block @ part, np.column_stack([np.ones(len(points)), *curves.values()])
        if np.std(curve - earlier @ np.linalg.lstsq(earlier, curve)[0]) > _INDEPENDENT_PART * np.std(outcome):
            curves[column] = curve
    return curves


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
    """The edges that the user requires or forbids."""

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


register_ci_test(_TEST_NAME, _OutcomeTest)
