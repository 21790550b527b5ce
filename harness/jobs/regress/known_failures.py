"""Telling a new failure from an old one that the oracle missed.

A search for disagreement with an oracle finds the oracle's mistakes first. The old suite can expose
them: if a failure lies in one region with tests that failed on both versions, it is not new.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier

from ....scenarios.geometry import features
from ....scenarios.space import Space
from ....scenarios.variables import Flags, Floats
from .cases import Case

_TREES = 40
_MOST_PASSES_USED = 2500
_SHARE_OF_TREES = 0.25
_FEWEST_BETWEEN_LOOKS = 8


class _Regions:
    """The new version's failures of one requirement, as a forest. Failures that share leaves are neighbours."""

    def __init__(self, space: Space, failing: Floats, passing: Floats, old: Flags, new: Flags) -> None:
        self._space = space
        passing = np.random.default_rng(0).permutation(passing)[:_MOST_PASSES_USED]
        fails = np.arange(len(failing) + len(passing)) < len(failing)
        forest = ExtraTreesClassifier(_TREES, max_features=0.5, min_samples_leaf=4, random_state=0)
        forest.fit(features(space, np.vstack([failing, passing])), fails)
        self._trees = [tree.tree_ for tree in forest.estimators_]
        leaves = self._leaves(failing)
        self._old, self._new = self._reach(leaves, old), self._reach(leaves, new)

    def is_old(self, points: Floats) -> Flags:
        """A region that has grown holds observed new failures too, and there the oracle has to decide."""
        leaves = self._leaves(points)
        old, new = (
            np.take_along_axis(reach, leaves, axis=1).mean(axis=0) for reach in (self._old, self._new)
        )
        return (old >= _SHARE_OF_TREES) & (new < _SHARE_OF_TREES)

    def _leaves(self, points: Floats) -> np.ndarray:
        inputs = features(self._space, points).astype(np.float32)
        return np.array([tree.apply(inputs) for tree in self._trees])

    def _reach(self, leaves: np.ndarray, sources: Flags) -> Floats:
        """Per tree, the leaves that a chain of neighbours joins to the sources."""
        reach = np.zeros((_TREES, max(tree.node_count for tree in self._trees)))
        joined, newly = sources, sources
        while newly.any():
            np.put_along_axis(reach, leaves[:, newly], 1.0, axis=1)
            newly = (np.take_along_axis(reach, leaves, axis=1).mean(axis=0) >= _SHARE_OF_TREES) & ~joined
            joined = joined | newly
        return reach


class KnownFailures:
    def __init__(self, space: Space) -> None:
        self._space = space
        self._regions: dict[str, _Regions] = {}
        self._before: Counter[str] = Counter()  # seemingly new failures up to the last look
        self._since: Counter[str] = Counter()

    def holds(self, case: Case) -> bool:
        """Whether a seemingly new failure is an old one, as far as is known so far."""
        point, broken = case.point[np.newaxis], case.runs[0]
        known = all(name in self._regions and self._regions[name].is_old(point)[0] for name in broken)
        self._since.update(broken)
        return known

    def due(self, at_the_end: bool = False) -> list[str]:
        """The requirements whose seemingly new failures have grown by half since the last look."""
        return [
            name
            for name in self._space.target
            if self._since[name] >= (1 if at_the_end else max(_FEWEST_BETWEEN_LOOKS, self._before[name] // 2))
        ]

    def reconsider(self, requirement: str, cases: Sequence[Case]) -> list[Case]:
        """Mark the old failures among the seemingly new ones, and return the rest."""
        failing = [case for case in cases if requirement in case.runs[0]]
        passing = [case.point for case in cases if requirement not in case.runs[0]]
        old = np.array([case.observed and bool(case.before) for case in failing])
        if old.any() and passing:
            points = np.array([case.point for case in failing])
            new = np.array([case.observed and case.confirmed and not case.before for case in failing])
            self._regions[requirement] = regions = _Regions(self._space, points, np.array(passing), old, new)
            for case, is_old in zip(failing, regions.is_old(points), strict=True):
                if is_old and not case.observed and case.runs[0] == {requirement}:
                    case.known_failure = True
        fresh = [case for case in failing if case.change == "newly_failing" and not case.flaky]
        self._before[requirement] += self._since.pop(requirement, 0)
        return fresh
