"""Making a change smaller while something still holds of it."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain

from ..scenarios.space import Space
from ..scenarios.variables import Floats
from .levels import rounded

Holds = Callable[[Floats], bool]

_MOST_HALVINGS = 8


def fewer_variables(
    space: Space, base: Floats, point: Floats, columns: Sequence[int], holds: Holds, idle: int = 0
) -> Iterator[Floats]:
    """Points that hold, each with more of `columns` put back to `base`, until none can be (delta debugging).

    Put the columns that are least likely to matter first. The first `idle` of them are tried in one go.
    """
    wanted, waiting, stuck = point.copy(), [list(columns[:idle]), list(columns[idle:])], list[int]()
    while waiting:
        chunk = waiting.pop(0)
        tried = wanted.copy()
        tried[chunk] = base[chunk]
        if chunk and holds(repaired := space.repair(tried[None])[0]):
            wanted = tried
            yield repaired
            # What was needed before may not be any more.
            waiting += [[column] for column in stuck]
            stuck = []
        elif len(chunk) > 1:
            waiting[:0] = [chunk[: len(chunk) // 2], chunk[len(chunk) // 2 :]]
        else:
            stuck += chunk


def smaller_steps(space: Space, base: Floats, point: Floats, column: int, holds: Holds) -> Iterator[Floats]:
    """Points that hold, each with one ordered variable nearer to `base`: by halving, and then on its other side."""
    variable, start = space.variables[column], float(base[column])

    def at(code: float) -> Floats:
        moved = point.copy()
        moved[column] = code
        return space.repair(moved[None])[0]

    def halving(good: float) -> Iterator[float]:
        bad = start
        for _ in range(_MOST_HALVINGS):
            middle = rounded(variable, (good + bad) / 2, 3)
            if not min(good, bad) < middle < max(good, bad):
                return
            if holds(at(middle)):
                yield (good := middle)
            else:
                bad = middle

    nearest = float(point[column])
    for code in halving(nearest):
        nearest = code
        yield at(code)
    mirrored = rounded(variable, min(max(2 * start - nearest, variable.low), variable.high), 3)
    if (mirrored - start) * (nearest - start) < 0 and holds(at(mirrored)):
        yield from (
            at(code)
            for code in chain([mirrored], halving(mirrored))
            if abs(code - start) < abs(nearest - start)
        )
