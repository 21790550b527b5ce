"""Fits a profile to recorded runs with CMA-ES: the routes' parameters and the shared ones, in turns.

A parameter is searched in units of its `spread` around its `usual` value, and pays for moving. So what the
runs say nothing about stays as it usually is. No fit starts from the shipped profile, which would let the
runs that it was fitted to leak into a cross-validation.
"""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from ...scenarios.variables import Floats
from .batches import Simulator
from .driving import NO_ACTOR, PEDESTRIAN_ALLOWANCE_M, VEHICLE_ALLOWANCE_M, Driving
from .layout import CAR, EGO_HALF_LENGTH, TWO_WHEELER
from .profile import (
    ROUTE,
    ROUTE_NAMES,
    SHARED,
    Parameter,
    Profile,
    rounded,
    uncalibrated_profile,
    usual_route,
)
from .recordings import DISTANCE, Recordings
from .scene import half_length

Settings = Sequence[Mapping[str, float]]

_ROUTE_FITTED = [parameter for parameter in ROUTE.values() if parameter.spread]
_SHARED_FITTED = [parameter for parameter in SHARED.values() if parameter.spread]

_PRIOR_WEIGHT = 0.5
#: The three exits of a junction share their approach, so each also learns from the others' lead vehicles.
_OTHER_EXIT_WEIGHT = 0.5
_SEEDS = 4
_POPULATION = 24
#: Each turn: whose parameters, for how many generations, and the first step in spreads.
_TURNS = (
    ("routes", 60, 1.0),
    ("shared", 25, 0.5),
    ("routes", 50, 0.5),
    ("shared", 20, 0.25),
    ("routes", 40, 0.2),
)

_NOMINAL_BRAKING = 6.0  # m/s², to turn an impact speed into the room that was lacking
_VERDICT_BLUR_M = 0.5
_FLUKE_RATE = 0.02  # of real runs that no physics explains
#: A recorded collision doesn't say how much room was lacking. Counting it as a bare touch would put every
#: limit right beside the slowest speed known to collide, so it counts as much as a clear pass does.
_CLEARLY_HIT_M = -8.0

# What one unit of each miss weighs, against one nat of the verdict's log loss.
_DISTANCE_WEIGHT, _DURATION_WEIGHT, _PROGRESS_WEIGHT, _LANE_WEIGHT = 2.0, 4.0, 3.0, 0.7


def generations(effort: float) -> int:
    return sum(_scaled(count, effort) for _, count, _ in _TURNS)


def fit_profile(
    runs: Recordings, seed: int = 0, effort: float = 1.0, on_generation: Callable[[], object] = lambda: None
) -> Profile:
    rng = np.random.default_rng(seed)
    profile = _with_direct_readings(uncalibrated_profile(), runs)
    for whose, count, step in _TURNS:
        turn = _fit_routes if whose == "routes" else _fit_shared
        profile = turn(profile, runs, _Turn(rng, _scaled(count, effort), step, on_generation))
    return profile


def _scaled(count: int, effort: float) -> int:
    return max(round(count * effort), 1)


@dataclass(frozen=True)
class _Turn:
    rng: np.random.Generator
    generations: int
    step: float
    on_generation: Callable[[], object]

    def minimise(
        self,
        parameters: Sequence[Parameter],
        usuals: Settings,
        starts: Settings,
        misfit: Callable[[Floats], Floats],
    ) -> list[dict[str, float]]:
        """Several searches side by side. `misfit` takes values by candidate, search and parameter."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            from cma import CMAEvolutionStrategy

        spread, low, high = np.array([(p.spread, p.low, p.high) for p in parameters]).T
        usual, begin = (
            np.array([[one[p.name] for p in parameters] for one in given]) for given in (usuals, starts)
        )
        options = {"popsize": _POPULATION, "verbose": -9, "seed": np.nan, "randn": self._normal}
        searches = [CMAEvolutionStrategy(start, self.step, options) for start in (begin - usual) / spread]
        for _ in range(self.generations):
            asked = [search.ask() for search in searches]
            moves = np.array(asked).swapaxes(0, 1)
            cost = misfit(np.clip(usual + spread * moves, low, high))
            cost += _PRIOR_WEIGHT * (moves**2).sum(axis=-1) / 2
            for search, candidates, costs in zip(searches, asked, cost.T, strict=True):
                search.tell(candidates, costs.tolist())
            self.on_generation()
        # The misfit is noisy, so the middle of the search is a better answer than its luckiest candidate.
        best = np.clip(usual + spread * np.array([search.mean for search in searches]), low, high)
        return [{p.name: rounded(value) for p, value in zip(parameters, row, strict=True)} for row in best]

    def _normal(self, *shape: int) -> Floats:
        return self.rng.standard_normal(shape)


def _fit_routes(profile: Profile, runs: Recordings, search: _Turn) -> Profile:
    numbers = np.unique(runs.route)
    runs, own = _with_other_exits(runs, numbers)
    membership = runs.route[:, np.newaxis] == numbers
    # Weather and the rest matter so little that runs alike in route, lead and speed can share simulations.
    _, group = np.unique(Driving().likeness(runs.values), return_inverse=True)
    members = [np.flatnonzero(group == g) for g in range(group.max() + 1)]
    search_of_group = membership[[rows[0] for rows in members]].argmax(axis=1)
    simulator = Simulator(Driving())

    def misfit(candidates: Floats) -> Floats:
        rows = np.array([rows[search.rng.integers(len(rows), size=_SEEDS)] for rows in members])
        tried = candidates[:, search_of_group, np.newaxis]
        overrides = {p.name: tried[..., n] for n, p in enumerate(_ROUTE_FITTED)}
        simulated = _simulate(
            simulator, profile, runs, rows, search.rng.integers(2**31, size=rows.shape), overrides
        )
        simulated = {name: measured[:, group] for name, measured in simulated.items()}
        lead = _lead_misfit(runs, simulated) * np.where(own, 1, _OTHER_EXIT_WEIGHT)
        return (lead + _course_misfit(runs, simulated) * own) @ membership

    names = [ROUTE_NAMES[number] for number in numbers]
    fitted = search.minimise(
        _ROUTE_FITTED, [*map(usual_route, names)], [profile.routes[name] for name in names], misfit
    )
    routes = {name: {**profile.routes[name], **found} for name, found in zip(names, fitted, strict=True)}
    return replace(profile, routes={**profile.routes, **routes})


def _fit_shared(profile: Profile, runs: Recordings, search: _Turn) -> Profile:
    rows = np.repeat(np.arange(len(runs))[:, np.newaxis], 2, axis=1)
    simulator = Simulator(Driving())

    def misfit(candidates: Floats) -> Floats:
        seeds = search.rng.integers(2**31, size=rows.shape)
        totals = []
        for candidate in candidates[:, 0].tolist():
            tried = profile.changed(**{p.name: v for p, v in zip(_SHARED_FITTED, candidate, strict=True)})
            simulated = _simulate(simulator, tried, runs, rows, seeds, {})
            totals.append((_lead_misfit(runs, simulated) + _course_misfit(runs, simulated)).sum())
        return np.array(totals)[:, np.newaxis]

    return profile.changed(
        **search.minimise(_SHARED_FITTED, [uncalibrated_profile().shared], [profile.shared], misfit)[0]
    )


def _simulate(
    simulator: Simulator,
    profile: Profile,
    runs: Recordings,
    rows: Any,
    seeds: Any,
    overrides: Mapping[str, Floats],
) -> dict[str, Floats]:
    """The scenarios of `rows` under every candidate, which all get the same seeds."""
    shape = np.broadcast_shapes((1, *rows.shape), *(values.shape for values in overrides.values()))
    given = {**{name: numbers[rows] for name, numbers in runs.values.items()}, **overrides}
    values = {name: np.broadcast_to(numbers, shape).ravel() for name, numbers in given.items()}
    results = simulator.run(profile, values, np.broadcast_to(seeds, shape).ravel())
    return {name: measured.reshape(shape) for name, measured in results.columns.items()}


def _with_other_exits(runs: Recordings, routes: NDArray[np.intp]) -> tuple[Recordings, NDArray[np.bool_]]:
    """The runs, then those behind a lead at a junction once more for each other exit; and which are own."""
    shared = np.flatnonzero((runs.values["road_type"] == 3) & runs.has_lead)
    extended = runs.take(np.concatenate([np.arange(len(runs)), shared, shared]))
    shift = np.repeat([0, 1, 2], [len(runs), len(shared), len(shared)])
    extended.values["driving_task"] = (extended.values["driving_task"] + shift) % 3
    wanted = np.isin(extended.route, routes)
    return extended.take(wanted), shift[wanted] == 0


def _with_direct_readings(profile: Profile, runs: Recordings) -> Profile:
    """What the runs state outright: how far off the pavement and the nearest sign are, and the time limit."""

    def median(parameter: Parameter, readings: Floats) -> dict[str, float]:
        readings = readings[~np.isnan(readings)]
        if not len(readings):
            return {}
        return {parameter.name: rounded(np.clip(np.median(readings), parameter.low, parameter.high))}

    pavement = runs.measured["min_dist_with_pedestrians"] + PEDESTRIAN_ALLOWANCE_M
    sign = runs.measured["min_dist_static_obstacles"]
    routes = {}
    for number, name in enumerate(ROUTE_NAMES):
        here = runs.route == number
        routes[name] = {
            **profile.routes[name],
            **median(ROUTE["pavement_m"], pavement[here & (pavement < NO_ACTOR / 2)]),
            **median(ROUTE["sign_m"], sign[here]),
        }
    durations = runs.measured["duration_s"]
    cut_off = median(SHARED["time_limit_s"], durations[runs.measured["dist_traveled"] < 1])
    return Profile({**profile.shared, **cut_off}, routes)


def _lead_misfit(real: Recordings, simulated: Mapping[str, Floats]) -> Floats:
    """For the verdict and the distance to the lead.

    `simulated` is indexed by candidate, run and seed; the result by candidate and run.
    """
    two_wheeled = real.values["vehicle_in_front_two_wheeled"][:, np.newaxis]
    lengths = float(EGO_HALF_LENGTH) + np.where(two_wheeled, half_length(TWO_WHEELER), half_length(CAR))
    at_contact = np.maximum(lengths - VEHICLE_ALLOWANCE_M, 0)
    # Room to spare, or room lacking, is continuous across a collision. So a near miss points the way.
    lacking = simulated["impact_speed_mps"] ** 2 / (2 * _NOMINAL_BRAKING)
    room = np.maximum(simulated[DISTANCE] - at_contact, 0) - lacking
    real_room = np.maximum(real.measured[DISTANCE][:, np.newaxis] - at_contact, 0)
    collided = real.collided[:, np.newaxis]

    chance = _FLUKE_RATE + (1 - 2 * _FLUKE_RATE) * expit(-room / _VERDICT_BLUR_M).mean(axis=-1)
    verdict = -np.log(np.where(real.collided, chance, 1 - chance))
    miss = _squashed(room) - _squashed(np.where(collided, _CLEARLY_HIT_M, real_room))
    distance = np.where(collided, np.maximum(miss, 0), np.abs(miss)).mean(axis=-1)
    # As in the CRPS, credit for scatter between seeds; without it a fit would wish all flakiness away.
    outcomes = _squashed(np.maximum(room, _CLEARLY_HIT_M))
    distance -= np.abs(outcomes - np.roll(outcomes, 1, axis=-1)).mean(axis=-1) / 2
    return np.where(real.has_lead, verdict + _DISTANCE_WEIGHT * distance, 0)


def _course_misfit(real: Recordings, simulated: Mapping[str, Floats]) -> Floats:
    """For the duration, the progress and the lane keeping, where the run records them."""

    def miss(name: str, log_above: float | None = None) -> Floats:
        ours, theirs = simulated[name], np.maximum(real.measured[name][:, np.newaxis], 0)
        apart = ours - theirs if log_above is None else np.log((ours + log_above) / (theirs + log_above))
        return np.nan_to_num(np.abs(apart).mean(axis=-1))

    return (
        _DURATION_WEIGHT * miss("duration_s", log_above=1.0)
        + _PROGRESS_WEIGHT * miss("dist_traveled")
        + _LANE_WEIGHT * miss("max_dist_center_of_the_lane", log_above=0.2)
    )


def _squashed(room: Floats) -> Floats:
    """A metre matters more at two metres than at thirty."""
    return np.arcsinh(room / 3)
