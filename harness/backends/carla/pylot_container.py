"""One container of Pylot: its options, the engine's commands and checks for it, and the files that go in."""

import io
import os
import shutil
import socket
import tarfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, StrictBool, StrictFloat, StrictInt, StrictStr, model_validator

from ....scenarios.errors import InputError
from ....scenarios.plugin import Check
from ...process.child import run_program
from ...process.watch import SpoiltRunError, Watch
from ..remedies import KNOWN_FAILURES, remedy_for
from ..supervised import Seconds
from .orders import BUILDINGS, TREES
from .town import TownOptions

WORKSPACE = "/home/erdos/workspace"
RESULTS = f"{WORKSPACE}/results"
_PYLOT = f"{WORKSPACE}/pylot"
_BUNDLED_CARLA, _OTHER_CARLA = f"{_PYLOT}/dependencies/CARLA_0.9.10.1", "/opt/carla-build"
_OURS = "hairpin"  # within the workspace
# Only an interactive shell would get these from the image.
_PYTHON_PATH = (
    _PYLOT,
    f"{_PYLOT}/dependencies",
    f"{_PYLOT}/dependencies/lanenet",
    f"{_BUNDLED_CARLA}/PythonAPI/carla",
    f"{_BUNDLED_CARLA}/PythonAPI/carla/dist/carla-0.9.10-py3.7-linux-x86_64.egg",
    f"{WORKSPACE}/{_OURS}",
)
# A build may be named by its outer folder. It lies on the engine's machine, so only the container can look.
_INTO_BUILD = 'if [ -d "$CARLA_HOME/LinuxNoEditor" ]; then CARLA_HOME="$CARLA_HOME/LinuxNoEditor"; fi; '
_CHECK_BUILD = (
    'for file in "$CARLA_HOME/CarlaUE4.sh" "$CARLA_HOME"/CarlaUE4/Binaries/Linux/CarlaUE4*Shipping; do '
    '[ -f "$file" ] || { echo "there is no $file" >&2; exit 1; }; '
    '[ -x "$file" ] || { echo "$file is not executable" >&2; exit 1; }; done'
)
_QUESTION_LIMIT_S, _TRIAL_LIMIT_S = 10.0, 120.0

