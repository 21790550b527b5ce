"""Which of a run's signals are plotted below its view."""

import ast
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import numpy as np

from ....scenarios.errors import InputError
from ....scenarios.expressions import Expression
from ....scenarios.formula import Formula, terms_in
from ....scenarios.trace import Trace
from ....scenarios.traces.signals import Signals
from ....scenarios.variables import Floats

BUMPER_GAP = "Bumper gap"
_KMH = 3.6
_MOST_STRIPS = 7
#: Beyond these nothing is near, and the plot would show nothing else.
_FARTHEST = {"gap_m": 200.0, "distance_m": 200.0, "ttc_s": 10.0, "headway_s": 10.0}
_USUAL = ("speed_mps", "gap_m", "perceived_gap_m", "braking_mps2", "lane_offset_m")


class Strip(NamedTuple):
    """A signal to plot, and what the driver took it to be."""

    name: str
    unit: str
    values: Floats
    perceived: Floats | None = None
    levels: tuple[float, ...] = ()  # that a formula holds it against


def strips_of(trace: Trace, formulas: Sequence[Formula]) -> list[Strip]:
    """What the formulas name comes first."""
    named = list(_named(Signals(trace), formulas))
    names = {strip.name for strip in named}
    usual = [strip for source, strip in _usual(trace) if source not in names]
    # The built-in backends, which all state the braking, have nothing more worth a strip.
    unusual = (
        () if "braking_mps2" in trace.signals else (n for n in trace.signals if n not in (*names, *_USUAL))
    )
    others = (Strip(name, "", _near(name, trace.signals[name])) for name in islice(unusual, _MOST_STRIPS))
    return [*named, *usual, *others][:_MOST_STRIPS]


def _named(signals: Signals, formulas: Sequence[Formula]) -> Iterator[Strip]:
    levels: dict[str, dict[float, None]] = {name: {} for formula in formulas for name in formula.signals}
    for term in (
        term for formula in formulas for term in terms_in(formula.root) if isinstance(term, Expression)
    ):
        match term.tree:
            case ast.Compare(ast.Name(name), _, [ast.Constant(float(level))]) | ast.Compare(
                ast.Constant(float(level)), _, [ast.Name(name)]
            ):
                levels[name][level] = None
    for name, own in levels.items():
        with suppress(InputError):
            yield Strip(name, "", _near(name, signals[name], max(own, default=0.0)), levels=tuple(own))


def _usual(trace: Trace) -> Iterator[tuple[str, Strip]]:
    """Each with the signal that it shows."""
    signals = {name: np.asarray(trace.signals[name], dtype=float) for name in _USUAL if name in trace.signals}
    if (speed := trace.ego.speed_mps if trace.has_ego else signals.get("speed_mps")) is not None:
        yield "speed_mps", Strip("Speed", "km/h", speed * _KMH)
    if "gap_m" in signals:
        seen = _near("gap_m", signals["perceived_gap_m"]) if "perceived_gap_m" in signals else None
        if np.isfinite(gap := _near("gap_m", signals["gap_m"])).any():
            # What the user's own rig means by a gap is not known.
            yield "gap_m", Strip(BUMPER_GAP if trace.road.segments else "Gap", "m", gap, seen)
    elif trace.actors and not trace.road.segments:
        yield "distance_m", Strip("Distance", "m", _near("distance_m", Signals(trace).find("distance_m")))
    if "braking_mps2" in signals:
        yield "braking_mps2", Strip("Braking", "m/s²", signals["braking_mps2"])
    if np.abs(np.nan_to_num(signals.get("lane_offset_m", 0.0))).max() > 1.0:
        yield "lane_offset_m", Strip("Off lane", "m", signals["lane_offset_m"])


def _near(name: str, values: Floats, level: float = 0.0) -> Floats:
    farthest = max(_FARTHEST.get(name.rpartition(".")[2], 1e30), 2 * level)
    return np.where(np.abs(values) < farthest, values, np.nan)
