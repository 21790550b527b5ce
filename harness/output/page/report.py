"""The HTML report of a run, comparison, regression check or table."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...budget import counted
from ...results.record import Record
from ...results.results import METRICS, Results
from .. import provenance
from .. import text as wording
from ..charts import chart_data
from ..regression_text import change_rows
from ..viewer.clips import viewer_data
from ..writing import plain_json
from . import listing
from .answers import answers, ranking
from .document import write_page
from .failure_map import failure_map
from .replays import replays_of

_KINDS = {"run": "Run", "compare": "Comparison", "regress": "Regression check"}
_MOST_CHANGES = 500
_MOST_NAMES = 6


def write_report(results: Results, path: Path, replay: Sequence[int] = (), command_line: str = "") -> None:
    """`replay` names tests to run again whatever the backend. A table's `command_line` is that of its report."""
    record, status = results.record, results.tests["status"]
    has_tests, has_verdicts, has_violations = (
        len(status) > 0,
        (status != "error").any(),
        (status == "violation").any(),
    )
    why, causes, examples = _why(record) if has_violations else (None, [], [])
    replays = replays_of(record, replay, examples, causes)
    errors, error_rows = listing.error_groups(record)
    near = listing.near_misses(record)
    changes = change_rows(record.findings) if record.findings is not None else []
    changed = (
        record.tests["test"].astype(str).isin([row["test"] for row in changes[:_MOST_CHANGES]])
        if changes
        else []
    )
    always = [*replays.rows, *examples, *error_rows, *near, *record.tests.index[changed]]
    the_map = failure_map(record, causes) if has_violations else None
    repeated = results.compared.groupby("generator").size().max() > 1
    several = len(results.compared) > 1
    sections = {
        "changes": record.findings is not None and "Changes",
        "replay": has_tests and "Replay",
        "why": why and "Why",
        "where": the_map and "Where",
        "progress": has_violations and "Over time",
        "spread": has_violations and repeated and "Spread",
        "statistics": has_verdicts and len(results.generators) > 1 and "Statistics",
        "near": has_verdicts and "Near misses",
        "errors": errors and "Errors",
        "tests": has_tests and "Tests",
        "origin": "Reproduce",
    }
    more_errors = record.details["error"].nunique() - len(errors)
    table = listing.listing(record, always) if has_tests else {}
    write_page(
        "report.html",
        path,
        subject=f"{_KINDS[record.plan.command] if record.plan else 'Table'} · {record.space.name}",
        sections={key: title for key, title in sections.items() if title},
        opening=wording.opening(results),
        cautions=wording.cautions(results),
        answers=answers(results),
        ranking=ranking(results) if several and has_violations else [],
        distinct_by=_few(record.space.distinct_by),
        repeated=repeated,
        several=several,
        changes=changes[:_MOST_CHANGES],
        more_changes=max(len(changes) - _MOST_CHANGES, 0),
        replays=replays,
        viewer=viewer_data(list(replays.clips.values()), replays.partners),
        why=why,
        failure_map=the_map,
        charts=plain_json(chart_data(results)) if has_verdicts else None,
        tables=_tables(results) if has_verdicts else None,
        near_misses=listing.near_miss_rows(record, near),
        errors=errors,
        more_errors=counted(more_errors, "other message") if more_errors else "",
        listing=table | {"replay": provenance.command("replay", record.source) if record.plan else ""},
        filter_example=f"any text, or {record.space.targets[0].measure}<1",
        command_line=record.plan.command_line if record.plan else command_line,
        origin=provenance.origin(record),
    )


def _why(record: Record) -> tuple[dict[str, Any], list[str], list[int]]:
    """The section, the variables by their effect, and the row of a test for each failure mode."""
    from .why import example_rows, explained, why_section  # scikit-learn takes a second to import

    found = explained(record)
    examples = example_rows(record, found)
    return (
        why_section(record, found, examples),
        [cause.variable for cause in found.causes if cause.matters],
        examples,
    )


def _tables(results: Results) -> dict[str, Any]:
    return {
        "over_time": wording.over_time_table(results),
        "reliability": wording.reliability_table(results),
        "character": wording.character_table(results),
        "pairs": [table for metric in METRICS if (table := wording.pairs_table(results, metric)).rows],
    }


def _few(names: Sequence[str]) -> str:
    return wording.listed(list(names)) if len(names) <= _MOST_NAMES else f"{len(names):,} variables"
