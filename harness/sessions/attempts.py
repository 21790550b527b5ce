"""Running a test on a backend: bounded retries, and no trust in what comes back."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from ...scenarios.backend import Backend, Run
from ...scenarios.errors import HairpinError
from ...scenarios.space import Space
from ...scenarios.space_file import RESERVED_COLUMNS
from ...scenarios.variables import Scenario
from ..user_code import describe_failure

_LONGEST_MESSAGE = 2000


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
) -> Attempt:
    """Run one test, again if the rig spoilt it. The durations that its tries state add up."""
    started = time.perf_counter()
    runs: list[Run] = []
    while not runs or (runs[-1].error is not None and len(runs) <= retries and not abandoned()):
        try:
            runs.append((backend.run_traced if traced else backend.run)(dict(scenario), seed))
        except HairpinError:
            raise
        except Exception as error:
            runs.append(Run(error=describe_failure(error)))
    run = checked(runs[-1], backend.space)
    if run.duration_s is not None and len(runs) > 1:
        spoilt_s = sum(checked(earlier, backend.space).duration_s or 0.0 for earlier in runs[:-1])
        run = replace(run, duration_s=run.duration_s + spoilt_s)
    return Attempt(run, len(runs), time.perf_counter() - started)


def run_batch(
    backend: Backend, scenarios: Sequence[Scenario], seeds: Sequence[int], retries: int
) -> list[Run]:
    """Many tests at the backend's own pace. One that the rig spoilt is tried again on its own."""
    if backend.batch_size == 1:
        return [attempt(backend, *test, retries).run for test in zip(scenarios, seeds, strict=True)]
    return [
        attempt(backend, scenario, seed, retries - 1).run
        if run.error and retries
        else checked(run, backend.space)
        for scenario, seed, run in zip(scenarios, seeds, backend.run_many(scenarios, seeds), strict=True)
    ]


def checked(run: Run, space: Space) -> Run:
    """The run with plain floats, or an error where its answer cannot be judged."""
    if not isinstance(run, Run):
        return Run(error=f"the backend returned {type(run).__name__}, not a Run")
    duration_s = None if run.duration_s is None else float(run.duration_s)
    if duration_s is not None and not 0 <= duration_s < math.inf:
        return Run(error=f"returned duration_s = {duration_s}, which is not a length of time")
    # A rig may echo its inputs; those and Hairpin's own column names are not measures.
    measures = {
        name: float(value)
        for name, value in run.measures.items()
        if name not in space.names and name not in RESERVED_COLUMNS
    }
    error = run.error if run.error is not None else _fault_in(measures, space)
    if error is not None:
        text = str(error)[:_LONGEST_MESSAGE].encode(errors="replace").decode()
        return replace(run, measures={}, duration_s=duration_s, error=text or "failed without a message")
    return replace(run, measures=measures, duration_s=duration_s)


def _fault_in(measures: dict[str, float], space: Space) -> str | None:
    for requirement in space.targets:
        if requirement.measure not in measures:
            given = ", ".join(measures) or "none"
            return f"returned no number for '{requirement.measure}' (its measures: {given})"
    return next((f"returned NaN for '{name}'" for name, value in measures.items() if math.isnan(value)), None)
