"""The space and backends on which the harness itself is measured."""

from pathlib import Path
from typing import Any

from hairpin.scenarios import Range, Requirement, Space

HERE = Path(__file__).parent  # not from _common, which an earlier release cannot import


def cube(function: str, variables: int = 10) -> dict[str, Any]:
    """The options for a function of `subjects/waiting.py` on the unit cube."""
    ranges = tuple(Range(f"x{i}", 0.0, 1.0) for i in range(variables))
    space = Space("cube", ranges, (Requirement("clear", "gap", 0.0, True),), ("clear",), ("x0", "x1"))
    return {"backend": f"python:{HERE}/subjects/waiting.py:{function}", "space": space, "report": False}
