"""The first thing on a report: what its gate decides."""

from typing import NamedTuple

from ...budget import counted
from ...results.estimate import Estimate
from ...results.gate import GREEN, VIOLATED
from ...results.results import Results
from ...results.vacuity import never_tested
from ..text import listed


class Verdict(NamedTuple):
    word: str
    reason: str
    tone: str  # as an `Answer` has it
    ending: str = ""


def verdict_of(results: Results) -> Verdict:
    gate = results.gate
    code, reason = gate.decide()
    flag = "--fail-on-violation"
    met = "No test does worse" if results.record.findings is not None else "No requirement was broken"
    success = f"The gate passes. {met}, in {counted(gate.verdicts, 'verdict')}."
    if isinstance(results, Estimate) and gate.verdicts:
        if (limit := results.sampling.max_rate) is None:
            return Verdict("No gate", "An estimate has one only with --max-rate.", "")
        (code, reason), flag = results.decide_rate(), "--max-rate"
        success = f"The gate passes: the rate is below {limit:g}."
    ending = f"With {flag}, the exit code is {code}."
    if code == VIOLATED:
        return Verdict("Failed", reason or "", "alarm", ending)
    if code != GREEN:
        return Verdict(
            "Unfinished" if results.record.unfinished else "No proof", reason or "", "doubt", ending
        )
    if untested := never_tested(results.record):
        return Verdict(
            "Vacuous", f"{success} But {listed(untested)} was never put to the test.", "doubt", ending
        )
    return Verdict("Passed", success, "good", ending)
