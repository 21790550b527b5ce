"""Finding which inputs cause an outcome, with causal-learn."""

import io
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import redirect_stdout
from typing import Any, Literal

import networkx as nx
import numpy as np
from causallearn.graph.GraphNode import GraphNode
from causallearn.search.ConstraintBased.FCI import fci
from causallearn.search.ConstraintBased.PC import pc
from causallearn.utils.cit import CIT_Base, register_ci_test
from causallearn.utils.PCUtils.BackgroundKnowledge import BackgroundKnowledge

from ..scenarios.space import Space
from ..scenarios.variables import Floats
from .independence import RegressionTest

Method = Literal["fci", "pc", "ges", "lingam"]

# FCI walks every subset of the outcome's neighbours. No edge joins two inputs, so they can be
# searched a few at a time.
_INPUTS_PER_SEARCH = 5
_TEST_NAME = "hairpin-regression"


def discover(
    space: Space, points: Floats, outcome: Floats, outcome_name: str, alpha: float, method: Method = "fci"
) -> nx.DiGraph:
    """A graph with an edge to the outcome from each input that the runs show to cause it.

    The tester sets the inputs, so nothing causes them: the method gets that as background knowledge.
    """
    test = RegressionTest(space, points, outcome)
    covariates = test.covariates()
    if method == "ges" or method == "lingam":
        from .scored_discovery import scored_neighbours

        causes = scored_neighbours(space, test, points, outcome, method)
    else:
        causes = list(_tested_neighbours(test, covariates, alpha, method))
    graph = nx.DiGraph()
    graph.add_node(outcome_name)
    for column in causes:
        graph.add_edge(space.names[column], outcome_name, p_value=test.p_value(column, covariates))
    return graph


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


def quiet_fci(data: Floats, **settings: Any) -> Any:
    """FCI's edges. The library prints as it orients them, and warns about short tables."""
    with redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        return fci(data, show_progress=False, **settings)[1]


def _neighbours_of_outcome(
    test: RegressionTest, inputs: Sequence[int], covariates: Sequence[int], alpha: float, method: Method
) -> list[int]:
    names = [*map(str, inputs), "outcome"]
    knowledge = BackgroundKnowledge()
    for name in names:
        knowledge.add_node_to_tier(GraphNode(name), int(name == "outcome"))
    knowledge.forbid_within_tier(0)
    shape = np.zeros((len(names), len(names)))  # all that the method reads of the data, which the test holds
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


register_ci_test(_TEST_NAME, _OutcomeTest)
