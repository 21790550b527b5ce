"""What the tests say of each variable, joined with what an experiment measures."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Protocol

from ...scenarios.space import Space
from ...scenarios.variables import Floats
from .causes import NOT_KNOWN, Cause, ranked
from .dataset import MOST_VARIABLES, Dataset
from .experiment import Experiment, Measurement, Targets

_SWEEPS_TO_JUDGE_BY = 8
_SUGGESTIVE_LEVEL = 0.04


class FurtherRuns(Protocol):
    """Runs beyond the tests, on the backend that ran those."""

    frozen: Sequence[str]  # the variables that it cannot change

    def __len__(self) -> int:
        """How many have been used."""

    def run(self, points: Floats, seed: int) -> Floats:
        """Their margins. Raises `RunsSpentError` once no more may be made."""

    def even_sample(self) -> tuple[Floats, Floats]:
        """The points and margins of runs that a pool gave, in which no variable can be changed by itself."""


class Settling:
    """Runs an experiment for as long as any of the `causes` is unsettled, and runs are left."""

    def __init__(
        self, space: Space, data: Dataset, causes: Sequence[Cause], further: FurtherRuns, seed: int
    ) -> None:
        self._space, self._scenarios = space, float(data.weights.sum())
        self._tied_and_varied = space.tied & (data.points != data.points[0]).any(axis=0)
        self._experiment = Experiment(space, data, further.run, seed)
        known = {space.column(cause.variable): cause for cause in causes}
        every = range(len(space.names)) if len(space.names) <= MOST_VARIABLES or not known else sorted(known)
        free = [c for c in every if space.variables[c].size > 1 and space.names[c] not in further.frozen]
        # Few runs should go to the likeliest causes first.
        self._columns = [c for c in known if c in free] + [c for c in free if c not in known]

        def is_open(column: int) -> bool:
            measured = self._experiment.measurement(column, tuple(range(len(space.targets))))
            cause = self._joined(known.get(column, Cause(space.names[column])), measured)
            return cause.unsettled or (cause.finding == "cause" and measured.sweeps < _SWEEPS_TO_JUDGE_BY)

        is_unsettled = any(column not in known or known[column].unsettled for column in self._columns)
        if is_unsettled or not any(cause.is_shown for cause in causes):
            self._experiment.carry_out(self._columns, is_open)

    def causes(self, before: Sequence[Cause], targets: Targets) -> list[Cause]:
        """Those that were found `before` for these targets, and any variable that only the experiment varied."""
        return ranked(self._each(before, targets))

    def _each(self, before: Sequence[Cause], targets: Targets) -> Iterator[Cause]:
        known = {self._space.column(cause.variable): cause for cause in before}
        for column in dict.fromkeys([*known, *self._columns]):
            variable, measured = self._space.variables[column], self._experiment.measurement(column, targets)
            if column in known or measured.sweeps or measured.is_proven or self._tied_and_varied[column]:
                cause = self._joined(known.get(column, Cause(variable.name)), measured)
                direction = self._experiment.direction(column, targets) if cause.is_shown else None
                yield cause.directed(variable, direction)

    def _joined(self, cause: Cause, measured: Measurement) -> Cause:
        """The experiment assumes less, so the tests narrow its interval only where it does not speak against them."""
        if cause.matters and not measured.is_proven and self._space.tied[self._space.column(cause.variable)]:
            return cause  # constraints may have kept every sweep from the values that matter
        sweeps, (low, high) = measured.sweeps, measured.interval
        is_judged = sweeps >= _SWEEPS_TO_JUDGE_BY
        is_idle = is_judged and not measured.moves_a_measure
        was_missed = bool(sweeps) and measured.is_proven and cause.finding != "cause"
        if measured.upheld <= cause.high * sweeps and not was_missed:
            high = min(high, cause.high)
        if not measured.is_proven:
            is_outdated = is_judged and cause.finding in ("entangled", "possible")
            if is_idle or is_outdated or high < cause.low:
                plain = Cause(cause.variable, p_value=cause.p_value, margin_p_value=cause.margin_p_value)
                cause = cause if cause.finding == "bystander" else plain
            if measured.p_value <= _SUGGESTIVE_LEVEL and not cause.matters:
                cause = replace(cause, finding="possible", goes_with=())
            return replace(cause, high=high).sized(cause.effect)

        if measured.turned >= cause.low * sweeps:
            low = max(low, cause.low)
        low = max(low, 0.5 / self._scenarios)  # the proof holds for one test at least, more often than not
        estimate = (measured.turned + measured.upheld + 1) / (2 * sweeps + 2)
        has_size = cause.finding == "cause" and cause.has_size
        if has_size and cause.high - cause.low < measured.interval[1] - measured.interval[0]:
            estimate = cause.effect
        if is_judged and self._space.variables[self._space.column(cause.variable)].size == math.inf:
            # Where in a range a model put the worst is a guess, beside what the sweeps show.
            cause = replace(cause, worst=NOT_KNOWN, safest=NOT_KNOWN)
        p_value = min(cause.p_value, measured.p_value)
        return replace(
            cause, finding="cause", low=min(low, high), high=high, p_value=p_value, goes_with=()
        ).sized(estimate)
