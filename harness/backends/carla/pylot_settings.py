"""The options of the `pylot` backend, and the flag file of one test."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, StrictBool, StrictFloat, StrictInt, StrictStr, model_validator

from ....scenarios.errors import InputError
from ..supervised import Seconds
from .orders import BUILDINGS, TREES
from .town import TownOptions

WORKSPACE = "/home/erdos/workspace"
RESULTS = f"{WORKSPACE}/results"
# The observer uses these names too, and cannot import this module.
RECORDING, PYLOT_LOG, STEP_LOG, EVENT_LOG = "recording.log", "pylot.log", "steps", "events.csv"
FLAG_FILE = "pylot.conf"
#: Within the container, whose network is its own: so rigs need no ports of the host's.
CARLA_PORT, TRAFFIC_PORT = 2000, 8000

_IMAGES = {"upstream": "erdosproject/pylot:v0.3.2", "paper": "hairpin-pylot-paper"}
_PEDESTRIANS = 18
_NETWORKS = {
    "obstacle_detection": True,
    "simulator_obstacle_detection": False,
    "traffic_light_detection": True,
    "simulator_traffic_light_detection": False,
    "obstacle_tracking": True,
    "tracker_type": "deep_sort",
    "prediction": True,
    "prediction_type": "r2p2",
}
_PRESENCE = {
    "front": "vehicle_in_front",
    "adjacent": "vehicle_in_adjcent_lane",
    "opposite": "vehicle_in_opposite_lane",
}

Word = Annotated[StrictStr, Field(pattern=r"^[^\s\-\x00][^\s\x00]*$")]
Line = Annotated[StrictStr, Field(pattern=r"^[^\r\n\x00]*$")]
FlagName = Annotated[StrictStr, Field(pattern=r"^[A-Za-z]\w*$")]
HostFolder = Annotated[StrictStr, Field(pattern=r'^/[^,"\r\n\x00]*$')]


class PylotOptions(TownOptions):
    profile: Literal["upstream", "paper"] = "upstream"
    image: Word | None = None
    engine: StrictStr = "docker"
    gpus: list[Word] = []  # noqa: RUF012 (one for each rig in turn; default: all for each)
    run_arguments: list[Line] = []  # noqa: RUF012 (more for `docker run`)
    perception: Literal["networks", "ground-truth"] = "networks"
    flags: dict[FlagName, StrictBool | StrictInt | StrictFloat | Line] = {}  # noqa: RUF012
    drive_wall_s: Seconds = 660.0
    #: The paper's CARLA builds without some scenery, as folders on the engine's machine.
    builds: dict[Literal["no_trees", "no_buildings", "neither"], HostFolder] = {}  # noqa: RUF012

    @model_validator(mode="after")
    def _builds_cover_every_case(self) -> Self:
        if len(self.builds) == 2 or set(self.builds) == {"neither"}:
            raise ValueError("builds: give no_trees or no_buildings alone, or both together with neither")
        return self

    @property
    def chosen_image(self) -> str:
        return self.image or _IMAGES[self.profile]

    @property
    def unchangeable(self) -> dict[str, int]:
        builds = ((TREES, "no_trees"), (BUILDINGS, "no_buildings"))
        return {variable: 1 for variable, build in builds if build not in self.builds}

    def build_without(self, hidden: list[str]) -> str | None:
        builds: Mapping[Any, str] = self.builds
        return builds.get("neither" if len(hidden) == 2 else f"no_{hidden[0]}") if hidden else None


def flag_file(order: Mapping[str, Any], options: PylotOptions) -> str:
    stack = {"control": "mpc", "random_seed": order["seed"] or 1}  # Pylot ignores a seed of 0
    scene = {
        "evaluation": True,
        "simulator_port": CARLA_PORT,
        "carla_traffic_manager_port": TRAFFIC_PORT,
        "goal_location": ",".join(map(str, order["goal"])),
        "target_speed": round(order["speed_kmh"] / 3.6, 4),
        "log_file_name": f"{RESULTS}/{PYLOT_LOG}",
        "csv_log_file_name": f"{RESULTS}/{EVENT_LOG}",
        **(_paper_flags(order) if options.profile == "paper" else {"scenario_runner": True}),
    }
    if clash := sorted(scene.keys() & options.flags.keys()):
        raise InputError(f"backend pylot: flags: Hairpin sets {clash[0]} for each test. Remove it.")
    patience = {"simulator_timeout": round(options.rpc_timeout_s)}
    flags = stack | patience | (_NETWORKS if options.perception == "networks" else {}) | options.flags | scene
    return "".join(
        f"--{'' if value else 'no'}{name}\n" if isinstance(value, bool) else f"--{name}={value}\n"
        for name, value in flags.items()
    )


def _paper_flags(order: Mapping[str, Any]) -> dict[str, Any]:
    """That Pylot stages the scene itself. The misspelt names are its own."""
    flags = {
        "simulator_town": int(order["town"].removeprefix("Town")),
        "simulator_weather": order["weather"],
        "night_time": int(order["night"]),
        "simulator_spawn_point_index": order["spawn_points"]["hero"],
        "simulator_num_people": _PEDESTRIANS if order["pedestrians"] else 0,
        "simulator_num_vehicles": 0,
        "log_fil_name": f"{RESULTS}/{STEP_LOG}",
        "simulation_recording_file": f"{RESULTS}/{RECORDING}",
    }
    for role, presence in _PRESENCE.items():
        place = order["spawn_points"][role]
        flags[presence] = int(role in order["traffic"] and place is not None)
        flags[f"vehicle_in_{role}_two_wheeled"] = int(order["traffic"].get(role, False))
        flags[f"vehicle_in_{role}_spawn_point"] = place or 0
    return flags
