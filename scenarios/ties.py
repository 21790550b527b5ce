"""Variables that constraints tie together. Each such group is drawn, counted and listed by itself."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from . import limits
from .box import Box
from .constraints import Constraint
from .errors import InputError
from .variables import Flags, Floats, Variable

#: Some columns, and the rows of codes that they can have.
_Factor = tuple[list[int], Floats]

_CELLS_AT_ONCE = 2**20
_MOST_CELLS_LISTED = 2**23
_MOST_ROWS_PRUNED = (
    5_000_000  # of a box that is too large to go through, but whose constraints may soon cut it down
)
_ANCHORS, _FEWEST_ANCHORS, _HALVINGS = 1024, 10, 8
_NEW_VALUES_WEIGHT = 25.0


class _TooManyError(Exception):
    pass


class Tie:
    """Its points have only its own variables, which stand in the space's `columns`."""

    def __init__(
        self, variables: Sequence[Variable], columns: list[int], rules: Sequence[Constraint]
    ) -> None:
        self.columns: NDArray[np.intp] = np.array(columns, dtype=np.intp)
        self._box = Box(variables[column] for column in columns)
        self._rules = [rule.on(self._box.variables) for rule in rules]
        # A list of rows may allow next to nothing of its box, so points are built from those rows, not held to them.
        self._tables: list[_Factor] = []
        self._others: list[Constraint] = []
        for rule in self._rules:
            table = None if any(variable.when for variable in rule.variables.values()) else rule.table()
            if table and not any(set(table[0]) & set(taken) for taken, _ in self._tables):
                self._tables.append(table)
            else:
                self._others.append(rule)

    @property
    def is_a_plain_list(self) -> bool:
        return bool(self._tables) and not any(variable.when for variable in self._box.variables)

    def allows(self, points: Floats) -> Flags:
        return _meet(self._rules, points)

    def breach(self, point: Floats) -> str | None:
        for rule in self._rules:
            if not rule.holds(point[np.newaxis])[0]:
                values = ", ".join(f"{v.name} = {v.value(point[c])}" for c, v in rule.variables.items())
                return f"{values} breaks the constraint {_short(rule.text)}"
        return None

    def refuse_if_empty(self, place: str) -> None:
        if len(self.anchors) >= (_FEWEST_ANCHORS if self.listed is None else 1):
            return
        texts = " and ".join(dict.fromkeys(_short(rule.text) for rule in self._rules))
        if self.listed is not None:
            raise InputError(
                f"{place}: no scenario meets the constraints {texts:.400}. Loosen or remove one."
            )
        raise InputError(
            f"{place}: {f'only {len(self.anchors)}' if len(self.anchors) else 'none'} of "
            f"{limits.CONSTRAINT_DRAWS:,} random scenarios meet the constraints {texts:.400}. Loosen them, or narrow "
            "the ranges. A continuous variable is never exactly equal to anything: give it a step."
        )

    # Drawing

    def sample(self, rng: np.random.Generator, count: int) -> Floats:
        """As if each variable were drawn evenly, again and again until the constraints hold."""
        self.refuse_if_empty("The space")
        if self.listed is not None:
            return self.listed[np.searchsorted(self._weights, rng.random(count) * self._weights[-1], "right")]
        return self._drawn(rng, count, math.inf)

    @cached_property
    def _weights(self) -> Floats:
        """Cumulative. A listed row stands for every value of its inactive variables."""
        assert self.listed is not None
        weights = np.ones(len(self.listed))
        for column, variable in enumerate(self._box.variables):
            weights /= np.where(
                self._box.active(self.listed, column), variable.size if variable.when else 1, 1
            )
        return weights.cumsum()

    def _drawn(self, rng: np.random.Generator, count: int, most_draws: float) -> Floats:
        width = len(self.columns)
        found, hits, draws = [np.empty((0, width))], 0, 0
        while hits < count and draws < most_draws:
            size = min(2 * (count - hits) * (draws + 1) // (hits + 1) + 64, _CELLS_AT_ONCE // width)
            points = self._box.from_unit(rng.random((size, width)), repaired=False)
            for columns, rows in self._tables:
                points[:, columns] = rows[rng.integers(len(rows), size=size)]
            points = self._box.repair(points)
            found.append(points[_meet(self._others, points)])
            hits, draws = hits + len(found[-1]), draws + size
        return np.concatenate(found)[:count]

    # Moving a point to where it is allowed

    @cached_property
    def anchors(self) -> Floats:
        """Allowed points from all over."""
        rng = np.random.default_rng(0)
        if self.listed is None:
            return self._drawn(rng, _ANCHORS, limits.CONSTRAINT_DRAWS)
        return self.listed[rng.choice(len(self.listed), min(len(self.listed), _ANCHORS), replace=False)]

    def allowed_near(self, points: Floats, is_new: Flags) -> Floats:
        """From the nearest anchor, as far towards each point as is allowed."""
        broken, box = np.flatnonzero(~self.allows(points)), self._box
        if not len(broken):
            return points
        self.refuse_if_empty("The space")
        parts = np.array_split(broken, math.ceil(len(broken) * len(self.anchors) / _CELLS_AT_ONCE))
        near = np.concatenate([self._nearest_anchors(points[rows], is_new[rows]) for rows in parts])
        wanted = points[broken]
        for keeps in (is_new[broken], *np.eye(len(self.columns), dtype=bool)):
            tried = box.repair(np.where(keeps, wanted, near))
            near = np.where(self.allows(tried)[:, np.newaxis], tried, near)
        for _ in range(_HALVINGS if box.ordered.any() else 0):
            middle = box.clamp(np.where(box.ordered, (near + wanted) / 2, near))
            allowed = self.allows(middle)[:, np.newaxis]
            near, wanted = np.where(allowed, middle, near), np.where(allowed, wanted, middle)
        points = points.copy()
        points[broken] = near
        return points

    def _nearest_anchors(self, points: Floats, is_new: Flags) -> Floats:
        squares = np.zeros((len(points), len(self.anchors)))
        units = (self._box.to_unit(rows).T for rows in (points, self.anchors))
        for own, theirs, ordered, new in zip(*units, self._box.ordered, is_new.T, strict=True):
            gaps = own[:, np.newaxis] - theirs
            squares += (gaps**2 if ordered else gaps != 0) * np.where(new, _NEW_VALUES_WEIGHT, 1)[
                :, np.newaxis
            ]
        return self.anchors[squares.argmin(axis=1)]

    # Counting

    @cached_property
    def size(self) -> float:
        """Infinite with a continuous variable, or with too many combinations to go through."""
        if self.listed is not None:
            return len(self.listed)
        with suppress(_TooManyError):
            return sum(map(len, self._listing()))
        return math.inf

    def enumerate(self) -> Floats:
        return np.concatenate([*self._listing()]) if self.listed is None else self.listed

    @cached_property
    def listed(self) -> Floats | None:
        """Every allowed point, where they are few enough to keep."""
        found, cells = [np.empty((0, len(self.columns)))], 0
        with suppress(_TooManyError):
            for rows in self._listing():
                found.append(rows)
                if (cells := cells + rows.size) > _MOST_CELLS_LISTED:
                    return None
            return np.concatenate(found)
        return None

    def _listing(self) -> Iterator[Floats]:
        """In parts. Variables get their values one by one, and each constraint is held as soon as it can be."""
        if not all(len(rows) for _, rows in self._tables):
            return
        box, in_tables = self._box, {column for columns, _ in self._tables for column in columns}
        loose = [column for column in box.dependency_order if column not in in_tables]
        if any(box.variables[column].size > limits.COMBINATIONS // 10 for column in loose):
            raise _TooManyError
        factors: list[_Factor] = [([], np.empty((1, 0))), *self._tables]
        factors += [([c], box.low[c] + np.arange(box.variables[c].size)[:, np.newaxis]) for c in loose]
        step_of = {column: step for step, (columns, _) in enumerate(factors) for column in columns}
        due: list[list[Constraint]] = [[] for _ in factors]
        for rule in self._others:
            due[max(map(step_of.__getitem__, rule.variables), default=0)].append(rule)
        left = (
            math.inf
            if math.prod(len(rows) for _, rows in factors) <= limits.COMBINATIONS
            else _MOST_ROWS_PRUNED
        )
        waiting = [(0, box.low[np.newaxis])]
        while waiting:
            step, points = waiting.pop()
            if step == len(factors):
                yield points
                continue
            columns, rows = factors[step]
            if (fitting := max(_CELLS_AT_ONCE // max(len(rows) * points.shape[1], 1), 1)) < len(points):
                waiting.append((step, points[fitting:]))
                points = points[:fitting]
            active = box.active(points, columns[0]) if columns else np.ones(1, dtype=bool)
            grown = np.repeat(points[active], len(rows), axis=0)
            grown[:, columns] = np.tile(rows, (int(active.sum()), 1))
            grown = grown if active.all() else np.concatenate([grown, points[~active]])
            if (left := left - len(grown)) < 0:
                raise _TooManyError
            if len(grown := grown[_meet(due[step], grown)]):
                waiting.append((step + 1, grown))


@lru_cache(maxsize=4)  # a plan's space is loaded many times
def ties_of(variables: tuple[Variable, ...], constraints: tuple[Constraint, ...]) -> tuple[Tie, ...]:
    """A variable belongs to the tie of those that it is conditional on, and the other way round."""
    rules = [part for constraint in constraints for part in constraint.on(variables).parts()]
    column_of = {variable.name: column for column, variable in enumerate(variables)}
    links = [
        [c, *(column_of[condition.variable] for condition in v.when)]
        for c, v in enumerate(variables)
        if v.when
    ]
    groups = np.arange(len(variables))
    for columns in [*links, *([*rule.variables] for rule in rules if rule.variables)]:
        groups[np.isin(groups, groups[columns])] = groups[columns].min()
    members: dict[int, list[Constraint]] = {}
    for rule in rules:
        members.setdefault(int(groups[next(iter(rule.variables), 0)]), []).append(rule)
    return tuple(Tie(variables, np.flatnonzero(groups == g).tolist(), own) for g, own in members.items())


def _meet(rules: Sequence[Constraint], points: Floats) -> Flags:
    allowed = np.ones(len(points), dtype=bool)
    for rule in rules:
        allowed &= rule.holds(points)
    return allowed


def _short(text: str) -> str:
    return text if len(text) <= 300 else f"{text[:300]}…"
