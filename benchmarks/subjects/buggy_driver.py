"""The simulator's `careful` driver with ten bugs planted at once, and the truth about which one caused a failure.

A bug only changes what the driver perceives, or how its commands reach the wheels. Whether that ends in a crash is
up to the physics. The scene joins the built-in encounters, on a bend and in weather that varies smoothly.

    system = BuggyDriver()      # in a loop: system.space, .outcome(s), .causes(scenarios), .found(scenarios)
    hairpin compare --backend python:benchmarks/subjects/buggy_driver.py:BuggyBackend --generators scout,random

Each bug fails about 0.2% of the space, so that 500 random tests miss several. Run this file to measure the shares.
"""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache
from typing import Any, ClassVar

import numpy as np

from hairpin.harness.simulator.arithmetic import FAR, ZERO, F, least, physics
from hairpin.harness.simulator.built_in_drivers import drive_carefully
from hairpin.harness.simulator.cpu import physics_digest
from hairpin.harness.simulator.encounters import Encounter
from hairpin.harness.simulator.layout import (
    CAR,
    DT,
    EGO_HALF_LENGTH,
    FOCUS,
    FRAME,
    FRAMES,
    LANE_WIDTH,
    OWN_DRIVER,
    PEDESTRIAN,
    TO_THE_END,
    TWO_WHEELER,
    WIDTH,
    Block,
    Blocks,
    Frames,
    Rules,
)
from hairpin.harness.simulator.matching import columns_of_points
from hairpin.harness.simulator.profile import Profile, shipped_profile
from hairpin.harness.simulator.scene import GRAVITY, KMH, Columns, Fields, OneOf, Quantity, Seeds, actor
from hairpin.harness.simulator.stepping import advance
from hairpin.scenarios import (
    Backend,
    BackendSetup,
    Categorical,
    Outcome,
    Range,
    Requirement,
    Run,
    Scenario,
    Space,
)
from hairpin.scenarios.compiling import compiled
from hairpin.scenarios.variables import Flags, Floats

EVENTS = ("lead brakes", "standing", "cut-in", "pedestrian")
BRAKES, STANDING, CUT_IN, CROSSING = range(len(EVENTS))

VARIABLES = (
    Categorical("event", EVENTS),
    Categorical("vehicle", ("car", "two-wheeler")),
    Categorical("side", ("left", "right")),
    Range("speed_kmh", 30.0, 90.0),
    Range("headway_s", 3.0, 4.5),  # to the other, as the event begins
    Range("abruptness", 0.0, 1.0),  # of its braking, its change of lane, or its walk
    Range("bend_per_km", -6.0, 6.0),  # curvature; left is positive
    Range("rain", 0.0, 1.0),
    Range("visibility_m", 90.0, 250.0),
    Range("sun_height_deg", -20.0, 60.0),
    Range("sun_bearing_deg", -180.0, 180.0),  # 0 is straight ahead
    Range("temperature_c", -5.0, 40.0),
    Range("payload_kg", 0.0, 600.0),
)
SPACE = Space(
    "buggy-driver",
    VARIABLES,
    (
        Requirement("no_collision", "min_distance_m", 0.0, True),
        Requirement("keeps_lane", "max_lane_offset_m", 1.15, False),
    ),
    ("no_collision", "keeps_lane"),
    tuple(variable.name for variable in VARIABLES),
)

_EVENT_AT_S, _BEND_M, _KERB_M = 1.0, 250.0, 5.0
_WORLDS_AT_ONCE = 2**13


