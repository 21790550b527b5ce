"""The HTML report of a run, comparison, regression check or table."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ....scenarios.plugin import Run
from ...budget import counted
from ...results.results import METRICS, Results
from .. import provenance, summary, text
from ..charts import page_charts
from ..document import bar, write_page
from ..figures import colour
from ..modes_text import footnotes, mode_texts
from ..regression_text import change_rows
from ..troubles import troubles
from ..viewer.clips import viewer_data
from . import listing
from .fixes import fixes_of
from .replays import replays_of
from .why import why_of

_KINDS = {
    "run": "Run",
    "compare": "Comparison",
    "regress": "Regression check",
    "evaluate": "Evaluation",
    "estimate": "Estimate",
}
_MOST_CHANGES = 500
_MOST_NAMES = 6
_MOST_MODES, _MODES_AT_FIRST = 100, 4
_CHARTS = {
    "progress": ("time-modes", "time-violations", "time-distinct"),
    "spread": ("spread-modes", "spread-violations", "spread-distinct", "reliability-p", "reliability-f"),
    "near": ("closeness",),
}


def write_report(results: Results, path: Path, reruns: Mapping[int, Run], command_line: str = "") -> None:
    """The `results` are public ones. `reruns` has traced runs to play, by their tests' rows."""
    record, status = results.record, results.tests["status"]
    has_tests, has_verdicts, has_violations = (
        len(status) > 0,
        record.judged.any(),
        (status == "violation").any(),
    )
    why, causes = why_of(results) if has_violations else (None, [])
    examples = [mode.example for mode in results.seen_modes[:_MOST_MODES]]
    replays = replays_of(record, reruns, examples, causes)
    errors, error_rows, more_errors = listing.error_groups(record)
    noted = troubles(results)
    near = listing.near_misses(record)
    changes = change_rows(record.findings) if record.findings is not None else []
    changed = (
        record.tests["test"].astype(str).isin([row["test"] for row in changes[:_MOST_CHANGES]])
        if changes
        else []
    )
    always = [*replays.rows, *examples, *error_rows, *near, *record.tests.index[changed]]
    the_map = listing.failure_map(record, causes) if has_violations else None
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
        "errors": (errors or any(trouble.is_routine for trouble in noted)) and "Troubles",
        "tests": has_tests and "Tests",
        "origin": "Reproduce",
    }
    charts = [name for section, names in _CHARTS.items() if sections[section] for name in names]
    charts += ["spread-diameter"] * bool(sections["near"] and several)
    replay_line = provenance.command("replay", record.source) if record.plan else ""
    table = listing.listing(record, results.mode_numbers, always) if has_tests else {}
    write_page(
        "report.html",
        path,
        subject=f"{_KINDS[record.plan.command] if record.plan else 'Table'} · {record.space.name}",
        sections={key: title for key, title in sections.items() if title},
        opening=summary.opening(results),
        troubles=noted,
        replay_line=replay_line,
        answers=summary.answers(results),
        ranking=_ranking(results) if several and has_violations else [],
        modes=mode_texts(results, _MOST_MODES),
        modes_at_first=_MODES_AT_FIRST,
        mode_notes=footnotes(results, _MOST_MODES, "--json lists them"),
        colours={name: colour(place) for place, name in enumerate(results.generators)},
        cells=text.title("distinct", record.space),
        distinct_by=_few(record.space.distinct_by) if text.names_cells(record.space) else "",
        repeated=repeated,
        several=several,
        changes=changes[:_MOST_CHANGES],
        more_changes=max(len(changes) - _MOST_CHANGES, 0),
        replays=replays,
        viewer=viewer_data(list(replays.clips.values()), replays.partners),
        fixes=fixes_of(record, replays.clips),
        why=why,
        failure_map=the_map,
        charts=page_charts(results, charts),
        tables=_tables(results) if has_verdicts else None,
        near_misses=listing.near_miss_rows(record, near),
        errors=errors,
        more_errors=counted(more_errors, "other message") if more_errors else "",
        listing=table | {"replay": replay_line},
        filter_example=f"any text, or {record.space.targets[0].measure}<1",
        command_line=provenance.command_of(record.plan) if record.plan else command_line,
        origin=provenance.origin(record),
    )


def _ranking(results: Results) -> list[dict[str, object]]:
    """A row per generator, the best first."""
    means = results.summary.sort_values(["modes", "distinct", "violations"], ascending=False, kind="stable")
    most = {
        name: means[[name, f"{name}_high"]].max(axis=None) for name in ("modes", "distinct", "violations")
    }
    return [
        {
            "name": name,
            "colour": colour(results.generators.index(name)),
            "sessions": int(row["repetitions"]),
            "tests": text.number(row["tests"], 1),
            **{key: bar(row[key], row[f"{key}_low"], row[f"{key}_high"], 0, most[key]) for key in most},
        }
        for name, row in means.iterrows()
    ]


def _tables(results: Results) -> dict[str, Any]:
    return {
        "over_time": [text.over_time_table(results, metric) for metric in ("modes", "violations")],
        "reliability": text.reliability_table(results),
        "character": text.character_table(results),
        "papers": summary.tests_of_papers(results),
        "pairs": [table for metric in METRICS if (table := text.pairs_table(results, metric)).rows],
    }


def _few(names: Sequence[str]) -> str:
    return text.listed(list(names)) if len(names) <= _MOST_NAMES else f"{len(names):,} variables"
