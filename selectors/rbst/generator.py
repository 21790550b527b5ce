"""Reasoning-based software testing (Giamattei, Pietrantuono and Russo, 2023), with the alternatives that it lists."""

import logging
from typing import TYPE_CHECKING, Literal

import networkx as nx
import numpy as np
from pydantic import Field, StrictBool, StrictInt, model_validator

from ...causal.discovery.graph import Conflict, Knowledge, Method, discover
from ...causal.discovery.independence import RegressionTest
from ...causal.effects.structural import (
    Estimand,
    Query,
    StructuralModel,
    TreatmentEffect,
    analytic_effects,
    simulated_effects,
)
from ...scenarios.outcome import Outcome
from ...scenarios.requirements import closeness
from ...scenarios.variables import Floats
from .interventions import Experiments, InterventionChooser, Strategy
from .loop import RbstLoop

if TYPE_CHECKING:
    from ...causal.discovery.refutation import Refutation

log = logging.getLogger(__name__)

_GROWTH_BETWEEN_REFUTATIONS = 1.25
_SHARE_OF_RUNS_AS_CONTEXTS = 0.25


class Rbst(RbstLoop[StructuralModel]):
    """Learns a causal model, intervenes on one of its variables, and runs the worst hypothetical test."""

    class Options(RbstLoop.Options):
        discovery: Method = "fci"
        required: tuple[str, ...] = ()
        forbidden: tuple[str, ...] = ()
        overrule: StrictBool = False
        experiments: StrictInt = Field(default=0, ge=0)
        intervention: Literal["random", "uncertainty", "objective", "diversity", "adaptive"] = "random"
        effect: Estimand | None = None
        estimation: Literal["simulation", "analytic"] = "simulation"
        rank_by: Literal["value", "low", "high"] = "value"
        refute: tuple[Literal["placebo", "random-cause", "subset"], ...] = ()

        @model_validator(mode="before")
        @classmethod
        def _one_is_a_list(cls, given: dict[str, object]) -> dict[str, object]:
            lists = ("required", "forbidden", "refute")
            return {
                key: [value] if key in lists and isinstance(value, str) else value
                for key, value in given.items()
            }

        @property
        def estimand(self) -> Estimand | None:
            needs_one = self.estimation == "analytic" or self.rank_by != "value"
            return self.effect or ("ate" if needs_one else None)

    _graph_weight = 100.0

    def prepare(self) -> None:
        super().prepare()
        options = self.options
        #: What lay behind the latest proposal: the graph, the user's edges that the runs contradict, and
        #: the effects of the variable that was intervened on.
        self.graph: nx.DiGraph | None = None
        self.conflicts: list[Conflict] = []
        self.effects: dict[str, list[TreatmentEffect]] = {}
        #: By variable and measure: how many runs there were at the latest tests of that edge, and their results.
        self.refutations: dict[tuple[str, str], tuple[int, list[Refutation]]] = {}
        self._knowledge = Knowledge.parse(self.space, options.required, options.forbidden, "options of rbst")
        self._experiments = Experiments(self.history, self.untried, self.rng, options.experiments)
        self._chooser = InterventionChooser(self.space, self.rng, self._values, options.alpha)
        self._warned: set[str] = set()

    def propose(self) -> Floats | None:
        return self._experiments.propose() if self._experiments.running else super().propose()

    def heard(self, point: Floats, outcome: Outcome) -> None:
        if self.options.intervention == "adaptive" and outcome.error is None:
            self._chooser.heard(point, bool(self.space.broken(outcome.measures)))

    def learn(self, target: int) -> StructuralModel | None:
        points, margins = self.history.measured(target)
        name, outcome, options = self.space.targets[target].measure, closeness(margins), self.options
        self.graph = graph = discover(self.space, points, outcome, name, options.alpha, options.discovery)
        if options.refute:
            graph.remove_nodes_from(self._refuted(graph, name, points, outcome))
        graph.add_edges_from((self.space.names[c], name) for c in self._experiments.causes(points, outcome))
        if options.required or options.forbidden:
            test = RegressionTest(self.space, points, outcome)
            self.conflicts = self._knowledge.impose(graph, name, test, len(points), options.overrule)
            for text in sorted({conflict.describe() for conflict in self.conflicts} - self._warned):
                self._warned.add(text)
                log.warning("%s %s", text, "They overrule it." if options.overrule else "It stands.")
        if not graph.edges:
            return None
        return StructuralModel(self.space, graph, points, outcome, name, self.next_seed())

    def search(self, model: StructuralModel) -> Floats | None:
        strategy = self.options.intervention
        if strategy == "random":
            return super().search(model)
        used: Strategy = self._chooser.adapt(len(self.history)) if strategy == "adaptive" else strategy
        point = self._worst_under(
            model, *self._chooser.choose(used, model, self.options.samples, self.next_seed())
        )
        if point is not None and strategy == "adaptive":
            self._chooser.proposed(point, used)
        return point

    def _worst_under(self, model: StructuralModel, column: int, codes: Floats) -> Floats | None:
        """The worst hypothetical test of all, or with an estimand, of the value with the largest effect."""
        estimand = self.options.estimand
        if estimand is None or len(codes) == 1:
            return super()._worst_under(model, column, codes)
        contexts = 1 + int(_SHARE_OF_RUNS_AS_CONTEXTS * len(model.outcome))
        nearest = np.argsort(-model.outcome, kind="stable")[:contexts]
        context = model.points[self.rng.choice(nearest)].copy()
        effects = self._effects(model, Query.of(estimand, column, codes, model.points, context))
        self.effects = {self.space.names[column]: effects}
        shuffled = [effects[position] for position in self.rng.permutation(len(effects))]
        for effect in sorted(shuffled, key=lambda effect: -getattr(effect, self.options.rank_by)):
            context[column] = effect.code
            if estimand == "cate":
                point = self._completed(context[model.inputs], list(model.inputs), column)
            else:
                point = super()._worst_under(model, column, np.array([effect.code]))
            if point is not None:
                return point
        return None

    def _effects(self, model: StructuralModel, query: Query) -> list[TreatmentEffect]:
        if self.options.estimation == "analytic":
            return analytic_effects(self.space, model.points, model.outcome, model.inputs, query)
        intervals = self.options.rank_by != "value"
        return simulated_effects(model, query, self.options.samples, self.next_seed(), intervals)

    def _refuted(self, graph: nx.DiGraph, measure: str, points: Floats, outcome: Floats) -> list[str]:
        from ...causal.discovery.refutation import refutations

        causes = {name: self.space.column(name) for name in graph.predecessors(measure)}
        for name, column in causes.items():
            if len(points) >= _GROWTH_BETWEEN_REFUTATIONS * self.refutations.get((name, measure), (0, []))[0]:
                found = refutations(
                    self.space,
                    points,
                    outcome,
                    column,
                    [*causes.values()],
                    self.options.refute,
                    self.next_seed(),
                )
                self.refutations[name, measure] = len(points), found
        return [name for name in causes if any(test.refuted for test in self.refutations[name, measure][1])]
