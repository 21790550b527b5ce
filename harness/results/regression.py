"""What `regress` returns."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal

import pandas as pd

from .gate import Gate
from .results import Results

Change = Literal["newly_failing", "newly_passing", "failing_differently"]
DIRECTIONS: tuple[Change, ...] = ("newly_failing", "newly_passing")
#: The kinds of evidence on which a change is blamed on the release.
BLAMED = ("observed", "inferred")


def breaking_more(findings: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The old failures that still break what they broke, and now something else too."""
    return [
        change
        for change in findings["changes"]
        if change["evidence"] in BLAMED and set() < set(change["broke_before"]) < set(change["breaks_now"])
    ]


class Regression(Results):
    """`tests` holds the reruns and the new tests, without their repeats."""

    @property
    def findings(self) -> dict[str, Any]:
        assert self.record.findings is not None
        return self.record.findings

    @cached_property
    def changes(self) -> pd.DataFrame:
        """One row per scenario whose verdict differed, with the `change` and the `evidence` for it."""
        columns = ["test", "change", "evidence", "broke_before", "breaks_now", "runs", "scenario"]
        return pd.DataFrame(self.findings["changes"], columns=columns)

    @property
    def regions(self) -> pd.DataFrame:
        columns = ["change", "requirement", "rule", "variables", "hits", "tests", "observed"]
        return pd.DataFrame(self.findings["regions"], columns=columns)

    @property
    def newly_failing(self) -> pd.DataFrame:
        """The scenarios, observed ones first."""
        return pd.DataFrame(self._scenarios("newly_failing", BLAMED), columns=list(self.record.space.names))

    @property
    def newly_passing(self) -> pd.DataFrame:
        return pd.DataFrame(self._scenarios("newly_passing", BLAMED), columns=list(self.record.space.names))

    @cached_property
    def gate(self) -> Gate:
        """Only new failures count."""
        seen, findings = super().gate, self.findings
        is_cut_short = findings["rerun"] + findings["now_errors"] < findings["old_tests"]
        doubt = "the budget ended before any old pass ran again. Give it more time."
        return replace(
            seen,
            violations=len(self.newly_failing) + len(breaking_more(findings)),
            doubt=doubt if is_cut_short and not findings["passes_rerun"] else seen.doubt,
        )

    def _scenarios(self, change: str, levels: tuple[str, ...]) -> list[dict[str, Any]]:
        return [
            c["scenario"]
            for c in self.findings["changes"]
            if c["change"] == change and c["evidence"] in levels
        ]

    def to_json(self) -> dict[str, Any]:
        content = super().to_json() | self.findings
        content |= {change: self._scenarios(change, BLAMED) for change in DIRECTIONS}
        return content | {
            level: {change: self._scenarios(change, (level,)) for change in DIRECTIONS} for level in BLAMED
        }
