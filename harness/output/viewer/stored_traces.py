"""Traces that cost nothing to get: no rig starts for them, and none of the user's code runs."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from ....scenarios.errors import HairpinError
from ....scenarios.plugin import Run
from ....scenarios.space import Space
from ....scenarios.variables import Scenario
from ...backends.logs import RUNS
from ...backends.traces import TraceKeeper, folder_of_run, write_trace
from ...engine.plan import Rig
from ...results.fixes import own_fixes
from ...store.store import Store

_TRACES = "traces"

#: From a scenario, its seed and its stored measures to its run with a trace, if there is one to be had.
StoredTraces = Callable[[Scenario, int, Mapping[str, float]], Run | None]


class Fix(NamedTuple):
    """The best change that `explain` saw to make a test pass."""

    changes: dict[str, Any]
    scenario: Scenario
    seed: int
    measures: dict[str, float]
    is_narrow: bool


def verified_fixes(store: Store) -> dict[int, Fix]:
    """By test number."""
    return {
        test: Fix(fix["set"], fix["scenario"], found["seed"], fix["measures"] or {}, bool(fix.get("narrow")))
        for test, found in own_fixes(store).items()
        for fix in [next(fix for fix in found["fixes"] if fix["verified"])]
    }


@contextmanager
def stored_traces(rig: Rig, space: Space, folder: Path | None) -> Iterator[StoredTraces]:
    """The built-in simulator runs a test again. Of a run in CARLA or on a user's rig, the folder keeps the trace."""
    if not rig.is_free:
        yield partial(_in_folder, rig, folder) if folder else lambda *_: None
        return
    on_cpu = rig.backend.model_copy(update={"options": rig.backend.options | {"device": "cpu"}})
    try:
        simulator = rig.model_copy(update={"backend": on_cpu}).open(space)
    except HairpinError:  # its profile has gone, say, which `replay` will tell whoever asks
        yield lambda *_: None
        return
    with closing(simulator):
        yield lambda scenario, seed, _: run if (run := simulator.run_traced(scenario, seed)).trace else None


def keep_for_pages(folder: Path, scenario: Scenario, seed: int, run: Run) -> None:
    """A run of the folder's own rig, which `stored_traces` will then have."""
    if run.trace and run.error is None and not folder_of_run(folder / _TRACES, scenario, seed, run.measures):
        write_trace(folder / _TRACES, scenario, seed, run)


def kept_run(
    rig: Rig, root: Path, scenario: Scenario, seed: int, measures: Mapping[str, float]
) -> Run | None:
    """What the backend itself kept among its logs."""
    folder = folder_of_run(root, scenario, seed, measures) if rig.declared.keeps_traces else None
    trace = folder and rig.declared.kept_trace(folder)
    return Run(measures, trace=trace) if trace else None


def _in_folder(
    rig: Rig, folder: Path, scenario: Scenario, seed: int, measures: Mapping[str, float]
) -> Run | None:
    if run := kept_run(rig, folder / RUNS, scenario, seed, measures):
        return run
    kept = folder_of_run(folder / _TRACES, scenario, seed, measures)
    trace = kept and TraceKeeper.kept_trace(kept)
    return Run(measures, trace=trace) if trace else None
