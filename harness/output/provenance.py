"""Where results came from, and how to get them again."""

import shlex
from collections.abc import Mapping
from importlib.metadata import version

from ..engine.plan import Rig
from ..results.record import Record


def backend_name(rig: Rig) -> str:
    backend = rig.backend
    named = backend.use if backend.name == backend.use else f"{backend.name} ({backend.use})"
    return f"{named}, {rig.declared.title}" if rig.declared.title else named


def origin(record: Record) -> dict[str, str]:
    plan = record.plan
    facts = {"Space": record.space.name}
    facts["Violation"] = "breaks " + " or ".join(f"{r.name} ({r.describe()})" for r in record.space.targets)
    if plan is None:
        return {"Table": record.source.name, **facts, "Versions": f"hairpin {version('hairpin')}"}
    facts = {
        "Backend": backend_name(plan.rig),
        "Driver": plan.rig.driver or "",
        "Label": plan.label or "",
    } | facts
    spent_on = (
        "a session"
        if plan.command != "regress"
        else "in all"
        if plan.budget.seconds
        else "besides the old ones"
    )
    facts["Budget"] = f"{plan.budget} {spent_on}" + (f", on {plan.rigs} rigs" if plan.rigs > 1 else "")
    facts |= {
        "Clock": record.clock or "",
        "Old results" if plan.command == "regress" else "Prior": str(plan.prior),
        "Seed": str(plan.seed),
    }
    rehearsals = {backend_name(rig) for c in plan.generators if (rig := plan.rehearsal_for(c.name))}
    facts["Rehearsed on"] = "; ".join(sorted(rehearsals)) + " (never counted)" * bool(rehearsals)
    facts["Settings"] = "; ".join(
        f"{choice.name}: {', '.join(f'{key} = {value}' for key, value in choice.options.items())}"
        for choice in (plan.rig.backend, *plan.generators)
        if choice.options
    )
    facts["Versions"] = ", ".join(f"{name} {number}" for name, number in record.versions.items())
    return {name: fact for name, fact in facts.items() if fact}


def command(*words: object, **flags: object) -> str:
    """A line for the shell. Flags without a value are left out."""
    given = [word for name, value in flags.items() if value is not None for word in (f"--{name}", value)]
    return shlex.join(["hairpin", *map(str, (*words, *given))])


def settings(changes: Mapping[str, object]) -> list[str]:
    return [word for name, value in changes.items() for word in ("--set", f"{name}={value}")]
