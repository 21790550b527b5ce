"""Effects and fixes in words, for the terminal and the report alike."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ...causal.explanation import Explanation
    from ...causal.fixes.find import Change
    from ...scenarios.space import Space
    from ...scenarios.variables import Scenario


def idle_text(found: Explanation) -> str:
    return f"No effect shown: {', '.join(found.idle)}." * bool(found.idle)


def label(space: Space, scenario: Scenario, name: str) -> str:
    return space.variables[space.column(name)].label(scenario[name])


def changes_text(space: Space, original: Scenario, fix: Change) -> str:
    return ", ".join(
        f"{name}: {label(space, original, name)} → {label(space, fix.set, name)}" for name in fix.set
    )


def support_text(change: Change, passing: bool = True) -> str:
    count, verb = (change.passes, "passed") if passing else (change.runs - change.passes, "failed")
    runs = f"{verb} {count} of {change.runs}"
    if change.verified:
        return f"verified: {runs}"
    return f"UNVERIFIED: {runs}, which is too few" if change.runs else "UNVERIFIED: only predicted"


def margin_text(space: Space, broken: Sequence[str], fix: Change) -> str:
    """To the requirements that the test broke, and to any other that the fix only just meets."""
    margins = fix.margins or {}
    parts = [
        f"{margins[r.name]:.4g} in {r.measure}" + " (narrow)" * (r.name in fix.narrow)
        for r in space.targets
        if r.name in margins and r.name in (*broken, *fix.narrow)
    ]
    return ", ".join(filter(None, [*parts, gate_text(space, fix.measures or {})]))


def gate_text(space: Space, measures: Mapping[str, float]) -> str:
    """What a run breaks that is no target, so that its status does not show it."""
    held = [r for r in space.requirements if r.name in space.gate and r.name not in space.target]
    names = [r.name for r in held if r.measure in measures and r.margin(measures[r.measure]) <= 0]
    return f"breaks {', '.join(names)}, which fails the gate" * bool(names)
