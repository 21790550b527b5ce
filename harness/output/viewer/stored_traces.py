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
from ...backends.traces import folder_of_run
from ...engine.plan import Plan, Rig
from ...results.fixes import stored_fixes
from ...store.store import Store

#: From a scenario, its seed and its stored measures to its run with a trace, if there is one to be had.
StoredTraces = Callable[[Scenario, int, Mapping[str, float]], Run | None]


class Fix(NamedTuple):
    """The smallest change that `explain` saw to make a test pass."""

    changes: dict[str, Any]
    scenario: Scenario
    seed: int
    measures: dict[str, float]


def verified_fixes(store: Store) -> dict[int, Fix]:
    """By test number. A fix that was verified on another backend says nothing of this folder's."""
    backend = Plan.of(store).rig.backend.name
    return {
        test: Fix(fix["set"], fix["scenario"], found["seed"], fix["measures"] or {})
        for test, found in stored_fixes(store).items()
        if found["backend"] == backend and (fix := next((f for f in found["fixes"] if f["verified"]), None))
    }


@contextmanager
def stored_traces(rig: Rig, space: Space, folder: Path | None) -> Iterator[StoredTraces]:
    """The built-in simulator runs a test again. Of a run in CARLA or on a user's rig, the folder keeps the trace."""
    if not rig.is_free:
        yield partial(_kept, rig, folder / RUNS) if folder and rig.declared.keeps_traces else lambda *_: None
        return
    on_cpu = rig.backend.model_copy(update={"options": rig.backend.options | {"device": "cpu"}})
    try:
        simulator = rig.model_copy(update={"backend": on_cpu}).open(space)
    except HairpinError:  # its profile has gone, say, which `replay` will tell whoever asks
        yield lambda *_: None
        return
    with closing(simulator):
        yield lambda scenario, seed, _: run if (run := simulator.run_traced(scenario, seed)).trace else None


def _kept(rig: Rig, root: Path, scenario: Scenario, seed: int, measures: Mapping[str, float]) -> Run | None:
    folder = folder_of_run(root, scenario, seed, measures)
    trace = folder and rig.declared.kept_trace(folder)
    return Run(measures, trace=trace) if trace else None
