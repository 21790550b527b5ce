"""What `explain` returns."""

from dataclasses import asdict, dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from ....causal.effects.causes import Cause
from ....causal.explanation import Explanation
from ....causal.fixes.find import Change, Fixes
from .further_runs import Offer


@dataclass(frozen=True)
class ExplainedTest:
    number: int
    seed: int
    found: Fixes
    backend: str | None  # None where nothing ran
    budget: str | None
    spent_s: float
    runs: pd.DataFrame
    earlier_runs: int = 0  # the first of `runs`, which earlier checks made

    def to_json(self) -> dict[str, Any]:
        found = self.found
        return {
            "test": self.number,
            "seed": self.seed,
            "scenario": found.original.scenario,
            "broken": found.broken,
            "backend": self.backend,
            "fixes": [fix.to_json() for fix in found.fixes],
            "simplest": found.simplest and found.simplest.to_json() | {"needs": found.needs},
            "verification": {
                "budget": self.budget,
                "runs": len(self.runs),
                "earlier_runs": self.earlier_runs,
                "errors": int((self.runs["status"] == "error").sum()),
                "spent_s": self.spent_s,
                "reruns": found.original.runs,
                "rerun_failures": found.original.runs - found.original.passes,
                "flaky": found.flaky,
                "notes": found.notes,
            },
        }


@dataclass(frozen=True)
class Explained:
    """`causes`, `modes`, `fixes` and `runs` are frames; the last two are empty unless a test was named."""

    explanation: Explanation
    test: ExplainedTest | None
    source: Path
    files: list[Path]
    offer: Offer | None = None  # of further runs, where the causes are still open
    report: Path | None = None  # the folder's, where it was written again to show this

    @cached_property
    def causes(self) -> pd.DataFrame:
        """Every variable that varied, strongest first."""
        return _frame([cause.to_json() for cause in self.explanation.causes], Cause)

    @cached_property
    def modes(self) -> pd.DataFrame:
        columns = ["rule", "requirement", "hits", "tests", "variables", "conditions"]
        columns += ["signature", "violations", "firm", "scattered"]
        return pd.DataFrame([mode.to_json() for mode in self.explanation.modes], columns=columns)

    @cached_property
    def fixes(self) -> pd.DataFrame:
        return _frame([fix.to_json() for fix in self.test.found.fixes] if self.test else [], Change)

    @property
    def simplest(self) -> Change | None:
        return self.test.found.simplest if self.test else None

    @property
    def runs(self) -> pd.DataFrame:
        """The runs that verified the fixes."""
        return self.test.runs if self.test else pd.DataFrame()

    @property
    def notes(self) -> list[str]:
        return [*self.explanation.notes, *(self.test.found.notes if self.test else ())]

    def to_json(self) -> dict[str, Any]:
        content = self.explanation.to_json() | (self.test.to_json() if self.test else {})
        return content | {
            "offer": self.offer and asdict(self.offer),
            "notes": self.notes,
            "files": self.files,
        }


def _frame(rows: list[dict[str, Any]], kind: type) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=[field.name for field in fields(kind)])
