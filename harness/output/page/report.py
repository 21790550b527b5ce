"""The HTML report of a run, comparison, regression check or table."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ....scenarios.expressions import quoted
from ....scenarios.plugin import Run
from ...budget import counted
from ...results.estimate import Estimate
from ...results.modes import error_regions
from ...results.old_runs import old_runs
from ...results.results import METRICS, Results
from .. import provenance, summary, text
from ..charts import page_charts
from ..document import bar, write_page
from ..figures import colour
from ..modes_text import footnotes
from ..regression_text import change_rows
from ..troubles import troubles
from ..viewer.clips import viewer_data
from . import listing
from .cards import mode_cards, open_questions
from .changes import change_columns, changed_rows
from .failure_map import failure_map
from .fixes import fixes_of
from .replays import replays_of
from .sign_off import sign_off
from .verdict import verdict_of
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
_MOST_MODES, _MODES_AT_FIRST = 100, 6
_CHARTS = {
    "progress": ("time-modes", "time-violations", "time-distinct"),
    "spread": ("spread-modes", "spread-violations", "spread-distinct", "reliability-p", "reliability-f"),
    "near": ("closeness",),
}


def write_report(
    results: Results,
    path: Path,
    reruns: Mapping[int, Run],
    old_reruns: Mapping[int, Run],
    command_line: str = "",
) -> None:
    """The `results` are public ones. The reruns are traced runs to play, by their tests' rows."""
    record, modes = results.record, results.seen_modes
    why, causes = why_of(results) if modes else (None, [])
    examples, old = [mode.example for mode in modes[:_MOST_MODES]], old_runs(record)
    replays = replays_of(record, reruns, examples, causes, old, old_reruns)
    errors, error_rows, more_errors = listing.error_groups(record)
    noted, near, cards = troubles(results), listing.near_misses(record), mode_cards(results, _MOST_MODES)
    changes = change_rows(record.findings) if record.findings is not None else []
    changed = changed_rows(record)[:_MOST_CHANGES]
    the_map = _map(results, causes)
    sections = _sections(results, bool(the_map), bool(errors) or any(trouble.is_routine for trouble in noted))
    several = len(results.compared) > 1
    charts = [name for section, names in _CHARTS.items() if section in sections for name in names]
    charts += ["spread-diameter"] * ("near" in sections and several)
    replay_line = provenance.command("replay", record.source) if record.plan else ""
    table = {}
    if "tests" in sections:
        always = [*replays.rows, *examples, *error_rows, *near, *changed]
        table = listing.listing(record, results.mode_numbers, change_columns(record, old), always)
    first = record.tests["test"].iloc[[*reruns, *changed][:1]].astype(str).tolist()
    write_page(
        "report.html",
        path,
        subject=f"{_KINDS[record.plan.command] if record.plan else 'Table'} · {record.space.name}",
        sections=sections,
        verdict=verdict_of(results),
        opening=summary.opening(results),
        troubles=noted,
        troubles_lead=summary.errors_lead(results) or record.unfinished,
        replay_line=replay_line,
        answers=summary.answers(results),
        ranking=_ranking(results) if several and modes else [],
        cards=cards,
        cards_at_first=_MODES_AT_FIRST,
        open_questions=open_questions(record, cards),
        mode_notes=footnotes(results, _MOST_MODES, "--json lists them"),
        mode_column=next((c["name"] for c in table.get("columns", ()) if c.get("role") == "mode"), ""),
        colours={name: colour(place) for place, name in enumerate(results.generators)},
        cells=text.title("distinct", record.space),
        distinct_by=_few(record.space.distinct_by) if text.names_cells(record.space) else "",
        repeated=_is_repeated(results),
        several=several,
        changes=changes[:_MOST_CHANGES],
        change_count=counted(len(changes), "test") + ", the gravest first" * (len(changes) > 1),
        more_changes=max(len(changes) - _MOST_CHANGES, 0),
        replays=replays,
        viewer=viewer_data(list(replays.clips.values()), replays.partners, causes),
        fixes=fixes_of(record, replays.clips),
        why=why,
        failure_map=the_map,
        charts=page_charts(results, charts),
        tables=_tables(results) if record.judged.any() else None,
        near_misses=listing.near_miss_rows(record, near),
        errors=errors,
        more_errors=counted(more_errors, "other message") if more_errors else "",
        listing=table | {"replay": replay_line, "first": next(iter(first), None)},
        filter_example=f"{quoted(record.space.targets[0].measure)} < 1 and status != 'error'",
        command_line=provenance.command_of(record.plan) if record.plan else command_line,
        origin=provenance.origin(record),
        sign_off=sign_off(results, noted),
    )


def _sections(results: Results, has_map: bool, has_troubles: bool) -> dict[str, str]:
    """Those that the page has, by id, with their names in its menu."""
    record = results.record
    has_tests, has_verdicts, has_modes = len(record.tests) > 0, record.judged.any(), bool(results.seen_modes)
    is_check = record.findings is not None
    is_search = not is_check and not isinstance(results, Estimate)
    sections = {
        "changes": is_check and "Changes",
        "replay": has_tests and "Replay",
        "search": has_modes and is_search and "Search",
        "why": has_modes and "Why",
        "where": has_map and "Where",
        "progress": has_modes and "Over time",
        "spread": has_modes and _is_repeated(results) and "Spread",
        "statistics": has_verdicts and len(results.generators) > 1 and "Statistics",
        "near": has_verdicts and "Near misses",
        "errors": has_troubles and "Troubles",
        "tests": has_tests and "Tests",
        "sign-off": "Sign-off",
        "origin": "Reproduce",
    }
    return {key: str(title) for key, title in sections.items() if title}


def _is_repeated(results: Results) -> bool:
    return bool(results.compared.groupby("generator").size().max() > 1)


def _map(results: Results, causes: Sequence[str]) -> dict[str, Any] | None:
    """It opens on the strongest cause, against where the errors lie."""
    record = results.record
    if (record.tests["status"] == "pass").all():
        return None
    crashing = [record.space.names[c.column] for region in error_regions(record) for c in region.clauses]
    return failure_map(record, [*causes[:1], *crashing, *causes])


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
            "sessions": counted(int(row["repetitions"]), "session"),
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
