"""An explanation as pictures: the causal graph, and each variable's effect with its interval."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch
from matplotlib.path import Path
from matplotlib.ticker import PercentFormatter

from ...causal.effects.causes import Cause, percent
from ...causal.explanation import Explanation
from .figures import COLOURS, shortened, styled

_GREY = "#6b6b6b"
_MOST_VARIABLES = 24
_LONGEST_NAME = 34
# The graph is laid out in inches.
_ROW, _BOX_HEIGHT, _LETTER, _GAP, _LINE = 0.66, 0.5, 0.088, 1.7, 0.19
_LINES: dict[str, tuple[Any, str]] = {
    "cause": ("solid", "cause (wider: stronger)"),
    "unsure": ((0, (3, 1.5)), "not certain"),
    "tie": ((0, (1, 2)), "goes with it"),
}
Node = tuple[str, str]


def draw_graph(explanation: Explanation) -> Figure:
    """From the left: variables that only go with a cause, the causes, the requirements that they break."""
    graph = explanation.graph
    requirements = [node for node in graph if node[0] == "requirement"]
    edges = sorted(graph.edges(data="cause"), key=lambda edge: -edge[2].effect)
    causes = list(dict.fromkeys(a for a, b, _ in edges if b in requirements))[:_MOST_VARIABLES]
    causes.sort(key=lambda node: np.mean([requirements.index(other) for other in graph.successors(node)]))
    ties = sorted((causes.index(b), a) for a, b, _ in edges if b in causes)
    bystanders = list(dict.fromkeys(node for _, node in ties))[:_MOST_VARIABLES]
    if not causes:
        return _message(explanation.headline())

    details = {node: _detail(explanation, node) for node in (*bystanders, *causes, *requirements)}
    columns = [column for column in (bystanders, causes, requirements) if column]
    widths = [
        0.3 + _LETTER * max(max(len(_short(node[1])), 0.8 * len(details[node])) for node in column)
        for column in columns
    ]
    gaps = [_GAP / 2.5] * bool(bystanders) + [_GAP, 0.0]
    width, body = max(sum(widths) + sum(gaps) + 0.2, 5.0), _ROW * max(map(len, columns))
    drawn = {name for kind, name in details if kind == "variable"}.union(explanation.variables_that_matter)
    idle = [cause.variable for cause in explanation.causes if cause.variable not in drawn]
    footer = textwrap.wrap(
        f"No effect shown: {', '.join(map(_short, idle))}." * bool(idle), int(width / 0.068), max_lines=4
    )
    below = 0.5 + _LINE * len(footer)

    with styled():
        figure = Figure(figsize=(width, body + below + 0.1))
        axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(-below, body + 0.1))
        axes.set_axis_off()
        places, left = {}, 0.1
        for column, box_width, gap in zip(columns, widths, gaps, strict=True):
            for row, node in enumerate(column):
                places[node] = left, left + box_width, body * (1 - (row + 0.5) / len(column))
                colour = _GREY if column is bystanders else "#333333"
                if column is requirements:
                    colour = COLOURS[row % len(COLOURS)]
                _box(axes, places[node], _short(node[1]), details[node], colour, column is requirements)
            left += box_width + gap
        edges = [edge for edge in edges if edge[0] in places and edge[1] in places]
        kinds = _arrows(axes, edges, places, requirements)
        handles = [
            Line2D([], [], color=_GREY, linestyle=_LINES[k][0], label=_LINES[k][1])
            for k in _LINES
            if k in kinds
        ]
        axes.legend(
            handles=handles,
            loc="upper left",
            bbox_to_anchor=(0.02, 0.0),
            bbox_transform=axes.transData,
            ncols=3,
            frameon=False,
            fontsize=9,
        )
        axes.text(0.12, -0.42, "\n".join(footer), va="top", fontsize=8.5, color=_GREY)
    return figure


def draw_effects(explanation: Explanation) -> Figure:
    """With several targets, a panel for each."""
    tables = {name: table[:_MOST_VARIABLES] for name, table in explanation.effects.items()}
    causes = [cause for table in tables.values() for cause in table]
    if not causes:
        return _message(explanation.headline())
    with styled():
        heights = [len(table) for table in tables.values()]
        height = 1.1 + 0.29 * len(causes) + 0.45 * sum(map(bool, tables))
        figure = Figure(figsize=(7.5, height), layout="constrained")
        panels = figure.subplots(len(tables), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
        for axes, (requirement, table) in zip(panels, tables.items(), strict=True):
            axes.set_title(_short(requirement), loc="left", fontsize=10.5, fontweight="bold")
            _intervals(axes, table)
        left_out = sum(map(len, explanation.effects.values())) - len(causes)
        keys = {
            "Bars: 95% intervals.": True,
            "Dashed: too few data to tell.": any(cause.undecided for cause in causes),
            "Hollow: one of several.": any(c.has_size and c.finding != "cause" for c in causes),
            f"Not shown: {left_out} weaker.": bool(left_out),
        }
        key = " ".join(text for text, applies in keys.items() if applies)
        figure.supxlabel(f"{explanation.effect_label}\n{key}", fontsize=10)
    return figure


def _intervals(axes: Axes, causes: Sequence[Cause]) -> None:
    axes.axvline(0, color="#333333", linewidth=0.8)
    for row, cause in enumerate(causes):
        colour = COLOURS[0] if cause.matters else _GREY
        style = _LINES["unsure" if cause.undecided else "cause"][0]
        axes.plot([cause.low, cause.high], [row, row], color=colour, linewidth=2, linestyle=style)
        if cause.has_size:
            face = colour if cause.finding == "cause" else "white"
            axes.plot(cause.effect, row, "o", color=colour, mfc=face)
    axes.set_yticks(range(len(causes)), [_short(cause.variable) for cause in causes], fontsize=10)
    axes.set_ylim(len(causes) - 0.4, -0.6)
    axes.xaxis.set_major_formatter(PercentFormatter(1.0))
    axes.grid(axis="x", color="#e6e6e6")


def _arrows(
    axes: Axes,
    edges: Sequence[tuple[Node, Node, Cause]],
    places: dict[Node, tuple[float, float, float]],
    requirements: Sequence[Node],
) -> set[str]:
    """Each as wide as its effect. Returns the kinds of line that were drawn."""
    strongest, kinds = max(cause.effect for _, _, cause in edges) or 1.0, set()
    for source, target, cause in edges:
        tie = target not in requirements
        kind = "tie" if tie else "cause" if cause.finding == "cause" else "unsure"
        kinds.add(kind)
        start = places[source][1], places[source][2] + _spread(source, target, edges, places, 0)
        end = places[target][0], places[target][2] + _spread(target, source, edges, places, 1)
        middle = (start[0] + end[0]) / 2
        curve = Path([start, (middle, start[1]), (middle, end[1]), end], [Path.MOVETO, *[Path.CURVE4] * 3])
        colour = _GREY if tie else COLOURS[requirements.index(target) % len(COLOURS)]
        axes.add_patch(
            FancyArrowPatch(
                path=curve,
                arrowstyle="-" if tie else "->",
                mutation_scale=9,
                color=colour,
                linestyle=_LINES[kind][0],
                linewidth=1.0 + 2.5 * cause.effect / strongest if cause.has_size and not tie else 1.2,
            )
        )
    return kinds


def _spread(
    node: Node,
    other: Node,
    edges: Sequence[tuple[Node, Node, Cause]],
    places: dict[Node, tuple[float, float, float]],
    end: int,
) -> float:
    """How far from a box's middle an arrow meets it, so that its arrows lie side by side."""
    others = sorted((edge[:2][1 - end] for edge in edges if edge[end] == node), key=lambda n: places[n][2])
    return (others.index(other) - (len(others) - 1) / 2) * min(0.13, 0.9 * _BOX_HEIGHT / len(others))


