"""The series that a formula may name: a trace's own, and those that follow from where its actors are."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from ..errors import InputError, suggestion
from ..trace import Trace, Track
from ..variables import Flags, Floats
from .boxes import gap_between, time_to_touch
from .motion import rate_of, velocity_of

READY = (
    "speed_mps",
    "acceleration_mps2",
    "jerk_mps3",
    "lateral_acceleration_mps2",
    "distance_m",
    "ttc_s",
    "lead_gap_m",
    "lead_speed_mps",
    "headway_s",
    "rss_distance_m",
    "rss_margin_m",
)
_OF_AN_ACTOR = ("x", "y", "heading", "speed_mps", "distance_m", "ttc_s")
# The safe following distance of Responsibility-Sensitive Safety: the ego speeds up for its response time and then
# brakes gently, while the one ahead brakes as hard as it can.
_RESPONSE_S, _SPEEDING_UP_MPS2, _OWN_BRAKING_MPS2, _OTHERS_BRAKING_MPS2 = 1.0, 3.5, 4.0, 8.0
_PATH_STEP_M, _MOST_PATH_POINTS = 0.5, 100_000
_BEYOND_M, _BEND_OVER_M = 300.0, 30.0
_PARALLEL_RAD = 0.03
_JUMP_MPS = 150.0  # any faster, and an actor was put elsewhere, not driven there


class _Ahead(NamedTuple):
    """A row for each actor: its gap, infinite unless it is in the ego's way, and its speed along that."""

    gap_m: Floats
    speed_mps: Floats


