"""What `regress` returns, and its gate."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..budget import counted
from .gate import VIOLATED, Gate
from .record import Record
from .results import Results

Change = Literal["newly_failing", "newly_passing", "failing_differently"]
DIRECTIONS: tuple[Change, ...] = ("newly_failing", "newly_passing")
#: The evidence on which a change is called new.
BLAMED = ("observed",)
#: On which a change for the worse fails the gate: the old version was seen to do better, and noise does not explain it.
FAILS = ("observed", "probable", "unconfirmed")
#: On which it keeps the gate from passing.
IN_DOUBT = ("unsettled", "unchecked")
#: On which it is neither called new nor cleared.
MAY_BE_NEW = ("probable", "unconfirmed", *IN_DOUBT)

_COLUMNS = ["test", "change", "evidence", "broke_before", "breaks_now", "runs", "scenario"]
#: For a check that was stopped before it had stored any findings.
UNCONCLUDED: dict[str, Any] = {"concluded": False, "changes": [], "regions": [], "oracle": None}
UNCONCLUDED |= dict.fromkeys(("old_tests", "rerun", "now_errors", "new_tests", "repeats"), 0)
UNCONCLUDED |= {"no_search_because": None}


class _RegressionGate(Gate):
    def decide(self, enforced: bool = True, allowed_errors: float = 0.0) -> tuple[int, str | None]:
        code, reason = super().decide(enforced, allowed_errors)
        if code == VIOLATED:
            reason = f"The gate fails: the new version does worse in {counted(self.violations, 'test')}."
        elif enforced and self.doubt and not (self.verdicts or self.errors):
            reason = f"The gate cannot pass: {self.doubt}"
        return code, reason


def changes_in(findings: Mapping[str, Any]) -> list[dict[str, Any]]:
    """With those past the budget, and in today's terms where the first release stored them."""
    return [_from_first_release(row) for row in findings["changes"]] + findings.get("late_changes", [])


def worse(findings: Mapping[str, Any], levels: tuple[str, ...]) -> list[dict[str, Any]]:
    """The tests that break a requirement which the old version is not known to have broken there."""
    return [row for row in changes_in(findings) if row["is_worse"] and row["evidence"] in levels]


def gate_of(findings: Mapping[str, Any]) -> Gate:
    """It counts scenarios, so neither a repeat nor an error that a later run made up for."""
    errors = len(findings.get("without_verdict", ()))
    tried = findings["rerun"] + findings["now_errors"]
    doubt = None
    if not findings.get("concluded", True):
        doubt = "the check is unfinished. Resume it."
    elif tried < findings["old_tests"]:
        doubt = f"the budget ended after {tried:,} of {counted(findings['old_tests'], 'old test')}. Give it more time."
    elif findings.get("disputed"):
        doubt = "the old backend fails tests that the old folders passed. Name the version that ran them."
    elif unmeasured := findings.get("unmeasured"):
        doubt = (
            f"the new version no longer gives {' or '.join(unmeasured)}. Give it again, or choose a --target."
        )
    elif unsettled := worse(findings, IN_DOUBT):
        remedy = "Look at the old backend's errors, or give it more time."
        doubt = f"{counted(len(unsettled), 'violation')} may be new. " + (
            remedy if findings.get("old_backend_runs") else "Settle that with --old-backend."
        )
    verdicts = tried + findings["new_tests"] + findings.get("borrowed", 0) - errors
    return _RegressionGate(len(worse(findings, FAILS)), verdicts, errors, doubt)


