"""One failing test: the smallest changes that make it pass, and the simplest scenario that still fails."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from itertools import islice
from typing import Any

import numpy as np

from ...scenarios.outcome import Outcome
from ...scenarios.space import Space
from ...scenarios.variables import Floats, Scenario
from .counterfactuals import Counterfactuals
from .search import FixSearch, Holds, fewer_variables
from .trials import BudgetSpentError, Trials, Verify

_MOST_UNVERIFIED = 4
_LIKELY, _SURE = 0.5, 0.8
_SHARE_FOR_SIMPLIFYING = 0.25
_SHARE_FOR_SHORTENING = 0.25


@dataclass(frozen=True)
class Change:
    """The test with the values in `set`. Of its `runs` on the backend, `passes` passed."""

    set: Scenario
    scenario: Scenario
    verified: bool
    runs: int
    passes: int
    predicted: float | None  # the model's chance of a pass, for what is unverified
    measures: Mapping[str, float] | None  # with the test's own seed
    margins: Mapping[str, float] | None = None  # to each targeted requirement, the least of its runs
    narrow: tuple[str, ...] = ()  # the requirements that it meets by much less than tests usually do

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class Fixes:
    original: Change  # the unchanged test; verified where it failed again
    broken: tuple[str, ...]
    fixes: tuple[
        Change, ...
    ]  # verified ones first, of those the sturdy ones, then by the number and size of their changes
    simplest: Change | None
    needs: tuple[str, ...]  # the variables that `simplest` does not have at their first value
    flaky: bool
    repeats: int
    notes: tuple[str, ...]


def find_fixes(
    space: Space,
    points: Floats,
    margins: Floats,
    original: Floats,
    broken: Sequence[str],
    verify: Verify | None = None,
    runs_left: Callable[[], int] = lambda: 0,
    repeats: int | None = None,
    frozen: Sequence[int] = (),
    seed: int = 0,
    checked: Sequence[Outcome] = (),
    verified: Sequence[Scenario] = (),
) -> Fixes:
    """`points` and `margins` are the earlier runs, and `original` broke the requirements in `broken`.

    `checked` are the runs of earlier checks of this test on this rig, which count as this one's own.
    `verified` are the fixes that those found.
    """
    model = Counterfactuals(space, points, margins, original, frozen, seed)
    trials = Trials(space, verify or _no_backend, runs_left if verify else lambda: 0, repeats, checked)
    search, notes, simplest = FixSearch(model, trials, seed), [], None
    in_pool = space.pool is None or bool((space.pool == original).all(axis=1).any())
    with suppress(BudgetSpentError):
        trials.reproduce(original, rerun=in_pool)
    rerun = trials.tally(original)
    if rerun.failures or not in_pool:
        search.take_up_earlier([space.point(fix) for fix in verified] if repeats is None else [])
        left = trials.runs_left()
        trials.reserve = int(left * (_SHARE_FOR_SIMPLIFYING + _SHARE_FOR_SHORTENING * trials.ample))
        search.search()
        trials.reserve = int(left * _SHARE_FOR_SIMPLIFYING)
        search.shorten()
        if not search.found:  # a fix is worth more than a simpler failure
            trials.reserve = 0
            search.search()
        trials.reserve = 0
        simplest = _simplest_verified(model, trials, search.found, broken)
    elif rerun.runs:
        notes.append(f"The test passed all {rerun.runs} of its reruns, so no change to it can be verified.")
    elif rerun.outcomes:
        notes.append(f"The test could not be rerun, so nothing is verified: {rerun.outcomes[-1].error}")

    def change(point: Floats, verified: bool) -> Change:
        tally, scenario = trials.tally(point), space.scenario(point)
        changed = model.changed(point[np.newaxis])[0]
        least = trials.margins(point)
        return Change(
            {name: scenario[name] for name, differs in zip(space.names, changed, strict=True) if differs},
            scenario,
            verified,
            tally.runs,
            tally.passes,
            None if verified else float(model.chance_to_pass(point[np.newaxis])[0]),
            dict(tally.outcomes[0].measures) if tally.own_seed_ran else None,
            least or None,
            tuple(name for name, margin in least.items() if 0 < margin < model.sturdy[name]),
        )

    fixes = [change(point, True) for point in sorted(search.found, key=search.rank)]
    fixes += [change(point, False) for point in _unverified(model, trials, search)]
    shown = _simplest_predicted(model, trials) if simplest is None else simplest
    needs = model.changed((original if shown is None else shown)[np.newaxis], space.low)[0]
    notes += _cautions(trials, original, bool(search.found))
    return Fixes(
        change(original, rerun.failures > 0),
        tuple(broken),
        tuple(fixes),
        None if shown is None else change(shown, simplest is not None),
        tuple(name for name, needed in zip(space.names, needs, strict=True) if needed),
        trials.flaky,
        trials.repeats,
        tuple(notes),
    )


def _no_backend(scenario: Scenario, repeat: int) -> Any:
    raise BudgetSpentError


def _unverified(model: Counterfactuals, trials: Trials, search: FixSearch) -> list[Floats]:
    """What the model expects to work, or passed too few runs, and no run has refuted."""
    begun = [tally.point for tally in trials.tallies.values() if tally.passes and not tally.failures]
    points = np.vstack([model.proposals(), *begun])
    unrefuted = np.array([not trials.tally(point).failures for point in points], dtype=bool)
    points = points[search.is_new(points) & unrefuted]
    if not len(points):
        return []
    hopeful = [
        (size, chance < _SURE, step if chance >= _SURE else -chance, row)
        for row, (point, chance) in enumerate(zip(points, model.chance_to_pass(points), strict=True))
        for size, step in [model.size(point)]
        if chance >= _LIKELY and (not search.found or size <= min(model.size(fix)[0] for fix in search.found))
    ]
    chosen: list[int] = []
    changed = model.changed(points)
    for *_, row in sorted(hopeful):
        if not any(changed[row, changed[earlier]].all() for earlier in chosen):
            chosen.append(row)
    return [points[row] for row in chosen[:_MOST_UNVERIFIED]]


def _simpler(model: Counterfactuals, kept: Sequence[int], holds: Holds) -> Iterator[Floats]:
    """With ever more variables at their first value, beginning with those that the model expects to be idle."""
    space, original = model.space, model.original
    needs = model.changed(original[np.newaxis], space.low)[0]
    columns = np.array([column for column in model.free if needs[column] and column not in kept], dtype=int)
    if not len(columns):
        return
    reset = np.repeat(original[np.newaxis], len(columns), axis=0)
    reset[np.arange(len(columns)), columns] = space.low[columns]
    chances = model.chance_to_pass(space.repair(reset))
    order = np.argsort(chances, kind="stable")
    idle = int((chances <= model.chance_to_pass(original[np.newaxis])[0] + 0.1).sum())
    yield from fewer_variables(space, space.low, original, columns[order].tolist(), holds, idle)


def _simplest_verified(
    model: Counterfactuals, trials: Trials, fixes: Sequence[Floats], broken: Sequence[str]
) -> Floats | None:
    space, steps = model.space, [model.original]

    def needs(point: Floats) -> int:
        return int(model.changed(point[np.newaxis], space.low).sum())

    def seems_to_fail(point: Floats) -> bool:
        # Runs must be left to check the result.
        if not trials.tally(point).runs and trials.runs_left() < trials.repeats:
            raise BudgetSpentError
        return trials.fails(point, broken, None if trials.flaky else 1)

    # The end of a range is no simpler than its middle, so a number that is known to matter stays as it was.
    kept = [
        column
        for fix in fixes
        for column in np.flatnonzero(model.changed(fix[np.newaxis])[0]).tolist()
        if space.variables[column].size == math.inf
    ]
    finished = False
    with suppress(BudgetSpentError):
        if space.pool is None:
            steps += _simpler(model, kept, seems_to_fail)  # keeps what came before the budget's end
        else:
            steps += islice(filter(seems_to_fail, _simpler_rows(model)), 1)
        finished = True
    shown_before = [
        tally.point
        for tally in trials.tallies.values()
        if tally.failures
        and tally.runs >= trials.repeats
        and ((tally.point == model.original) | (tally.point == space.low)).all()
    ]
    for point in sorted([*reversed(steps[1:]), *shown_before], key=needs):
        with suppress(BudgetSpentError):
            if needs(point) < needs(model.original) and trials.fails(point, broken):
                return point
    return model.original if finished and trials.tally(model.original).failures else None


def _simpler_rows(model: Counterfactuals) -> Floats:
    """The pool's rows that have more variables at their first value, and no other cause. Simplest first."""
    pool, low = model.space.enumerate(), model.space.low
    needs = model.changed(pool, low).sum(axis=1)
    alike = ((pool == model.original) | (pool == low))[:, model.columns].all(axis=1)
    rows = np.flatnonzero(alike & (needs < model.changed(model.original[np.newaxis], low).sum()))
    return np.asarray(pool[rows[np.argsort(needs[rows], kind="stable")]])


