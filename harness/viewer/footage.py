"""Traces that cost nothing to get: no rig starts for them, and none of the user's code runs."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from ...scenarios.backend import Run
from ...scenarios.errors import HairpinError
from ...scenarios.space import Space
from ...scenarios.variables import Scenario
from ..explaining.stored import stored_fixes
from ..sessions.plan import Rig
from ..sessions.store import Store
from ..supervision.folders import RUNS, kept_folder
from ..supervision.watch import SpoiltRunError

#: From a scenario, its seed and its stored measures to its run with a trace, if there is one to be had.
Footage = Callable[[Scenario, int, Mapping[str, float]], Run | None]

KEEP_TRACES = ("carla", "pylot")


class Fix(NamedTuple):
    """The smallest change that `explain` saw to make a test pass."""

    changes: dict[str, Any]
    scenario: Scenario
    seed: int
    measures: dict[str, float]


def verified_fixes(store: Store) -> dict[int, Fix]:
    """By test number. A fix that was verified on another backend says nothing of this folder's."""
    backend = store.plan().rig.backend.name
    return {
        test: Fix(fix["set"], fix["scenario"], found["seed"], fix["measures"] or {})
        for test, found in stored_fixes(store).items()
        if found["backend"] == backend and (fix := next((f for f in found["fixes"] if f["verified"]), None))
    }


def is_built_in_simulation(rig: Rig) -> bool:
    return rig.backend.kind == "sim" and ":" not in (rig.driver or "")


@contextmanager
def free_footage(rig: Rig, space: Space, folder: Path | None) -> Iterator[Footage]:
    """The built-in simulator runs a test again. Of a run in CARLA, the output folder has kept every frame."""
    if not is_built_in_simulation(rig):
        yield partial(_kept, folder / RUNS) if folder and rig.backend.kind in KEEP_TRACES else lambda *_: None
        return
    on_cpu = rig.backend.model_copy(update={"options": rig.backend.options | {"device": "cpu"}})
    try:
        simulator = rig.model_copy(update={"backend": on_cpu}).open(space)
    except HairpinError:  # its profile has gone, say, which `replay` will tell whoever asks
        yield lambda *_: None
        return
    with closing(simulator):
        yield lambda scenario, seed, _: run if (run := simulator.run_traced(scenario, seed)).trace else None


def _kept(root: Path, scenario: Scenario, seed: int, measures: Mapping[str, float]) -> Run | None:
    from ..backends.towns.backend import read_result, stored_order
    from ..backends.towns.traces import trace_of

    if (folder := kept_folder(root, scenario, seed)) is None:
        return None
    try:
        return Run(measures, trace=trace_of(read_result(folder), stored_order(folder)))
    except (SpoiltRunError, ArithmeticError, LookupError, TypeError, ValueError):
        return None  # logs may be tidied away or cut short, and the report must still be made
