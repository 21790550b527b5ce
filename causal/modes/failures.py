"""The ways in which a set of tests fails: by requirement, by signature, and by region."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...scenarios.space import Space
from ...scenarios.variables import Flags, Floats
from .finder import split_into_modes
from .rules import Mode, Rows

# A backend may sign every failure differently. The rarer signatures are then not searched for regions.
_MOST_SIGNATURES_SEARCHED = 30


@dataclass(frozen=True)
class FailureMode:
    """Of the `tests` with a verdict that meet the rule, `hits` break the requirement, with the signature if any."""

    requirement: str
    mode: Mode
    space: Space = field(repr=False)
    signature: str | None = None
    labelled: frozenset[str] = frozenset()  # the variables that the user's table gives by their labels

    @property
    def rule(self) -> str:
        return self.mode.describe(self.space, self.labelled)

    @property
    def legend(self) -> str:
        """What the rule's values stand for, in brackets to follow it."""
        coded = (c for c in self.mode.clauses if self.space.names[c.column] not in self.labelled)
        legend = "; ".join(filter(None, (clause.legend(self.space) for clause in coded)))
        return f" [{legend}]" * bool(legend)

    @property
    def hits(self) -> int:
        return self.mode.hits

    @property
    def tests(self) -> int:
        return self.mode.tests

    @property
    def members(self) -> Rows:
        return self.mode.members

    @property
    def variables(self) -> list[str]:
        return [self.space.names[clause.column] for clause in self.mode.clauses]

    @property
    def is_a_guess(self) -> bool:
        return not self.mode.is_firm and bool(self.mode.clauses)

    def covers(self, points: Floats) -> Flags:
        return self.mode.covers(points)

    def describe(self) -> str:
        signed = f" ({self.signature})" * bool(self.signature)
        support = f"{self.hits:,} of {self.tests:,} break {self.requirement}{signed}{self.legend}"
        return f"{self.rule}: {support}" + ". Too few to be sure of the rule." * self.is_a_guess

    def to_json(self) -> dict[str, Any]:
        return self.mode.to_json(self.space) | {
            "rule": self.rule,
            "requirement": self.requirement,
            "signature": self.signature,
            "conditions": {self.space.names[c.column]: c.to_json(self.space) for c in self.mode.clauses},
            "violations": len(self.members),
            "firm": self.mode.is_firm,
            "scattered": self.mode.is_scattered,
        }


def failure_modes(
    space: Space,
    points: Floats,
    margins: Floats,
    judged: Flags,
    signatures: NDArray[np.str_] | None = None,
    flukes: Flags | None = None,
) -> list[FailureMode]:
    """Each violation among the `judged` rows is a member of one mode. The largest comes first, scattered ones last.

    `margins` has a column per targeted requirement, and a signature is empty where there is none. `flukes` are the
    violations that did not come back when they ran again.
    """
    broken = (margins <= 0) & judged[:, np.newaxis]
    # A test that breaks several requirements goes to the rarest: a collision is more than a near miss.
    owners = np.where(broken, broken.sum(axis=0), np.inf).argmin(axis=1)
    signatures = np.full(len(points), "") if signatures is None else signatures
    found = []
    for column, requirement in enumerate(space.targets):
        owned = broken[:, column] & (owners == column)
        telling = owned | (judged & (margins[:, column] > 0))
        for place, signature in enumerate(_commonest_first(signatures[owned])):
            hit = broken[:, column] & (signatures == signature)
            if place < _MOST_SIGNATURES_SEARCHED:
                modes = list(_modes_among(space, points, telling, owned & hit, margins[:, column]))
            else:
                modes = [Mode((), 0, 0, np.flatnonzero(owned & hit), is_firm=False)]
            for mode in modes if flukes is None else _with_flukes_scattered(modes, flukes):
                inside = mode.covers(points) & judged
                counted = replace(mode, hits=int((inside & hit).sum()), tests=int(inside.sum()))
                found.append(FailureMode(requirement.name, counted, space, signature or None))
    return sorted(found, key=lambda each: (each.mode.is_scattered, -len(each.members), each.members[0]))


def _with_flukes_scattered(modes: list[Mode], flukes: Flags) -> list[Mode]:
    """A guess at a region is given up once none of its failures comes back."""
    kept, loose = list[Mode](), list[Rows]()
    for mode in modes:
        if mode.is_scattered or (not mode.is_firm and flukes[mode.members].all()):
            loose.append(mode.members)
        else:
            kept.append(mode)
    return [*kept, Mode((), 0, 0, np.sort(np.concatenate(loose)), False, True)] if loose else kept


def _commonest_first(signatures: NDArray[np.str_]) -> list[str]:
    names, counts = np.unique(signatures, return_counts=True)
    return [str(name) for name in names[np.argsort(-counts, kind="stable")]]


def _modes_among(
    space: Space, points: Floats, among: Flags, marked: Flags, margins: Floats
) -> Iterator[Mode]:
    rows = np.flatnonzero(among)
    for mode in split_into_modes(space, points[rows], marked[rows], margins[rows]):
        yield replace(mode, members=rows[mode.members])
