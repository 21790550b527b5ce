"""RBST as published, with its known flaws, for researchers who need that baseline."""

from typing import Self

import networkx as nx
import numpy as np
import pandas as pd
from dowhy import gcm

from ...causal.discovery.graph import quiet_fci
from ...causal.effects.structural import seeded_dowhy
from ...scenarios.space import Space
from ...scenarios.variables import Floats
from .loop import RbstLoop

_OUTCOME = -1  # nodes are the variables' columns, and this


class PublishedModel:
    """FCI with Fisher's z on the raw numbers, its edges taken as directed, and DoWhy's own mechanisms."""

    def __init__(self, space: Space, graph: nx.DiGraph, data: pd.DataFrame, seed: int) -> None:
        self.inputs = sorted(node for node in graph if node != _OUTCOME)
        self._space = space
        self._model = gcm.StructuralCausalModel(graph)
        with seeded_dowhy(seed):
            gcm.auto.assign_causal_mechanisms(self._model, data)
            gcm.fit(self._model, data)

    @classmethod
    def learn(cls, space: Space, points: Floats, margins: Floats, alpha: float, seed: int) -> Self | None:
        """None while the runs are too few for the test, or show nothing next to the outcome."""
        data = pd.DataFrame(space.evened(points))
        data[_OUTCOME] = margins
        data = data[np.isfinite(margins)]
        data = data.loc[:, data.nunique() > 1]  # a constant column makes Fisher's z singular
        if _OUTCOME not in data or data.shape[1] < 2:
            return None
        try:
            edges = quiet_fci(data.to_numpy(), alpha=float(alpha), node_names=[str(node) for node in data])
        except ValueError:  # singular, or more conditions than runs
            return None
        graph = nx.DiGraph()
        for edge in edges:
            source, target = int(edge.get_node1().get_name()), int(edge.get_node2().get_name())
            closes_cycle = source in graph and target in graph and nx.has_path(graph, target, source)
            if not closes_cycle:
                graph.add_edge(source, target)
        return cls(space, graph, data, seed) if _OUTCOME in graph else None

    def intervene(self, column: int, codes: Floats, samples: int, seed: int) -> tuple[Floats, Floats]:
        space = self._space
        rows = np.tile(space.low, (len(codes), 1))
        rows[:, column] = codes
        with seeded_dowhy(seed):
            drawn = pd.concat(
                gcm.interventional_samples(
                    self._model, {column: lambda _, code=code: code}, num_samples_to_draw=samples
                )
                for code in space.evened(rows)[:, column]
            )
        # An input that the graph gives a cause is drawn with noise, and may leave the space.
        rows = np.tile(space.low, (len(drawn), 1))
        rows[:, self.inputs] = drawn[self.inputs].to_numpy(dtype=float)
        inputs = space.unevened(rows)[:, self.inputs]
        inputs = np.where(self._space.discrete[self.inputs], inputs.round(), inputs)
        inputs = inputs.clip(self._space.low[self.inputs], self._space.high[self.inputs])
        return inputs, -drawn[_OUTCOME].to_numpy(dtype=float)


class RbstPaper(RbstLoop[PublishedModel]):
    def learn(self, target: int) -> PublishedModel | None:
        points, margins = self.history.measured(target)
        return PublishedModel.learn(self.space, points, margins, self.options.alpha, self.next_seed())
