"""For `doctor --drive`: an easy run, and how far it got."""

import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from ....scenarios.plugin import Check
from ....scenarios.space import Space
from ....scenarios.variables import Scenario
from ..logs import RECORDING
from .orders import BUILDINGS, SPEED, TREES
from .result import Steps, has_driven

#: The one other vehicle starts out of a stack's range, so that driving off and meeting it are two steps.
ONCOMING_FROM_M = 90.0
_EASY = {SPEED: 20, TREES: 1, BUILDINGS: 1, "vehicle_in_opposite_lane": 1}
_OUR_LOGS = ("client.log", "observer.log")


def easy_scenario(space: Space) -> Scenario:
    """Straight on, slowly, at a clear noon, past an oncoming car: as far as the space has those values."""
    possible = {
        v.name: _EASY[v.name]
        for v in space.variables
        if v.name in _EASY and not math.isnan(v.code(_EASY[v.name]))
    }
    return {**space.scenario(space.plainest), **possible}


def steps_passed(
    kept: Path, steps: Steps, trouble: str, stack_never_drove: bool, logs: Sequence[str], records: bool
) -> Iterator[Check]:
    """Up to the first step that fails, which is given the run's `trouble`."""
    said = "".join(_text(kept / name) for name in _OUR_LOGS)
    passed = set(re.findall(r"^hairpin: passed (.*)$", said, re.MULTILINE))
    for step, found in (("server", "it answers"), ("town", "it is loaded"), ("spawn", "the scene is staged")):
        if step in passed:
            yield Check(step, "ok", found)
        elif not stack_never_drove:  # Pylot has to start before there is a scene
            yield Check(step, "failed", trouble or "The run did not get this far.")
            return
    if not has_driven(steps):
        yield Check("first control", "failed", trouble or "The stack never drove off.")
        return
    yield Check("first control", "ok", "the stack drove off")

    left_m = min(step[-1] for step in steps)
    if "first vehicle seen" in passed:
        yield Check("first vehicle seen", "ok", "it drove on with a vehicle within 50 m")
    elif trouble and left_m > 0:
        yield Check("first vehicle seen", "failed", trouble)
        return
    else:
        yield Check("first vehicle seen", "warning", "no vehicle came within 50 m")
    if left_m > 0 and not (kept / "finished.txt").exists():
        yield Check("arrival", "failed", trouble or f"The time was up {left_m:.0f} m before the goal.")
        return
    yield Check("arrival", "ok", f"after {len(steps)} steps")

    missing = [name for name in logs if not (kept / name).is_file()]
    if trouble or missing:
        yield Check("log", "failed", trouble or f"The run left no {missing[0]}.")
        return
    yield Check("log", "ok", str(kept))
    yield _recording(kept, said) if records else Check("recording", "warning", "it is switched off")


def _recording(kept: Path, said: str) -> Check:
    if (file := kept / RECORDING).is_file() and file.stat().st_size:
        return Check("recording", "ok", str(file))
    place = re.search(r"^hairpin: recording to (.*)$", said, re.MULTILINE)
    if place and not place[1].endswith(f"/{RECORDING}"):
        return Check("recording", "ok", f"{place[1]}, on the server")
    remedy = "Check that the server may write to its folder, and that the disk has room."
    return Check("recording", "failed", "The run left no recording.", remedy)


def _text(path: Path) -> str:
    return path.read_text("utf-8", "replace") if path.is_file() else ""
