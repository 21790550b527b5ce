"""The measures of a Scenic run, from its trace."""

import numpy as np

from ....scenarios.requirements import Requirement
from ....scenarios.sources.scenic import GAP
from ....scenarios.space import Space
from ....scenarios.trace import Trace
from ....scenarios.traces.signals import Signals
from ....scenarios.variables import Floats


def measures_of(trace: Trace, space: Space, is_whole: bool) -> dict[str, float]:
    """A requirement on a recorded series holds for every step, so its measure is the series' worst value."""
    measures = {GAP: float(np.nanmin(Signals(trace)["distance_m"]))}
    for name, signal in trace.signals.items():
        if len(values := signal[~np.isnan(signal)]):
            if asked := [r for r in space.requirements if r.measure == name and not r.formula]:
                measures[name] = _worst(values, asked)
            if is_whole:
                ends = {"min": values.min(), "max": values.max(), "final": values[-1]}
                measures |= {f"{name}_{end}": float(value) for end, value in ends.items()}
    return measures


def first_hit(trace: Trace, contact_m: float) -> str | None:
    signals = Signals(trace)
    touching = {other.name: signals[f"{other.name}.distance_m"] <= contact_m for other in trace.actors}
    steps = {name: int(flags.argmax()) for name, flags in touching.items() if flags.any()}
    return f"hit {min(steps, key=steps.__getitem__)}" if steps else None


def _worst(values: Floats, requirements: list[Requirement]) -> float:
    return float(
        values[np.min([requirement.margin(values) for requirement in requirements], axis=0).argmin()]
    )