def _simplest_predicted(model: Counterfactuals, trials: Trials) -> Floats | None:
    most = np.clip(model.chance_to_pass(model.original[np.newaxis])[0] + 0.1, 1 - _SURE, _LIKELY)

    def expected_to_fail(point: Floats) -> bool:
        is_open = not trials.tally(point).passes and not model.space.breach(point)
        return is_open and model.chance_to_pass(point[np.newaxis])[0] <= most

    if not len(model.passing):  # with no pass to learn from, everything seems to fail
        return None
    continuous = [column for column in model.columns if model.space.variables[column].size == math.inf]
    steps = list(_simpler(model, continuous, expected_to_fail))
    return steps[-1] if steps else None


def _cautions(trials: Trials, original: Floats, fixed: bool) -> Iterator[str]:
    rerun = trials.tally(original)
    if rerun.failures and rerun.passes:
        yield f"The test is flaky: it failed {rerun.failures} of its {rerun.runs} reruns."
        lucky = (rerun.passes / rerun.runs) ** trials.repeats
        if fixed and lucky > 0.01:
            yield f"Unchanged, it would pass {trials.repeats} in a row {lucky:.0%} of the time. Raise --repeats."
    if trials.tallies and trials.space.pool is not None:
        yield "A pool can verify only the rows that it holds, and answers repeats from the same recordings."
