"""The causes and failure modes, as the page shows them."""

import io
from typing import Any

import numpy as np

from ....causal.explanation import Explanation, FailureMode, explain_runs
from ...results.record import Record
from ..charts import colour
from .answers import bar
from .document import data_url

_MOST_CAUSES = 8
_MOST_MODES = 12
_IDLE = "#b4bdc7"


def explained(record: Record) -> Explanation:
    usable = record.judged
    return explain_runs(record.space, record.points, record.margins(), usable)


def example_rows(record: Record, found: Explanation) -> list[int]:
    """For each mode that is shown, its first violation."""
    margins = dict(zip(record.space.target, record.margins().T, strict=True))
    violated = (record.tests["status"] == "violation").to_numpy()
    return [
        int(np.argmax(mode.covers(record.points) & (margins[mode.requirement] <= 0) & violated))
        for mode in found.modes[:_MOST_MODES]
    ]


def why_section(record: Record, found: Explanation, examples: list[int]) -> dict[str, Any]:
    causes = found.causes[:_MOST_CAUSES] if found.enough_data or any(c.matters for c in found.causes) else ()
    least = min([0.0, *(cause.low for cause in causes)])
    most = max([0.0, *(cause.high for cause in causes)])
    left_out = len(found.causes) - len(causes)
    return {
        "headline": found.headline(),
        "notes": found.notes,
        "modes": [
            _mode(mode, record.tests["test"].iloc[row])
            for mode, row in zip(found.modes, examples, strict=False)
        ],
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


def _mode(mode: FailureMode, test: object) -> dict[str, Any]:
    support = f"{mode.hits:,} of {mode.tests:,} break {mode.requirement}"
    return {
        "rule": mode.rule,
        "test": test,
        "bar": bar(mode.hits / mode.tests, np.nan, np.nan, 0, 1, support),
    }


def _graph_url(found: Explanation) -> str:
    from ..explanation_figures import draw_graph  # matplotlib takes half a second to import
    from ..figures import styled

    content = io.BytesIO()
    with styled():
        draw_graph(found).savefig(content, format="svg", metadata={"Date": None})
    return data_url(content.getvalue(), "image/svg+xml")