# The observer uses these names too, and cannot import this module.
PYLOT_LOG, STEP_LOG, EVENT_LOG = "pylot.log", "steps", "events.csv"
FLAG_FILE, SCREEN_KEY = "pylot.conf", "Xauthority"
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
    # Both default to None, on which the predictor dies as soon as it tracks a vehicle.
    "prediction_num_past_steps": 10,
    "prediction_num_future_steps": 30,
}
#: Where the paper's configuration differs from Pylot's defaults.
_PAPERS_STACK = {
    "random_seed": 1337,
    "steer_gain": 1.0,
    "stop_at_uncontrolled_junctions": True,
    "obstacle_detection_min_score_threshold": 0.3,
    "obstacle_detection_gpu_memory_fraction": 0.2,
    "traffic_light_det_gpu_memory_fraction": 0.2,
    "perfect_depth_estimation": True,
    "perfect_segmentation": True,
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


class Container:
    """Its shell idles on Hairpin's pipe. So it ends, and is removed, even if Hairpin is killed."""

    def __init__(
        self, options: PylotOptions, rig: int, name: str, build: str | None = None, display: str | None = None
    ) -> None:
        self._options, self._name, self._build, self._display = options, name, build, display
        self._engine, self._rig = options.engine, rig
        # Ray and job schedulers hand out GPUs by this variable, which Docker ignores.
        given = [gpu for gpu in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",") if gpu]
        gpus = options.gpus or given
        self._gpus = f"device={gpus[rig % len(gpus)]}" if gpus else "all"

    def start(self, command: Sequence[str] = ("bash",)) -> list[str]:
        extra = ["--mount", f"type=bind,source={self._build},target={_OTHER_CARLA}"] if self._build else []
        if self._display:
            extra += ["--env", f"DISPLAY={self._display}", "--volume", "/tmp/.X11-unix:/tmp/.X11-unix"]
            # A key is for one host's name.
            extra += ["--env", f"XAUTHORITY={RESULTS}/{SCREEN_KEY}", "--hostname", socket.gethostname()]
        return [
            *(self._engine, "run", "--rm", "--interactive", "--init"),
            *("--name", self._name, "--label", "hairpin"),
            *("--gpus", self._gpus, "--env", "NVIDIA_DRIVER_CAPABILITIES=all", "--shm-size", "2g"),
            *extra,
            *self._options.run_arguments,
            *("--entrypoint", command[0], self._options.chosen_image, *command[1:]),
        ]

    def is_running(self) -> list[str]:
        return [self._engine, "inspect", "--format", "{{.State.Running}}", self._name]

    def unpack(self) -> list[str]:
        """As the container's own user, unlike `docker cp`."""
        return [self._engine, "exec", "--interactive", self._name, "tar", "-xmf", "-", "-C", WORKSPACE]

    def server(self) -> list[str]:
        if self._display:  # Pylot's script renders off screen
            launch = f'"$CARLA_HOME/CarlaUE4.sh" -opengl -windowed -world-port={CARLA_PORT}'
        else:
            launch = f"scripts/run_simulator.sh {CARLA_PORT}"
        return self._execute("bash", "-c", f"{_INTO_BUILD * bool(self._build)}exec bash {launch}")

    def observer(self, task: str, order_name: str) -> list[str]:
        return self._execute("python3", "-u", "-m", "in_container.observer", task, f"{RESULTS}/{order_name}")

    def pylot(self) -> list[str]:
        return self._execute("python3", "-u", "pylot.py", f"--flagfile={RESULTS}/{FLAG_FILE}")

    def collect(self, folder: Path) -> list[str]:
        return [self._engine, "cp", f"{self._name}:{RESULTS}/.", str(folder)]

    def remove(self) -> list[str]:
        return [self._engine, "rm", "--force", self._name]

    def essentials(self) -> Iterator[Check]:
        engine, image = self._engine, self._options.chosen_image
        if shutil.which(engine) is None:
            remedy = "Install Docker Engine and the NVIDIA Container Toolkit, as docs/how-to/pylot.md shows."
            yield Check("engine", "failed", f"There is no program '{engine}'", remedy)
            return
        works, said = _ask([engine, "version", "--format", "{{.Server.Version}}"])
        if not works:
            remedy = "Start it (sudo systemctl start docker). Check DOCKER_HOST, and that you may use it."
            yield Check("engine", "failed", f"The Docker engine does not answer ({said})", remedy)
            return
        yield Check("engine", "ok", f"version {said}")
        if _ask([engine, "image", "inspect", "--format", "{{.Id}}", image])[0]:
            yield Check("image", "ok", image)
        else:
            to_build = self._options.profile == "paper"
            remedy = "Build it as docs/how-to/pylot.md shows." if to_build else f"Run: {engine} pull {image}"
            yield Check("image", "failed", f"The image {image} is not on this machine", remedy)

    def trials(self) -> Iterator[Check]:
        """Each starts a container, so only `doctor` makes them."""
        works, said = self._try("nvidia-smi", "-L")
        if not works:
            remedy = KNOWN_FAILURES["gpu"].remedy
            yield Check("GPU runtime", "failed", f"A container gets no GPU ({said})", remedy)
            return
        yield Check("GPU runtime", "ok", said)
        code = "import carla, erdos; erdos.Operator; print(carla.__file__)"
        works, said = self._try("env", f"PYTHONPATH={':'.join(_PYTHON_PATH)}", "python3", "-c", code)
        remedy = remedy_for(said) or KNOWN_FAILURES["erdos"].remedy
        broken = Check("libraries", "failed", f"The image cannot load carla and erdos ({said})", remedy)
        yield Check("libraries", "ok", f"erdos, and the server's own client {said}") if works else broken
        for name, folder in self._options.builds.items():
            mounted = Container(self._options, self._rig, self._name, folder)
            works, said = mounted._try(
                "env", f"CARLA_HOME={_OTHER_CARLA}", "bash", "-c", _INTO_BUILD + _CHECK_BUILD
            )
            remedy = (
                f"Name the folder that holds CarlaUE4.sh or LinuxNoEditor/, and run: chmod -R +x {folder}"
            )
            unfit = Check(f"build {name}", "failed", f"{folder} cannot be started ({said})", remedy)
            yield Check(f"build {name}", "ok", folder) if works else unfit

    def _try(self, *command: str) -> tuple[bool, str]:
        try:
            return _ask(self.start(command), _TRIAL_LIMIT_S)
        finally:
            _ask(self.remove())

    def _execute(self, *command: str) -> list[str]:
        settings = {
            "PYLOT_HOME": _PYLOT,
            "CARLA_HOME": _OTHER_CARLA if self._build else _BUNDLED_CARLA,
            "PYTHONPATH": ":".join(_PYTHON_PATH),
        }
        environment = [word for name, value in settings.items() for word in ("--env", f"{name}={value}")]
        return [
            self._engine,
            "exec",
            "--interactive",
            "--workdir",
            _PYLOT,
            *environment,
            self._name,
            *command,
        ]


def flag_file(order: Mapping[str, Any], options: PylotOptions) -> str:
    stack = {"control": "mpc", "random_seed": order["seed"] or 1}  # Pylot ignores a seed of 0
    stack |= _PAPERS_STACK if options.profile == "paper" else {}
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
    }
    for role, presence in _PRESENCE.items():
        place = order["spawn_points"][role]
        flags[presence] = int(role in order["traffic"] and place is not None)
        flags[f"vehicle_in_{role}_two_wheeled"] = int(order["traffic"].get(role, False))
        flags[f"vehicle_in_{role}_spawn_point"] = place or 0
    return flags


def archive(results: Mapping[str, bytes]) -> bytes:
    """The observer, and files for the results folder, as a tar file for the workspace."""
    sources = sorted(Path(__file__).with_name("in_container").glob("*.py"))
    files = {f"{_OURS}/in_container/{path.name}": path.read_bytes() for path in sources}
    files |= {f"{Path(RESULTS).name}/{name}": content for name, content in results.items()}
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w", format=tarfile.USTAR_FORMAT) as tar:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            tar.addfile(entry, io.BytesIO(content))
    return packed.getvalue()


def _ask(command: Sequence[str], limit_s: float = _QUESTION_LIMIT_S) -> tuple[bool, str]:
    try:
        answer = run_program(command, Watch(limit_s, failure="no answer"))
    except SpoiltRunError as silence:
        return False, str(silence)
    return (True, answer.stdout.text.strip()) if answer.exit_code == 0 else (False, f"it {answer.obituary()}")
