"""Pylot's logs: the paper's line per control step, and the event rows of either profile."""

import math
import re
from pathlib import Path

from ...process.watch import SpoiltRunError

_NUMBER = r"(-?\d+(?:\.\d*)?(?:e[-+]?\d+)?)"
_STEP = re.compile(",".join(f"{name}:{_NUMBER}" for name in ("DfC", "DfV", "DfP", "DfM", "DT")))
_EVENT = re.compile(r"^\d+,(\d+),(?:collision|invasion),(\w+)(?:,[^\n]*)?$", re.MULTILINE)


def read_steps(path: Path) -> list[list[float]]:
    """Up to the arrival. A last line without its two last decimals was cut off as Pylot was stopped."""
    if not path.is_file():
        raise SpoiltRunError("Pylot wrote no log of its steps")
    steps = []
    *lines, last = path.read_text("utf-8", "replace").split("\n")
    for number, line in enumerate([*lines, last] if re.search(r"DT:-?\d+\.\d\d", last) else lines, start=1):
        if found := _STEP.search(line):
            steps.append([float(value) for value in found.groups()])
            if steps[-1][-1] < 0:
                break
        elif "DfC:" in line:
            raise SpoiltRunError(f"line {number} of Pylot's log is damaged: {line[-100:]!r}")
    return steps


def read_events(path: Path, until_s: float = math.inf) -> list[tuple[float, str]]:
    """The simulated time and kind of each collision and invasion. Without any, there may be no file."""
    rows = _EVENT.findall(path.read_text("utf-8", "replace")) if path.is_file() else []
    return [(int(time_ms) / 1000, kind) for time_ms, kind in rows if int(time_ms) / 1000 <= until_s]
