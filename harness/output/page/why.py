"""The report's section on why tests fail."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ...results.results import Results
from ..document import bar, data_url
from ..explanation_text import idle_text
from ..figures import colour, styled, svg_text
from ..provenance import command, public

if TYPE_CHECKING:
    from ....causal.effects.causes import Cause
    from ....causal.explanation import Explanation

_FEWEST_ROWS = 8
_IDLE = "#b4bdc7"


def why_of(results: Results) -> tuple[dict[str, Any], list[str]]:
    """The section, and the variables by their effect."""
    from ...results.explanation import standing_explanation  # scikit-learn takes a second to import

    record = results.record
    found, with_prior, seed = standing_explanation(record)
    again = ""
    if record.plan:
        target = None if record.space.target == record.plan.load_space().target else record.space.target
        flags = {"seed": seed or None, "target": target and ",".join(target)}
        again = command("explain", record.source, *["--with-prior"] * with_prior, **flags)
    shown = {name: _worth_a_row(found, causes) for name, causes in found.effects.items()}
    most = max((cause.high for causes in shown.values() for cause in causes), default=0.0)
    left_out = sum(map(len, found.effects.values())) - sum(map(len, shown.values()))
    section = {
        "headline": found.headline(),
        "with_prior": with_prior,
        "notes": [public(note, record.plan) for note in found.notes],
        "graph": _graph_url(found) if found.graph.number_of_edges() else None,
        "effects": {
            name: [_row(cause, most) for cause in causes] for name, causes in shown.items() if causes
        },
        "effect_label": found.effect_label,
        "left_out": f"Not shown: {left_out:,} weaker." if left_out else idle_text(found),
        "command": again,
    }
    return section, found.variables_that_matter


def _worth_a_row(found: Explanation, causes: Sequence[Cause]) -> list[Cause]:
    if not found.enough_data and not found.variables_that_matter:
        return []
    return [cause for place, cause in enumerate(causes) if cause.matters or place < _FEWEST_ROWS]


def _row(cause: Cause, most: float) -> dict[str, Any]:
    from ....causal.effects.causes import percent

    text = f"{percent(cause.effect)} ({cause.interval()})" if cause.has_size else cause.interval()
    return {
        "variable": cause.variable,
        "finding": cause.describe() + f"; worst: {cause.worst}" * cause.has_direction,
        "colour": colour(0) if cause.matters else _IDLE,
        "bar": bar(cause.effect * cause.has_size, cause.low, cause.high, 0, most, text),
    }


def _graph_url(found: Explanation) -> str:
    from ..explanation_figures import draw_graph  # as slow to import as the explanation

    with styled():
        return data_url(svg_text(draw_graph(found)).encode(), "image/svg+xml")
