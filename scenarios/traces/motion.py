"""Rates of change of sampled series, whose steps may be uneven and whose values may have gaps."""

import numpy as np

from ..variables import Floats

_STANDING_MPS = 0.05
_DECIMALS = 9


def rate_of(time_s: Floats, values: Floats) -> Floats:
    """Over the step that ends at each time, so no peak is averaged away. A stretch's first has its second's."""
    with np.errstate(invalid="ignore"):
        steps = np.diff(values) / np.diff(time_s)
    steps = (
        steps.round(_DECIMALS) + 0.0
    )  # or a steady speed would seem to change by the rounding of positions
    before, after = np.concatenate([[np.nan], steps]), np.concatenate([steps, [np.nan]])
    return np.where(np.isnan(before), after, before)


def velocity_of(time_s: Floats, x: Floats, y: Floats) -> Floats:
    """A row for each time. What is seen in one step alone stands still, and what is absent has NaN."""
    velocity = np.full((len(time_s), 2), np.nan)
    for stretch in np.ma.clump_unmasked(np.ma.masked_invalid(x + y)):
        points = np.column_stack([x[stretch], y[stretch]])
        order: int = min(len(points) - 1, 2)
        # Of second order at the ends too, or a steady acceleration would show a jerk there.
        velocity[stretch] = np.gradient(points, time_s[stretch], axis=0, edge_order=order) if order else 0.0  # type: ignore[call-overload]
    return velocity


def heading_of(velocity: Floats) -> Floats:
    """The direction of travel. At a standstill it stays as it was, or as it will be."""
    moving = np.flatnonzero(np.hypot(*velocity.T) > _STANDING_MPS)
    if not len(moving):
        return np.zeros(len(velocity))
    latest = moving[np.maximum(np.searchsorted(moving, np.arange(len(velocity)), side="right") - 1, 0)]
    return np.arctan2(velocity[latest, 1], velocity[latest, 0])
