"""Running a test on a backend: bounded retries, and no trust in what comes back."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

from ...scenarios import limits
from ...scenarios.errors import HairpinError
from ...scenarios.io.spelling import column_key
from ...scenarios.plugin import Backend, Run
from ...scenarios.sources.toml import RESERVED_COLUMNS
from ...scenarios.space import Space
from ...scenarios.variables import Scenario
from ..plugins.user_code import describe_failure


class Attempt(NamedTuple):
    run: Run
    tries: int
    wall_s: float


def attempt(
    backend: Backend,
    scenario: Scenario,
    seed: int,
    retries: int,
    traced: bool = False,
    abandoned: Callable[[], bool] = lambda: False,
    judged_by: Space | None = None,
) -> Attempt:
    """Run one test, again if the rig spoilt it. The durations that its tries state add up."""
    space = judged_by or backend.space
    started = time.perf_counter()
    runs: list[Run] = []
    while not runs or (runs[-1].error is not None and len(runs) <= retries and not abandoned()):
        try:
            runs.append((backend.run_traced if traced else backend.run)(dict(scenario), seed))
        except HairpinError:
            raise
        except Exception as error:
            runs.append(Run(error=describe_failure(error)))
    run = checked(runs[-1], space)
    if run.duration_s is not None and len(runs) > 1:
        spoilt_s = sum(checked(earlier, space).duration_s or 0.0 for earlier in runs[:-1])
        run = replace(run, duration_s=run.duration_s + spoilt_s)
    return Attempt(run, len(runs), time.perf_counter() - started)


def lost_twice(cause: str) -> Attempt:
    """A test that has cost two workers gets no third."""
    return Attempt(Run(error=f"{cause}, for the second time"), 2, 0.0)


def run_batch(
    backend: Backend,
    scenarios: Sequence[Scenario],
    seeds: Sequence[int],
    retries: int,
    judged_by: Space | None = None,
) -> list[Run]:
    """Many tests at the backend's own pace. One that the rig spoilt is tried again on its own."""
    space = judged_by or backend.space
    runs = _in_one_call(backend, scenarios, seeds, space) if backend.batch_size > 1 else None
    if runs is None:
        return [
            attempt(backend, *test, retries, judged_by=space).run
            for test in zip(scenarios, seeds, strict=True)
        ]
    return [
        attempt(backend, scenario, seed, retries - 1, judged_by=space).run if run.error and retries else run
        for scenario, seed, run in zip(scenarios, seeds, runs, strict=True)
    ]


def _in_one_call(
    backend: Backend, scenarios: Sequence[Scenario], seeds: Sequence[int], space: Space
) -> list[Run] | None:
    """None where the batch fails as a whole. Single runs then show which test is at fault."""
    try:
        runs = [checked(run, space) for run in backend.run_many(scenarios, seeds)]
    except HairpinError:
        raise
    except Exception:
        return None
    return runs if len(runs) == len(scenarios) else None


def checked(run: Run, space: Space) -> Run:
    """The run with plain floats, or an error where its answer cannot be judged."""
    if not isinstance(run, Run):
        return Run(error=f"the backend returned {type(run).__name__}, not a Run")
    duration_s = None if run.duration_s is None else _number(run.duration_s)
    if duration_s is not None and not 0 <= duration_s < math.inf:
        return Run(error=f"returned duration_s = {run.duration_s!r:.80}, which is not a length of time")
    error = run.error
    if error is None:
        measures, error = _measures_in(run.measures, space)
    if error is not None:
        text = str(error)[: limits.ERROR_CHARACTERS].encode(errors="replace").decode()
        return replace(run, measures={}, duration_s=duration_s, error=text or "failed without a message")
    return Run(measures, duration_s, None, run.trace, run.files)


def _measures_in(given: Mapping[str, float], space: Space) -> tuple[dict[str, float], str | None]:
    """The measures, and what is wrong with them. One that no requirement names may lack a value."""
    if not isinstance(given, Mapping):
        return {}, f"returned {type(given).__name__}, not a dict of measures"
    if len(given) > limits.MEASURES:
        return {}, f"returned more than {limits.MEASURES:,} measures, which is the limit"
    measures = {}
    for name in _own_columns(tuple(given), space.names, space.measures):
        if not math.isnan(number := _number(given[name])):
            measures[name] = number
        elif name in space.measures:
            found = "NaN" if isinstance(given[name], float) else f"{given[name]!r:.80}"
            return {}, f"returned {found} for '{name}'"
    for requirement in space.targets:
        if requirement.measure not in measures:
            listed = ", ".join(measures) or "none"
            return {}, f"returned no number for '{requirement.measure}' (its measures: {listed})"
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
