"""What a model expects of changes to one failing test. Nothing here is verified."""

from collections.abc import Iterable, Sequence

import numpy as np

from ...scenarios.geometry import distances
from ...scenarios.history import History
from ...scenarios.outcome import Outcome
from ...scenarios.space import Space
from ...scenarios.variables import Flags, Floats, code_at
from ..effects.dataset import MARGIN, VERDICT, different_rows, gather, rounded, shortlisted
from ..effects.estimates import EffectModel
from ..effects.forest import HeldOutForest, Inputs

_VALUES_PER_RANGE = 7
_MOST_UNORDERED_VALUES = 24
_MOST_CHANGES = 3
_BEAM = 40
_FEWEST_TO_SELECT_BY, _FEWEST_OF_A_VERDICT = 40, 5
_FEWEST_TO_LEARN_FROM = 4
_ROUNDS = 6
_MARGIN_WEIGHT = 0.3
_DISTANCE_WEIGHT = 0.02
_STURDY_SHARE, _FEWEST_MARGINS = 0.1, 5


def _sturdy(margins: Floats) -> float:
    """A share of the usual margin. Each value counts once, since one such as 1000 may only mean "nobody there"."""
    sizes = np.unique(np.abs(margins[np.isfinite(margins)]))
    return _STURDY_SHARE * float(np.median(sizes)) if len(sizes) >= _FEWEST_MARGINS else 0.0


class Counterfactuals:
    """`points` and `margins` are the earlier runs. The `frozen` variables cannot be changed."""

    def __init__(
        self,
        space: Space,
        points: Floats,
        margins: Floats,
        original: Floats,
        frozen: Sequence[int],
        seed: int,
    ) -> None:
        self.space, self.original, self._seed = space, original, seed
        self.free = [c for c, variable in enumerate(space.variables) if variable.size > 1 and c not in frozen]
        data = gather(points, margins, seed)
        #: The variables that the model goes by.
        self.columns = shortlisted(space, data, seed)[0]
        self._proposable = [column for column in self.free if column in self.columns]
        fewer = min(data.failing.sum(), (~data.failing).sum())
        if len(data.points) >= _FEWEST_TO_SELECT_BY and fewer >= _FEWEST_OF_A_VERDICT:
            model = EffectModel(space, data, self.columns, seed)
            # What never varied is not known to be idle.
            self.columns = [c for c in self.columns if c in model.predictors or c not in model.varied]
        self.passing = data.points[~data.failing]
        #: For each targeted requirement, the margin below which a pass is a narrow one.
        self.sturdy = {r.name: _sturdy(own) for r, own in zip(space.targets, margins.T, strict=True)}
        self._points, self._margins = points, margins
        self.learn(())

    def learn(self, outcomes: Iterable[Outcome]) -> None:
        """Fit again, to the earlier runs and these."""
        news = History(self.space, outcomes)
        points, margins = np.vstack([self._points, news.points]), np.vstack([self._margins, news.margins])
        data, self._forest = gather(points, margins, self._seed), None
        if len(data.points) >= _FEWEST_TO_LEARN_FROM:
            inputs = Inputs(self.space, data.points, data.weights)
            self._forest = HeldOutForest(inputs, self.columns, data.outcomes, _ROUNDS, 1, self._seed)

    def chance_to_pass(self, points: Floats) -> Floats:
        return 1 - self._predicted(points)[:, VERDICT]

    def promise(self, points: Floats) -> Floats:
        """A score for trying each point: its chance to pass, with ties broken by the margin and then the distance."""
        predicted = self._predicted(points)
        nearness = np.clip(predicted[:, MARGIN], 0, 1)
        step = distances(self.space, self.original[np.newaxis], points)[0]
        return 1 - predicted[:, VERDICT] + _MARGIN_WEIGHT * (1 - nearness) + _DISTANCE_WEIGHT * step

    def changed(self, points: Floats, base: Floats | None = None) -> Flags:
        """Where each point differs. A variable that a change makes inactive follows by itself, and does not count."""
        return np.asarray((points != (self.original if base is None else base)) & self._active(points))

    def size(self, point: Floats) -> tuple[int, float]:
        """How many variables it changes, and how far."""
        step = distances(self.space, self.original[np.newaxis], point[np.newaxis])
        return int(self.changed(point[np.newaxis]).sum()), float(step[0, 0])

    def proposals(self) -> Floats:
        """Every change of one variable, and those of two and three that build on the most promising."""
        found, beam = [], self.original[np.newaxis]
        for size in range(1, _MOST_CHANGES + 1):
            grown = self._one_more(beam)
            found.append(self._allowed_instead(grown) if size == 1 else grown[:0])
            grown = grown[self.space.allows(grown)]
            grown = grown[self.changed(grown).sum(axis=1) == size]
            if not len(grown):
                break
            best_first = grown[np.argsort(-self.promise(grown), kind="stable")]
            # One for each set of variables, so that near copies do not fill the beam.
            _, first = np.unique(self.changed(best_first), axis=0, return_index=True)
            beam = best_first[np.sort(first)[:_BEAM]]
            found.append(grown if size == 1 else beam)
            if size == 1:  # a variable that a change makes active has to be tried with that change
                activates = self._active(grown) > self._active(self.original[np.newaxis])
                beam = np.vstack([beam, grown[activates.any(axis=1)]])
        return np.vstack(found)

    def _allowed_instead(self, points: Floats) -> Floats:
        """For each that breaks a constraint, the change that goes as far as it may, or takes other variables along."""
        broken = points[~self.space.allows(points)]
        if not len(broken):
            return broken
        original = np.broadcast_to(self.original, broken.shape)
        near = np.vstack([self.space.allowed_near(broken, parents) for parents in (original, None)])
        for column in np.flatnonzero(self.space.tied):  # back to the test's own value, or else to a short one
            variable, own = self.space.variables[column], self.original[column]
            for codes in ([rounded(variable, code, 2) for code in near[:, column]], own):
                tried = near.copy()
                tried[:, column] = np.where(near[:, column] == own, own, codes)
                tried = self.space.repair(tried)
                near = np.where(self.space.allows(tried)[:, np.newaxis], tried, near)
        changed = self.changed(near)
        return different_rows(near[changed.any(axis=1) & ~np.delete(changed, self.free, axis=1).any(axis=1)])[
            0
        ]

    def _active(self, points: Floats) -> Flags:
        return np.column_stack([self.space.active(points, column) for column in range(points.shape[1])])

    def _one_more(self, points: Floats) -> Floats:
        steps = np.array(
            [(column, code) for column in self._proposable for code in self._values(column)]
        ).reshape(-1, 2)
        if not len(steps):
            return points
        grown = np.repeat(points, len(steps), axis=0)
        grown[np.arange(len(grown)), np.tile(steps[:, 0].astype(int), len(points))] = np.tile(
            steps[:, 1], len(points)
        )
        return different_rows(self.space.repair(grown))[0]

    def _values(self, column: int) -> list[float]:
        variable = self.space.variables[column]
        count = min(variable.size, _VALUES_PER_RANGE if variable.ordered else _MOST_UNORDERED_VALUES)
        inner = code_at(variable, np.linspace(0, 1, int(count))[1:-1])
        return [variable.low, *(rounded(variable, code, 2) for code in inner.tolist()), variable.high]

    def _predicted(self, points: Floats) -> Floats:
        return np.ones((len(points), 2)) if self._forest is None else self._forest.predict(points)
