"""What happens around the ego in a test, whatever the ego does.

A test's own trace will not do: it ends with the crash, and shows the others as the ego pushed them. A
stack that drives better needs to know how they would have gone on. So the scene runs again with the
ego out of the way. No driver, and so none of the user's code, plays a part.
"""

import logging
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from ....scenarios.errors import InputError, require_extra
from ....scenarios.plugin import Backend
from ....scenarios.sources.toml import load_space
from ....scenarios.space import Space
from ....scenarios.variables import Scenario
from ...backends.carla.town import TownBackend
from ...backends.highway import HighwayBackend
from ...backends.known_spaces import check_within
from ...backends.logs import RUNS
from ...backends.sim import SimBackend, SimOptions
from ...results.record import Record
from ...simulator import cpu
from ...simulator.arithmetic import FAR, F
from ...simulator.layout import BLOCK, CAREFUL_DRIVER, STEP_S, WIDTH, Rules
from ...simulator.matching import SCENES, columns_of_scenarios, scene_for
from ...simulator.profile import Profile, load_profile
from ...simulator.scene import Scene
from ...simulator.tracing import build_trace
from .stagings import Staging
from .town_staging import in_its_town

log = logging.getLogger(__name__)

_OUT_OF_THE_WAY_M = 1000.0


Stager = Callable[[Scenario, int], Staging]


def stager_for(record: Record) -> Stager:
    """It raises `InputError` for a scenario with a value that cannot be staged."""
    rig = record.plan and record.plan.rig
    declared = rig.declared if rig else Backend
    if issubclass(declared, TownBackend):
        return partial(in_its_town, record.source / RUNS)
    space = replace(record.space, requirements=())  # what was measured changes nothing on the road
    highway = load_space("highway")
    if issubclass(declared, HighwayBackend) or _is_like(space, highway.name, highway.names):
        check_within(space, highway, "highway")
        require_extra("highway", "highway_env")
        return _on_highway
    if not declared.knows_the_scene and not any(
        _is_like(space, scene.name, tuple(scene.variables)) for scene in SCENES
    ):
        known = ", ".join(scene.name for scene in SCENES)
        raise InputError(
            f"--format openscenario: Hairpin does not know the road and the actors of the space '{space.name}'. "
            f"It can stage {known} and highway, and spaces with their variables. Use --format json."
        )
    scene = scene_for(space)
    if rig and issubclass(declared, SimBackend):
        with rig.at_home():
            options = SimOptions.parse(rig.backend.options, "backend sim")
            profile = load_profile(rig.backend.use.partition(":")[2] or options.profile)
    else:
        profile = load_profile(None)
        log.warning(
            "These tests come from %s. Their roads and the others' timing are those of Hairpin's simulator.",
            rig.backend.kind if rig else "a table",
        )
    return partial(_on_sim, scene, profile, bool(rig and rig.driver not in (None, "pylot")))


def _is_like(space: Space, name: str, variables: tuple[str, ...]) -> bool:
    """A few names in common, such as `side` and `gap_m`, may be chance."""
    own = set(space.names)
    return own == set(variables) or (space.name == name and own <= set(variables))


def _on_sim(scene: Scene, profile: Profile, has_more_time: bool, scenario: Scenario, seed: int) -> Staging:
    values, refusals = columns_of_scenarios(scene, [scenario])
    if refusals:
        raise InputError(refusals[0])
    columns = {name: np.repeat(numbers, WIDTH) for name, numbers in values.items()}
    blocks, _ = scene.stage(columns, np.full(WIDTH, seed, np.uint64), profile)
    if has_more_time:  # as every driver has but the calibrated one
        scene.give_time(blocks)
    speed, target_speed, limit_s = (
        float(blocks[key][0, 0]) for key in ("speed", "target_speed", "time_limit")
    )
    blocks["d"], blocks["right_edge"], blocks["speed"], blocks["engine"] = -_OUT_OF_THE_WAY_M, -FAR, 0, 0

    snapshots, taken = np.empty(math.ceil(limit_s / STEP_S) + 2, BLOCK), []

    def watch(step: int) -> None:
        # As bytes, because numpy copies a record field by field.
        snapshots[step : step + 1].view(np.uint8)[:] = blocks.view(np.uint8)
        taken.append(step)

    cpu.run_stepwise(blocks, Rules(F(profile.shared["delay_s"]), CAREFUL_DRIVER, scene.encounter), watch)
    snapshots = snapshots[: len(taken)]
    snapshots["d"], snapshots["speed"] = 0, speed
    conditions = scene.conditions({name: float(numbers[0]) for name, numbers in values.items()})
    return Staging(build_trace(snapshots, scene, conditions), target_speed)


def _on_highway(scenario: Scenario, seed: int) -> Staging:
    """Here the traffic reacts to the ego, so highway-env's driver takes part, but can hit nothing."""
    from ...backends import highway_scene

    space = load_space("highway")
    for name, value in scenario.items():
        if math.isnan((variable := space.variables[space.column(name)]).code(value)):
            raise InputError(f"{name} is {value!r}, but highway takes {variable.describe()}.")
    trace = highway_scene.trace(scenario, seed, ghost=True)
    return Staging(trace, float(trace.ego.speed_mps[0]))