def _box(
    axes: Axes, place: tuple[float, float, float], name: str, detail: str, colour: str, bold: bool
) -> None:
    left, right, middle = place
    corner = left, middle - _BOX_HEIGHT / 2
    style = "round,pad=0,rounding_size=0.07"
    axes.add_patch(
        FancyBboxPatch(corner, right - left, _BOX_HEIGHT, style, fc="white", ec=colour, lw=1 + bold)
    )
    centre = (left + right) / 2
    axes.text(centre, middle + 0.09, name, ha="center", va="center", fontsize=10.5)
    axes.text(centre, middle - 0.12, detail, ha="center", va="center", fontsize=8.5, color=_GREY)


def _detail(explanation: Explanation, node: Node) -> str:
    if node[0] == "requirement":
        return _short(next((r.describe() for r in explanation.space.targets if r.name == node[1]), ""), 44)
    causes = [cause for _, _, cause in explanation.graph.out_edges(node, data="cause")]
    if causes[0].finding in ("bystander", "entangled"):
        return "no own effect shown" if causes[0].finding == "bystander" else "cannot be told apart"
    # A box speaks for all of its arrows.
    is_agreed = all(cause.has_direction and cause.worst == causes[0].worst for cause in causes)
    worst = _short(f"worst: {causes[0].worst}") if is_agreed else ""
    size = percent(causes[0].effect) if len(causes) == 1 and causes[0].has_size else ""
    return f"{worst}   {size}".strip() or ("a cause" if any(c.is_shown for c in causes) else "not certain")


def _message(text: str) -> Figure:
    with styled():
        figure = Figure(figsize=(6.0, 1.2))
        figure.text(0.5, 0.5, textwrap.fill(text, 60, max_lines=4), ha="center", va="center", color=_GREY)
    return figure


def _short(name: str, most: int = _LONGEST_NAME) -> str:
    return shortened(name, most)