def roles_in_gate(part: Record, record: Record) -> NDArray[np.str_]:
    """What each run in `part`, one of a regression check's `record.all_runs`, means to its gate.

    `new` fails it. `unsettled`, `unmeasured` and `error` keep it from passing. `old` is a violation that is not held
    against the new version, `repeat` a violation or an error that another run stands for, and `pass` anything else.
    """
    findings, status = record.findings or {}, part.tests["status"].to_numpy()
    numbers, breaking = part.tests["test"], (status == "violation") | part.breaks_gate
    new, unsettled = (
        numbers.isin([row["test"] for row in worse(findings, levels)] if findings else []).to_numpy()
        for levels in (FAILS, IN_DOUBT)
    )
    if part is record.aside and "concluded" in findings:
        return np.where(breaking | (status == "error"), "repeat", "pass")
    lacking = numbers.isin(findings.get("without_verdict", ())).to_numpy() | (status == "error")
    unmeasured = numbers.isin(list(chain(*findings.get("unmeasured", {}).values()))).to_numpy()
    return np.select(
        [new, unsettled, lacking, unmeasured, breaking],
        ["new", "unsettled", "error", "unmeasured", "old"],
        "pass",
    )


class Regression(Results):
    """`tests` holds the reruns and the new tests, without their repeats."""

    @property
    def findings(self) -> dict[str, Any]:
        return self.record.findings or UNCONCLUDED

    @cached_property
    def changes(self) -> pd.DataFrame:
        """One row per scenario whose verdict differed or may have, with the `change` and the `evidence` for it."""
        return pd.DataFrame(
            changes_in(self.findings), columns=[*_COLUMNS, "failures", "old_runs", "old_failures"]
        )

    @property
    def regions(self) -> pd.DataFrame:
        columns = ["change", "requirement", "rule", "variables", "hits", "tests", "observed"]
        return pd.DataFrame(self.findings["regions"], columns=columns)

    @property
    def newly_failing(self) -> pd.DataFrame:
        """The scenarios that were seen to pass on the old version and to fail on the new."""
        return self._frame(self._observed("newly_failing"))

    @property
    def newly_passing(self) -> pd.DataFrame:
        return self._frame(self._observed("newly_passing"))

    @property
    def unsettled(self) -> pd.DataFrame:
        """The scenarios of the violations that may be new."""
        return self._frame(self._unsettled())

    @cached_property
    def gate(self) -> Gate:
        gate = gate_of(self.findings)
        if "concluded" in self.findings:
            return gate
        # The first release left errors and late violations out of its findings.
        seen, late = super().gate, self.record.late
        is_late = late is not None and bool((late.tests["status"] == "violation").any())
        doubt = gate.doubt or seen.doubt or ("a test violated past the budget." if is_late else None)
        return replace(gate, verdicts=seen.verdicts, errors=seen.errors, doubt=doubt)

    def to_json(self) -> dict[str, Any]:
        changes = changes_in(self.findings)
        observed = {change: self._observed(change) for change in DIRECTIONS}
        inferred = {
            change: [row["scenario"] for row in changes if row["change"] == change and row["predicted"]]
            for change in DIRECTIONS
        }
        findings = {key: value for key, value in self.findings.items() if key != "late_changes"}
        levels = {"observed": observed, "inferred": inferred, "unsettled": self._unsettled()}
        return super().to_json() | findings | {"changes": changes} | observed | levels

    def _observed(self, change: str) -> list[dict[str, Any]]:
        rows = changes_in(self.findings)
        return [row["scenario"] for row in rows if row["change"] == change and row["evidence"] in BLAMED]

    def _unsettled(self) -> list[dict[str, Any]]:
        return [row["scenario"] for row in worse(self.findings, MAY_BE_NEW)]

    def _frame(self, scenarios: list[dict[str, Any]]) -> pd.DataFrame:
        return pd.DataFrame(scenarios, columns=list(self.record.space.names))


def _from_first_release(row: dict[str, Any]) -> dict[str, Any]:
    """It called a failure `inferred` or `suspected` where the old verdict was the oracle's."""
    if "is_worse" in row:
        return row
    is_worse = bool(set(row["breaks_now"]) - set(row["broke_before"]))
    predicted = row["evidence"] in ("inferred", "suspected")
    evidence = ("unsettled" if is_worse else "inferred") if predicted else row["evidence"]
    return row | {"evidence": evidence, "is_worse": is_worse, "predicted": predicted}