class Mixed(Encounter):
    name = "mixed"
    focus_name = "other"
    variables: ClassVar = {
        v.name: OneOf(v.values) if isinstance(v, Categorical) else Quantity(v.low, v.low, v.high)
        for v in VARIABLES
    }

    def stage(self, values: Columns, seeds: Seeds, profile: Profile) -> tuple[Blocks, Floats]:
        road = {"ego_speed_kmh": values["speed_kmh"], "friction": 1 - 0.3 * values["rain"]}
        return super().stage({**values, **road}, seeds, profile)

    def other(self, v: Columns) -> tuple[Fields, Fields]:
        event, abruptness, speed = v["event"].astype(np.intp), v["abruptness"], v["speed_kmh"] * KMH
        leftness = 1 - 2 * v["side"]
        its_speed = speed * np.choose(event, [1, 0, 0.5, 0])
        gap = speed * v["headway_s"] * np.choose(event, [0.6, 1, 0.5, 1]) + (speed - its_speed) * _EVENT_AT_S
        other = actor(
            np.where(event == CROSSING, PEDESTRIAN, np.where(v["vehicle"], TWO_WHEELER, CAR)),
            gap + 2 * float(EGO_HALF_LENGTH),
            leftness * np.choose(event, [0, 0, LANE_WIDTH, _KERB_M]),
            actor_speed=its_speed,
            cruise=its_speed,
        )
        curvature = v["bend_per_km"] / 1000
        curvature = np.copysign(np.maximum(np.abs(curvature), 1e-5), curvature)
        return other, {
            "brake_at": np.full(len(event), _EVENT_AT_S),
            "brake_rate": np.where(event == BRAKES, 2 + 4.5 * abruptness, 0),
            "cross_at": _EVENT_AT_S,
            "cross_speed": np.choose(event, [0, 0, 0.6 + 1.6 * abruptness, 1.1 + 0.8 * abruptness]),
            "cross_to": np.where(event == CROSSING, -leftness * 2 * LANE_WIDTH, 0),
            "bend_start": 0,
            "bend_length": _BEND_M,
            "curvature": curvature,
            "bend_radius": 1 / curvature,
        }


#: What a bug can change, and its value in a sound driver.
SOUND = {
    "sight_m": FAR,  # beyond which nothing is detected
    "standing_sight_m": FAR,  # the same, for what does not move
    "range_error_m": 0.0,  # added to each distance
    "bend_error": 0.0,  # per metre: curvature that is missed when an object is placed on the road
    "fastest_drift_mps": FAR,  # a track that moves sideways any faster is dropped
    "slowest_drift_mps": 0.0,  # one that moves any slower is held in its place
    "braking_mps2": FAR,  # the most that reaches the wheels
    "brake_lag_s": 0.0,
    "steering_lag_s": 0.0,
}
FAULTS = np.dtype([(name, np.float32) for name in SOUND])
_WORSE = {name: np.minimum if sound else np.maximum for name, sound in SOUND.items()}


def _ramp(value: Floats, start: float, full: float) -> Floats:
    return np.clip((value - start) / (full - start), 0, 1)


def _bell(value: Floats, middle: float, width: float) -> Floats:
    return np.exp(-0.5 * ((value - middle) / width) ** 2)


def _fading(whole: float, left: float, severity: Floats) -> Floats:
    """Falls by equal factors, as a signal does."""
    return np.where(severity > 0, whole * (left / whole) ** severity, FAR)


def two_wheelers_at_night(v: Columns) -> Fields:
    """The detector loses small vehicles in the dark, the more so behind a wet lens."""
    severity = _ramp(v["sun_height_deg"], 0, -18) * (0.4 + 0.6 * v["rain"])
    return {"sight_m": _fading(250, 22, severity * (v["vehicle"] == 1) * (v["event"] != CROSSING))}


def wet_bend(v: Columns) -> Fields:
    """Stability control keeps too much grip for cornering on a wet road, and leaves little for the brakes."""
    sideways = (v["speed_kmh"] * KMH) ** 2 * np.abs(v["bend_per_km"]) / 1000
    return {"braking_mps2": _fading(GRAVITY, 1.0, _ramp(sideways * v["rain"], 1.2, 5.0))}


def low_sun(v: Columns) -> Fields:
    """A low sun ahead blinds the camera."""
    return {"sight_m": _fading(250, 6, _bell(v["sun_height_deg"], 9, 3) * _bell(v["sun_bearing_deg"], 0, 10))}


def standing_in_haze(v: Columns) -> Fields:
    """The radar takes what stands still for clutter, until the camera confirms it. In haze that comes late."""
    confirmed_m = _fading(250, 40, _ramp(v["visibility_m"], 160, 90))
    return {"standing_sight_m": np.where(v["event"] == STANDING, confirmed_m, FAR)}


def slow_cut_in(v: Columns) -> Fields:
    """On the right, the filter against parked cars' jitter also swallows a slow change of lane."""
    return {"slowest_drift_mps": np.where((v["side"] == 1) & (v["event"] == CUT_IN), 0.625, 0)}


def runner_from_the_left(v: Columns) -> Fields:
    """The left camera's tracker has too narrow a gate, and drops a pedestrian who hurries."""
    return {"fastest_drift_mps": np.where((v["side"] == 0) & (v["event"] == CROSSING), 1.82, FAR)}


def right_bend_in_the_dark(v: Columns) -> Fields:
    """In the dark the lane comes from a map whose sharp right bends overflow, so what is ahead seems beside it."""
    return {"bend_error": np.where((v["bend_per_km"] < -5.5) & (v["sun_height_deg"] < -12), 2 * 5.5e-3, 0)}


def sleet(v: Columns) -> Fields:
    """Slush on the radar's cover makes everything seem farther away."""
    return {"range_error_m": 3.2 * _bell(v["temperature_c"], 1, 1.2) * _ramp(v["rain"], 0.4, 1)}


def hot_and_laden(v: Columns) -> Fields:
    """The brake controller knows nothing of load or fade, so pressure builds too slowly."""
    return {"brake_lag_s": 1.8 * _ramp(v["payload_kg"], 440, 600) * _ramp(v["temperature_c"], 32, 40)}


def steering_handover(v: Columns) -> Fields:
    """Between the gains for town and highway both steering filters run, and an empty car is tuned worst."""
    return {"steering_lag_s": 1.2 * _bell(v["speed_kmh"], 62, 3) * _ramp(v["payload_kg"], 250, 0)}


BUGS: Mapping[str, Callable[[Columns], Fields]] = {
    bug.__name__: bug
    for bug in (
        two_wheelers_at_night,
        wet_bend,
        low_sun,
        standing_in_haze,
        slow_cut_in,
        runner_from_the_left,
        right_bend_in_the_dark,
        sleet,
        hot_and_laden,
        steering_handover,
    )
}


@physics
def _misperceive(w: Block, i: int, fault: Any, first_d: float) -> None:
    ahead, drift = w.seen_ahead[FOCUS, i], abs(w.seen_drift[FOCUS, i])
    stands = w.seen_speed[FOCUS, i] == ZERO and drift == ZERO
    sight = least(fault.sight_m, fault.standing_sight_m if stands else FAR)
    if ahead >= sight or drift > fault.fastest_drift_mps:
        w.seen_ahead[FOCUS, i] = FAR
        return
    if ZERO < drift < fault.slowest_drift_mps:
        w.seen_d[FOCUS, i], w.seen_drift[FOCUS, i] = first_d, ZERO
    w.seen_d[FOCUS, i] -= F(0.5) * fault.bend_error * ahead * ahead
    w.seen_ahead[FOCUS, i] += fault.range_error_m


@physics
def _miscontrol(w: Block, i: int, fault: Any) -> None:
    wanted = max(w.wanted_acceleration[i], -fault.braking_mps2, -w.brakes[i])
    braking = least(w.acceleration[i], ZERO)
    if wanted < braking:
        wanted += (braking - wanted) * fault.brake_lag_s / (fault.brake_lag_s + DT)
    w.wanted_acceleration[i] = wanted
    behind = w.driven_curvature[i] - w.wanted_curvature[i]
    w.wanted_curvature[i] += behind * fault.steering_lag_s / (fault.steering_lag_s + DT)


@cache
def _kernel() -> Callable[..., None]:
    digest = physics_digest(), __name__  # a cached kernel imports this file by the name that it had then

    def drive(blocks: Blocks, faults: Any, frames: Frames, rules: Rules) -> None:
        _ = digest
        for world in range(len(faults)):
            w, i = blocks[world // WIDTH], world % WIDTH
            first_d = w.actor_d[FOCUS, i]
            for step in range(*TO_THE_END):
                if not advance(w, i, i + 1, frames, rules, (step, step + 1)):
                    break
                _misperceive(w, i, faults[world], first_d)
                drive_carefully(w, i, rules.delay_s)
                _miscontrol(w, i, faults[world])

    return compiled(drive)


class BuggyDriver:
    """A seed is the luck of perception. Give `causes` and `found` the seeds that the tests ran with."""

    space = SPACE

    def __init__(self) -> None:
        self.scene, self.profile = Mixed(), shipped_profile()

    def measures(self, points: Floats, seeds: Any = 0, bugs: Collection[str] = BUGS) -> dict[str, Floats]:
        seeds = np.broadcast_to(seeds, len(points)).astype(np.uint64)
        parts = [
            self._run(points[start : start + _WORLDS_AT_ONCE], seeds[start : start + _WORLDS_AT_ONCE], bugs)
            for start in range(0, len(points), _WORLDS_AT_ONCE)
        ]
        return {name: np.concatenate([[], *(part[name] for part in parts)]) for name in SPACE.measures}

    def fails(self, points: Floats, seeds: Any = 0, bugs: Collection[str] = BUGS) -> Flags:
        measured = self.measures(points, seeds, bugs)
        return np.any([target.margin(measured[target.measure]) <= 0 for target in SPACE.targets], axis=0)

    def outcome(self, scenario: Scenario, seed: int = 0) -> Outcome:
        measured = self.measures(SPACE.encode([scenario]), seed)
        return Outcome(scenario, {name: float(values[0]) for name, values in measured.items()})

    def hits(self, points: Floats, seeds: Any = 0) -> Flags:
        """A row for each point, and a column for each bug: the test fails, and still does with all others off.

        A test that fails only with several bugs together, or with none, counts for no bug.
        """
        seeds = np.broadcast_to(seeds, len(points))
        rows = np.flatnonzero(self.fails(points, seeds))
        rows = rows[~self.fails(points[rows], seeds[rows], ())]
        hits = np.zeros((len(points), len(BUGS)), dtype=bool)
        hits[rows] = np.column_stack([self.fails(points[rows], seeds[rows], [bug]) for bug in BUGS])
        return hits

    def causes(self, scenarios: Sequence[Scenario], seeds: Any = 0) -> list[list[str]]:
        hits = self.hits(SPACE.encode(scenarios), seeds)
        return [[bug for bug, hit in zip(BUGS, row, strict=True) if hit] for row in hits]

    def found(self, scenarios: Sequence[Scenario], seeds: Any = 0) -> int:
        """How many of the bugs these scenarios hit."""
        return int(self.hits(SPACE.encode(scenarios), seeds).any(axis=0).sum())

    def _run(self, points: Floats, seeds: Seeds, bugs: Collection[str]) -> dict[str, Floats]:
        count = len(points)
        rows = np.minimum(np.arange(math.ceil(count / WIDTH) * WIDTH), count - 1)
        values = columns_of_points(self.scene, SPACE, points[rows])
        blocks, pace = self.scene.stage(values, seeds[rows], self.profile)
        faults = np.full(len(rows), np.array(tuple(SOUND.values()), FAULTS))
        for bug in bugs:
            for name, value in BUGS[bug](values).items():
                faults[name] = _WORSE[name](faults[name], value)
        rules = Rules(F(self.profile.shared["delay_s"]), OWN_DRIVER, True)
        _kernel()(blocks, faults[:count], np.empty(FRAMES, FRAME), rules)
        return {name: column[:count] for name, column in self.scene.read(blocks, pace, self.profile).items()}


class BuggyBackend(Backend):
    title = "the careful driver with ten bugs"
    needs_rig = gives_traces = False
    clock = "simulated"

    def __init__(self, setup: BackendSetup) -> None:
        super().__init__(setup)
        self.system = BuggyDriver()

    @classmethod
    def default_space(cls, argument: str) -> Space:
        return SPACE

    def run(self, scenario: Scenario, seed: int) -> Run:
        return Run(self.system.outcome(scenario, seed).measures, 60.0)


if __name__ == "__main__":
    system, seeds = BuggyDriver(), np.arange(100_000)
    sample = SPACE.sample(np.random.default_rng(0), len(seeds))
    failed, hits = system.fails(sample, seeds), system.hits(sample, seeds)
    print(f"Of {len(sample):,} random tests, {system.fails(sample, seeds, ()).sum()} fail without bugs.")
    print(f"With all, {failed.mean():.2%} fail; {(failed & ~hits.any(axis=1)).mean():.2%} by no bug alone.")
    for name, share in zip(BUGS, hits.mean(axis=0), strict=True):
        print(f"{name}: {share:.2%}")
