"""Passes that put a requirement over time to no test."""

from ...scenarios.variables import Flags
from .record import Record


def vacuous_passes(record: Record) -> dict[str, Flags]:
    """For each formula that a gate holds and that can be vacuous, the tests that passed it so."""
    space, tests = record.space, record.tests
    return {
        r.name: (tests[r.vacuity] == 1).to_numpy() & record.judged
        for r in space.requirements
        if r.name in (*space.target, *space.gate) and r.vacuity in tests
    }


def never_tested(record: Record) -> list[str]:
    """The formulas that every test with a verdict passed vacuously."""
    judged = record.judged.sum()
    return [name for name, vacuous in vacuous_passes(record).items() if 0 < judged == vacuous.sum()]
