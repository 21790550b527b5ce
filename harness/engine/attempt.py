"""From a backend's answer to a test's status: no trust in what comes back, and bounded retries."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

from ...scenarios import limits
from ...scenarios.io.spelling import RESERVED_COLUMNS, column_key
from ...scenarios.outcome import Status, judge
from ...scenarios.plugin import Run
from ...scenarios.space import Space
from ..store.log import Ask, Try

# Thirty years. Sums of anything shorter stay exact enough to hold against a budget.
_LONGEST_RUN_S = 1e9
_LONGEST_SIGNATURE = 200
_MOST_UNUSED = 20


class WorkerLostError(Exception):
    """The process that ran a test is gone. The message says how."""


class Attempt(NamedTuple):
    """A test's last try, with the time of all its tries."""

    ask: Ask
    run: Run
    status: Status
    tries: int
    wall_s: float


class Attempts(NamedTuple):
    """How a session's tests are tried."""

    space: Space
    retries: int
    #: Is given each try that gave no verdict, before the next one begins.
    note: Callable[[Try], None]
    is_abandoned: Callable[[], bool]
    #: The tries of a session that was stopped, by position.
    earlier: Mapping[int, Sequence[Try]]

    def make(self, asks: Sequence[Ask], run: Callable[[Sequence[Ask]], list[Run]]) -> list[Attempt]:
        """All in one call of `run`. A test that the rig spoilt is then tried again on its own."""
        fresh = [ask for ask in asks if ask.position not in self.earlier]
        firsts = iter(_timed(run, fresh) if fresh else ())
        return [
            self._see_through(ask, None if ask.position in self.earlier else next(firsts), run)
            for ask in asks
        ]

    def _see_through(
        self, ask: Ask, last: "_Result | None", run: Callable[[Sequence[Ask]], list[Run]]
    ) -> Attempt:
        """A lost worker costs no retry, but a test that has cost two workers gets no third."""
        spoilt = list(self.earlier.get(ask.position, ()))
        if last is None and sum(earlier.lost for earlier in spoilt) > 1:
            last = _Result(Run(error=spoilt.pop().error), 0.0, lost=True)
        while True:
            result, wall_s, lost = last or _timed(run, [ask])[0]
            status = judge(bool(self.space.broken(result.measures)), result.error is not None, result.invalid)
            losses = sum(earlier.lost for earlier in spoilt) if spoilt else 0
            if lost and losses:
                result = Run(error=f"{result.error}, for the second time")
            if (
                status != "error"
                or (losses if lost else len(spoilt) - losses >= self.retries)
                or self.is_abandoned()
            ):
                break
            spoilt.append(
                Try(ask.position, str(result.error), dict(result.measures), result.duration_s, wall_s, lost)
            )
            self.note(spoilt[-1])
            last = None
        if spoilt and result.duration_s is not None:
            result = replace(result, duration_s=result.duration_s + sum(t.duration_s or 0.0 for t in spoilt))
        return Attempt(ask, result, status, len(spoilt) + 1, wall_s + sum(t.wall_s for t in spoilt))


class _Result(NamedTuple):
    run: Run
    wall_s: float
    lost: bool


def _timed(run: Callable[[Sequence[Ask]], list[Run]], asks: Sequence[Ask]) -> list[_Result]:
    started = time.perf_counter()
    try:
        runs, lost = run(asks), False
    except WorkerLostError as loss:
        runs, lost = [Run(error=f"its worker {loss}")] * len(asks), True
    wall_s = (time.perf_counter() - started) / len(asks)
    return [_Result(each, wall_s, lost) for each in runs]


def checked(run: Run, space: Space) -> Run:
    """The run with plain floats. Whatever is wrong with it is in `error`, and takes no sound measure away."""
    if not isinstance(run, Run):
        return Run(error=f"the backend returned {type(run).__name__}, not a Run")
    measures, error = _measures_in(run.measures, space)
    duration_s = None if run.duration_s is None else _number(run.duration_s)
    if duration_s is not None and not 0 <= duration_s <= _LONGEST_RUN_S:
        duration_s, error = (
            None,
            f"returned duration_s = {run.duration_s!r:.80}, which is not a length of time",
        )
    if run.error is not None or run.invalid:
        error = str(run.error or ("cannot be set up" if run.invalid else "failed without a message"))
    if error is not None:
        error = _storable(error, limits.ERROR_CHARACTERS)
    signature = _storable(str(run.signature), _LONGEST_SIGNATURE) if run.signature else None
    unused = tuple(_storable(str(note), limits.ERROR_CHARACTERS) for note in run.unused)
    if isinstance(run.measures, Mapping) and len(measures) < len(run.measures):
        dropped = islice((name for name in run.measures if name not in measures), _MOST_UNUSED)
        unused += tuple(_why_dropped(name, run.measures[name]) for name in dropped)
    return Run(measures, duration_s, error, run.trace, run.files, bool(run.invalid), signature, unused)


def _why_dropped(name: object, value: object) -> str:
    cause = "has no value" if math.isnan(_number(value)) else "is the name of a variable or of another column"
    return _storable(f"{name!s:.80}: {cause}, so it is not stored as a measure.", limits.ERROR_CHARACTERS)


def _storable(text: str, most: int) -> str:
    return text[:most].encode(errors="replace").decode()


def _measures_in(given: Mapping[str, float], space: Space) -> tuple[dict[str, float], str | None]:
    """The measures that have a value, and what keeps them from showing a pass."""
    if not isinstance(given, Mapping):
        return {}, f"returned {type(given).__name__}, not a dict of measures"
    too_many = len(given) > limits.MEASURES
    names = [name for name in space.measures if name in given] if too_many else given
    measures = {
        name: number
        for name in _own_columns(tuple(names), space.names, space.measures)
        if not math.isnan(number := _number(given[name]))
    }
    if too_many:
        return measures, f"returned more than {limits.MEASURES:,} measures, which is the limit"
    for requirement in space.requirements:
        name, is_targeted = requirement.measure, requirement.name in space.target
        if name in given and name not in measures and (is_targeted or requirement.name in space.gate):
            found = "NaN" if isinstance(given[name], float) else f"{given[name]!r:.80}"
            return measures, f"returned {found} for '{name}'"
        if is_targeted and name not in measures:
            return (
                measures,
                f"returned no number for '{name}' (its measures: {', '.join(measures) or 'none'})",
            )
    return measures, None


@lru_cache(maxsize=64)
def _own_columns(given: tuple[str, ...], variables: tuple[str, ...], required: tuple[str, ...]) -> list[str]:
    """A rig may echo its inputs. A name that a table could not tell from another column is no measure."""
    taken = {column_key(name) for name in ("", *variables, *required, *RESERVED_COLUMNS)}
    kept = []
    for name in given:
        if name in required or (_is_text(name) and column_key(name) not in taken):
            kept.append(name)
            taken.add(column_key(name))
    return kept


def _is_text(name: object) -> bool:
    """JSON can carry half a character, which no table can hold."""
    return isinstance(name, str) and name.encode(errors="replace").decode() == name


def _number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan
