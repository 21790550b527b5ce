"""Where in the space failures lie: in a region where the old version failed too, or in one that has changed."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor

from ....causal.modes import extent_of, find_modes
from ....causal.screening import screen, screened_variables
from ....scenarios.geometry import features
from ....scenarios.space import Space
from ....scenarios.variables import Floats
from .evidence import Case

_TREES = 30
_MOST_PASSES_USED = 2500
_PATHS, _STEPS = 8, 10
_NEIGHBOURS = 3
# Between a failure and an old one, failing must stay at least so likely, as a share of how reliably it fails itself.
_DEEPEST_DIP = 0.25
# A rare failure is a fluke from the rim of an old region only if that is among its nearer old runs.
_RIM_SHARE, _FEWEST_ON_THE_RIM = 0.25, 10


class OldRegions:
    """Tells whether the old version broke one requirement in the region of a new failure.

    It did if one of its own failures can be reached in a straight line without crossing ground where the new version
    passes. A forest on the new version's runs maps that ground.
    """

    def __init__(
        self, space: Space, column: int, cases: Sequence[Case], changed: Collection[Case], has_shrunk: bool
    ) -> None:
        """`changed` are the cases that were seen to break it newly. `has_shrunk`: the old suite's margins have."""
        self._space, self._column = space, column
        failing = [case for case in cases if case.new.share(column) > 0]
        # A run that failed in another way may have ended before this one could show.
        passing = [case for case in cases if case.new.share(column) == 0 and not case.breaks]
        passing = passing[:: math.ceil(len(passing) / _MOST_PASSES_USED) or 1]
        old = [case for case in cases if case.old.share(column, case.stored) > 0 and case not in changed]
        self.is_empty = not (old and failing)
        if self.is_empty:
            return
        inputs = features(space, np.array([case.point for case in (*failing, *passing)]))
        shares = np.array([case.new.share(column) for case in (*failing, *passing)])
        self._inputs = screen(inputs, shares > 0, 0)
        forest = ExtraTreesRegressor(_TREES, min_samples_leaf=2, random_state=0)
        forest.fit(inputs[:, self._inputs], shares)
        self._trees = [tree.tree_ for tree in forest.estimators_]
        self._weights = forest.feature_importances_ + 1e-6
        self._old, self._changed = self._places(old), self._places(list(changed))
        stored = [case for case in cases if case.stored]
        self._stored = self._places(stored)
        losses = [0.0 if c.flips else c.old.rows[0][column] - c.new.rows[0][column] for c in stored]
        self._losses = np.nan_to_num(losses) * has_shrunk

    def holds(self, case: Case) -> bool:
        if self.is_empty:
            return False
        (place,) = self._places([case])
        to_old, to_changed, to_stored = (
            (others - place) ** 2 @ self._weights for others in (self._old, self._changed, self._stored)
        )
        if to_changed.min(initial=math.inf) < to_old.min():  # where an old region has grown
            return False
        loss = np.median(self._losses[np.argsort(to_stored)[:_NEIGHBOURS]])
        if -loss < case.new.rows[0][self._column]:  # with what its neighbours lost, it would pass
            return False
        ends = self._old[np.argsort(to_old)[:_PATHS]]
        steps = np.linspace(0, 1, _STEPS + 2)[1:-1, np.newaxis, np.newaxis]
        paths = (place + steps * (ends - place)).reshape(-1, len(place)).astype(np.float32, order="C")
        chances = np.mean([tree.predict(paths).ravel() for tree in self._trees], axis=0)
        dip = chances.reshape(_STEPS, -1).min(axis=0).max()
        if dip >= _DEEPEST_DIP or dip < _DEEPEST_DIP * self._reliability(case):
            return bool(dip >= _DEEPEST_DIP)
        nearer = (to_stored < to_old.min()).sum()
        return bool(nearer <= max(_RIM_SHARE * len(self._stored), _FEWEST_ON_THE_RIM))

    def _reliability(self, case: Case) -> float:
        """A low estimate of how often it fails. Its first run was picked for failing, so only the repeats count."""
        repeats = case.new.margins(self._column)[1:] <= 0
        if len(repeats) < 4:
            return 1.0
        return float(repeats.mean() - 1.5 * repeats.std() / math.sqrt(len(repeats)))

    def _places(self, cases: Sequence[Case]) -> Floats:
        points = np.array([case.point for case in cases]).reshape(-1, len(self._space.names))
        return features(self._space, points)[:, self._inputs]


def changed_regions(
    space: Space, cases: Sequence[Case], changes: Mapping[Case, Mapping[str, Any]]
) -> list[dict[str, Any]]:
    """Rules for where the `changes` lie, among all the `cases` that have a verdict."""
    regions = []
    for direction, key in (("newly_failing", "breaks_now"), ("newly_passing", "broke_before")):
        # A scenario that failed before cannot fail newly, so it says nothing about where new failures lie.
        others = [c for c in cases if c not in changes and not (direction == "newly_failing" and c.breaks)]
        for name in space.target:
            own = [case for case, row in changes.items() if row["change"] == direction and name in row[key]]
            seen = np.array([changes[case]["evidence"] == "observed" for case in own])
            # Where two old failures overlap, the one that is gone is the one that was seen to go.
            if not own or (direction == "newly_passing" and not seen.any()):
                continue
            points = np.array([case.point for case in (*own, *others)])
            marked = np.arange(len(points)) < len(own)
            modes = find_modes(space, points, marked, screened_variables(space, points, marked))
            regions += [
                {"change": direction, "requirement": name, **mode.to_json(space)}
                | {"observed": int((mode.covers(points[marked]) & seen).sum())}
                for mode in modes or [extent_of(space, points[marked], points)]
            ]
    return regions