class Signals:
    """By name. A trace's own signal prevails over a ready one. Where nobody is near, distances are infinite."""

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self._tracks = {track.name: track for track in (*trace.actors, trace.ego) if trace.has_ego}

    def __getitem__(self, name: str) -> Floats:
        """Raises `InputError` where there is none, or none that has a value."""
        values = self.find(name)
        if np.isnan(values).all() and name.rpartition(".")[0] not in self._tracks:
            raise InputError(f"the trace's signal '{name}' has no value at any step.")
        return values

    def find(self, name: str) -> Floats:
        """The same, even if it never has a value."""
        trace, (actor, _, part) = self.trace, name.rpartition(".")
        if name in trace.signals:
            return np.asarray(trace.signals[name], dtype=float)
        if name == "time_s":
            return trace.time_s
        if name in READY and trace.has_ego:
            with np.errstate(all="ignore"):
                return np.where(np.isnan(trace.ego.x), np.nan, getattr(self, f"_{name}"))
        if actor in self._tracks and part in _OF_AN_ACTOR:
            track = self._tracks[actor]
            own = {"distance_m": self.distance_to, "ttc_s": self._ttc_with}.get(part)
            return np.where(np.isnan(trace.ego.x), np.nan, own(track)) if own else getattr(track, part)
        known = [
            *trace.signals,
            *READY * trace.has_ego,
            *(f"{n}.{p}" for n in self._tracks for p in _OF_AN_ACTOR),
        ]
        advice = "It comes by itself where a trace has actors." if name in READY else suggestion(name, known)
        raise InputError(f"the trace has no signal '{name}'. {advice}")

    @cached_property
    def _speed_mps(self) -> Floats:
        return np.asarray(self.trace.signals.get("speed_mps", self.trace.ego.speed_mps), dtype=float)

    @cached_property
    def _acceleration_mps2(self) -> Floats:
        return rate_of(self.trace.time_s, self._speed_mps)

    @cached_property
    def _jerk_mps3(self) -> Floats:
        time_s = self.trace.time_s
        if "acceleration_mps2" in self.trace.signals or len(time_s) < 3:
            return rate_of(time_s, self.find("acceleration_mps2"))
        # A step's acceleration belongs to its middle, which matters where steps are uneven.
        jerk = rate_of((time_s[1:] + time_s[:-1]) / 2, self._acceleration_mps2[1:])
        return np.append(jerk[0], jerk)

    @cached_property
    def _lateral_acceleration_mps2(self) -> Floats:
        return self._speed_mps * self._yaw_rate

    @cached_property
    def _yaw_rate(self) -> Floats:
        heading = self.trace.ego.heading
        return rate_of(self.trace.time_s, np.unwrap(np.nan_to_num(heading)) + 0 * heading)

    @cached_property
    def _distance_m(self) -> Floats:
        return self._least([self.distance_to(other) for other in self.trace.actors])

    @cached_property
    def _ttc_s(self) -> Floats:
        return self._least([self._ttc_with(other) for other in self.trace.actors])

    @cached_property
    def _lead_gap_m(self) -> Floats:
        return self._ahead.gap_m.min(axis=0)

    @cached_property
    def _lead_speed_mps(self) -> Floats:
        gaps, speeds = self._ahead
        return np.where(
            self._lead_gap_m < np.inf, np.take_along_axis(speeds, gaps.argmin(axis=0)[None], 0)[0], np.inf
        )

    @cached_property
    def _headway_s(self) -> Floats:
        gap = self._lead_gap_m
        return np.where(gap <= 0, 0.0, gap / np.abs(self._speed_mps))

    @cached_property
    def _rss_distance_m(self) -> Floats:
        return self._safe_distance(self._lead_speed_mps)

    @cached_property
    def _rss_margin_m(self) -> Floats:
        gaps, speeds = self._ahead
        return (gaps - self._safe_distance(speeds)).min(axis=0)

    def _safe_distance(self, others_speed: Floats) -> Floats:
        speed = np.abs(self._speed_mps)
        fastest = speed + _SPEEDING_UP_MPS2 * _RESPONSE_S
        own = (speed + fastest) / 2 * _RESPONSE_S + fastest**2 / (2 * _OWN_BRAKING_MPS2)
        return np.maximum(own - np.maximum(others_speed, 0) ** 2 / (2 * _OTHERS_BRAKING_MPS2), 0)

    def _least(self, series: list[Floats]) -> Floats:
        return np.min([np.full(len(self.trace.time_s), np.inf), *series], axis=0)

    def distance_to(self, other: Track) -> Floats:
        """At most 0 where they have met in the step that ends there."""
        gap = np.where(np.isnan(other.x), np.inf, gap_between(self.trace.ego, other))
        return np.where(self._unseen_contacts(other, gap), np.minimum(gap, 0.0), gap)

    def _unseen_contacts(self, other: Track, gap: Floats) -> Flags:
        """That the simulator reported, or that lie between two steps at which the boxes are clear."""
        time_s, ego = self.trace.time_s, self.trace.ego
        steps_s = np.diff(time_s, append=np.inf)
        drift = (
            np.diff(np.column_stack([other.x - ego.x, other.y - ego.y]), axis=0, append=np.nan)
            / steps_s[:, None]
        )
        in_passing = (
            (gap > 0) & (time_to_touch(ego, other, drift) <= steps_s) & (np.hypot(*drift.T) < _JUMP_MPS)
        )
        met = np.append(False, in_passing[:-1])
        reported = [e.time_s for e in self.trace.events if e.kind == "collision" and e.other == other.name]
        met[np.searchsorted(time_s, np.subtract(reported, 1e-6)).clip(max=len(met) - 1)] = True
        return met

    def _ttc_with(self, other: Track) -> Floats:
        closing = self._velocity(other) - self._velocity(self.trace.ego)
        soonest = np.where(np.isnan(other.x), np.inf, time_to_touch(self.trace.ego, other, closing))
        return np.where(self.distance_to(other) <= 0, 0.0, soonest)

    def _velocity(self, track: Track) -> Floats:
        return velocity_of(self.trace.time_s, track.x, track.y)

    @cached_property
    def _ahead(self) -> _Ahead:
        """In the ego's way is what lies on the path that it goes on to drive, or in line with it as it is."""
        ego, count = self.trace.ego, len(self.trace.time_s)
        gaps, speeds = [np.full(count, np.inf)], [np.zeros(count)]
        path = _Path(ego) if self.trace.actors and np.isfinite(ego.x).any() else None
        for other in self.trace.actors if path else ():
            assert path
            views = [path.view_of(other), self._view_in_line(other)]
            on_path, in_line = (_gap_ahead(ego, other, *view) for view in views)
            way = np.where(on_path <= in_line, views[0][2], views[1][2])
            velocity = np.nan_to_num(self._velocity(other))
            gaps.append(np.minimum(on_path, in_line))
            speeds.append(np.nan_to_num(velocity[:, 0] * np.cos(way) + velocity[:, 1] * np.sin(way)))
        return _Ahead(np.array(gaps), np.array(speeds))

    def _view_in_line(self, other: Track) -> tuple[Floats, Floats, Floats]:
        """As `_Path.view_of`, on the circle that the ego is on, for one that heads along it. NaN for any other."""
        ego = self.trace.ego
        turn = np.angle(np.exp(1j * (other.heading - ego.heading)))
        apart = (other.x - ego.x + 1j * (other.y - ego.y)) * np.exp(-1j * (ego.heading + turn / 2))
        along = apart.real / np.sinc(turn / 2 / np.pi)
        expected = np.nan_to_num(self._yaw_rate / np.maximum(self._speed_mps, 1.0)) * along
        is_in_line = np.abs(turn - expected) < _PARALLEL_RAD + np.abs(expected) / 5
        return np.where(is_in_line, along, np.nan), apart.imag, other.heading


