"""The report's section on why tests fail."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ...results.results import Results
from ..document import bar, data_url
from ..figures import colour, styled, svg_text

if TYPE_CHECKING:
    from ....causal.explanation import Explanation

_MOST_CAUSES = 8
_IDLE = "#b4bdc7"


def why_of(results: Results) -> tuple[dict[str, Any], list[str]]:
    """The section, and the variables by their effect."""
    from ....causal.explanation import explain_runs  # scikit-learn takes a second to import

    record, modes = results.record, [mode.failure for mode in results.seen_modes]
    found = explain_runs(record.space, record.points, record.margins(), record.judged, modes=modes)
    return _section(found), [cause.variable for cause in found.causes if cause.matters]


def _section(found: Explanation) -> dict[str, Any]:
    causes = found.causes[:_MOST_CAUSES] if found.enough_data or any(c.matters for c in found.causes) else ()
    least = min([0.0, *(cause.low for cause in causes)])
    most = max([0.0, *(cause.high for cause in causes)])
    left_out = len(found.causes) - len(causes)
    return {
        "headline": found.headline(),
        "notes": found.notes,
        "graph": _graph_url(found) if found.graph.number_of_edges() else None,
        "causes": [
            {
                "variable": cause.variable,
                "finding": cause.describe() + f"; worst: {cause.worst}" * cause.matters,
                "colour": colour(0) if cause.matters else _IDLE,
                "bar": bar(
                    cause.effect,
                    cause.low,
                    cause.high,
                    least,
                    most,
                    _points(cause.effect, cause.low, cause.high),
                ),
            }
            for cause in causes
        ],
        "effect_label": found.effect_label,
        "left_out": f" Not shown: {left_out:,} weaker." * bool(left_out),
    }


def _points(*shares: float) -> str:
    return "{} [{}, {}]".format(*(round(100 * share) if np.isfinite(share) else "–" for share in shares))


def _graph_url(found: Explanation) -> str:
    from ..explanation_figures import draw_graph  # as slow to import as the explanation

    with styled():
        return data_url(svg_text(draw_graph(found)).encode(), "image/svg+xml")
