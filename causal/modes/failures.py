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

    @property
    def rule(self) -> str:
        return self.mode.describe(self.space)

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

    def covers(self, points: Floats) -> Flags:
        return self.mode.covers(points)

    def describe(self) -> str:
        signed = f" ({self.signature})" * bool(self.signature)
        return f"{self.rule}: {self.hits:,} of {self.tests:,} break {self.requirement}{signed}"

    def to_json(self) -> dict[str, Any]:
        return self.mode.to_json(self.space) | {
            "requirement": self.requirement,
            "signature": self.signature,
            "conditions": {self.space.names[c.column]: c.to_json(self.space) for c in self.mode.clauses},
            "violations": len(self.members),
            "firm": self.mode.is_firm,
            "scattered": self.mode.is_scattered,
        }


def failure_modes(
    space: Space, points: Floats, margins: Floats, judged: Flags, signatures: NDArray[np.str_] | None = None
) -> list[FailureMode]:
    """Each violation among the `judged` rows is a member of one mode. The largest comes first, scattered ones last.

    `margins` has a column per targeted requirement, and a signature is empty where there is none.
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
            for mode in modes:
                inside = mode.covers(points) & judged
                counted = replace(mode, hits=int((inside & hit).sum()), tests=int(inside.sum()))
                found.append(FailureMode(requirement.name, counted, space, signature or None))
    return sorted(found, key=lambda each: (each.mode.is_scattered, -len(each.members), each.members[0]))


def _commonest_first(signatures: NDArray[np.str_]) -> list[str]:
    names, counts = np.unique(signatures, return_counts=True)
    return [str(name) for name in names[np.argsort(-counts, kind="stable")]]


def _modes_among(
    space: Space, points: Floats, among: Flags, marked: Flags, margins: Floats
) -> Iterator[Mode]:
    rows = np.flatnonzero(among)
    for mode in split_into_modes(space, points[rows], marked[rows], margins[rows]):
        yield replace(mode, members=rows[mode.members])