def _gap_ahead(ego: Track, other: Track, along: Floats, across: Floats, way: Floats) -> Floats:
    cos, sin = np.abs(np.cos(other.heading - way)), np.abs(np.sin(other.heading - way))
    length, width = other.length_m * cos + other.width_m * sin, other.length_m * sin + other.width_m * cos
    is_in_way = (along > 0) & (np.abs(across) < (ego.width_m + width) / 2)
    return np.where(is_in_way, along - (ego.length_m + length) / 2, np.inf)


class _Path:
    """Where the ego drove, and on from there along its last bend. Points are complex numbers."""

    def __init__(self, ego: Track) -> None:
        present = np.isfinite(ego.x + ego.y + ego.heading)
        points, heading = (ego.x + 1j * ego.y)[present], np.unwrap(ego.heading[present])
        driven = np.append(0.0, np.cumsum(np.abs(np.diff(points))))
        self._driven = np.full(len(present), np.nan)
        self._driven[present] = driven
        end, step = driven[-1], max(_PATH_STEP_M, driven[-1] / _MOST_PATH_POINTS)
        bend = (heading[-1] - np.interp(end - _BEND_OVER_M, driven, heading)) / np.clip(
            end, 5.0, _BEND_OVER_M
        )
        beyond = np.arange(step, min(_BEYOND_M, 1.5 / (abs(bend) or 1e-9)), step)
        arc = beyond * np.sinc(bend * beyond / 2 / np.pi) * np.exp(1j * (heading[-1] + bend * beyond / 2))
        along = np.append(np.arange(0.0, end, step), end)
        self._along = np.append(along, end + beyond)
        self._points = np.append(np.interp(along, driven, points), points[-1] + arc)
        self._ways = np.append(np.interp(along, driven, heading), heading[-1] + bend * beyond)
        self._tree = KDTree(np.column_stack([self._points.real, self._points.imag]))

    def view_of(self, other: Track) -> tuple[Floats, Floats, Floats]:
        """How far ahead on the path it is, how far to the left of it, and which way the path runs there."""
        nearest = self._tree.query(np.nan_to_num(np.column_stack([other.x, other.y])))[1]
        apart = (other.x + 1j * other.y - self._points[nearest]) * np.exp(-1j * self._ways[nearest])
        return self._along[nearest] + apart.real - self._driven, apart.imag, self._ways[nearest]
