"""`carla://HOST:PORT`: Hairpin stages the scene, ticks the world and measures. Each run is a child process."""

import shutil
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import Field, StrictBool, StrictStr

from ....scenarios.errors import BackendUnusableError, InputError
from ....scenarios.plugin import BackendSetup, Check, Preview
from ....scenarios.seeds import derive_seed
from ....scenarios.variables import Scenario
from ...drivers.choice import choose_driver
from ...drivers.hosted import HostedDriver
from ...process.child import Program, command_words, run_program
from ...process.watch import SpoiltRunError, Watch
from ..logs import RECORDING, next_folder
from ..remedies import KNOWN_FAILURES, remedy_for
from ..supervised import Port, RunCount, is_free, is_listening, port_of_rig, require
from .orders import ROUTES
from .town import ORDER, RESULT, TownBackend, TownOptions, order_text, read_result, stored_order

_EPISODE = [sys.executable, "-P", "-m", f"{__package__}.episode"]
_TIDYING_GRACE_S, _SERVER_GRACE_S = 15.0, 10.0
_PROBE_LIMIT_S = 5.0

_DEFAULT_HOST, _DEFAULT_PORT = "localhost", 2000
_VOLUME = "/hairpin-recordings"  # as docker/compose.carla.yaml mounts it


class CarlaOptions(TownOptions):
    #: The command that starts the server, with {port} for its port. Without it, the server is the user's.
    server: list[StrictStr] | StrictStr | None = None
    restart_every: RunCount = 20
    traffic_port: Port = 8000
    step_s: Annotated[float, Field(ge=0.01, le=0.1)] = 0.05
    spawn_points: Literal["published", "derived"] = "published"
    layers: StrictBool | None = None
    record: StrictBool = True
    recordings: StrictStr = ""  # a folder on the server
    check_version: StrictBool = True
    pace: Annotated[float, Field(gt=0, le=1000)] = 1.0
    lockstep: StrictBool = False


class CarlaBackend(TownBackend):
    Options = CarlaOptions
    title = "a CARLA server"
    takes_driver = True
    built_in_drivers = ("autopilot",)

    def __init__(self, setup: BackendSetup) -> None:
        self._options = options = CarlaOptions.parse(setup.options, "backend carla")
        super().__init__(setup, "carla", options, options.restart_every if options.server else 0)
        self._host, first_port = _address(setup.argument)
        self._port = port_of_rig(first_port, setup.rig)
        self._traffic_port = port_of_rig(options.traffic_port, setup.rig)
        self._driver = choose_driver(setup.driver, "carla", self.built_in_drivers, runs_commands=True)
        self.stack_log = "driver-last.log" if self._driver.command else "client.log"
        if self._driver.function is not None:
            with closing(HostedDriver(self._driver.function, setup.python)) as driver:
                driver.check()  # not only after the town has loaded
        words = command_words(options.server, "backend carla: server") if options.server else []
        self._server_command = [word.replace("{port}", str(self._port)) for word in words]
        if setup.rig and words == self._server_command != []:
            raise InputError("backend carla: each worker's `server` needs its own port. Write {port} in it.")
        self._server: Program | None = None
        self._answered = False
        if not setup.offline:
            require(self._essentials())

    def order(self, scenario: Scenario, seed: int) -> dict[str, Any]:
        options = self._options
        # A client that connects after a layer was unloaded can crash the server.
        layers = self._driver.command is None if options.layers is None else options.layers
        chosen = options.model_dump(include={"step_s", "pace", "lockstep"})
        rest = {
            "python": self.setup.python,
            "layers": layers,
            "traffic_port": self._traffic_port,
            "trust_spawn_points": False,
            "derive_starts": options.spawn_points == "derived",
        }
        return super().order(scenario, seed) | self._reach() | self._driver._asdict() | chosen | rest

    def start_rig(self, held: ExitStack) -> None:
        """Starts the server if it is Hairpin's. One that is not is given time to come back after a crash."""
        if self._answered:  # the constructor has just asked
            self._answered = False
            return
        place = f"The server at {self._host}:{self._port}"
        watch = self.watch(self._options.startup_s, failure=f"{place} did not answer")
        if self._server_command:
            self._server = held.enter_context(
                Program(self._server_command, given=b"", directory=self.directory, grace_s=_SERVER_GRACE_S)
            )
        found: dict[str, Any] = {}

        def answers() -> bool:
            if self._server and self._server.ended:
                problem = f"While starting, the server {self._server.obituary()}."
                raise SpoiltRunError(f"{problem} {remedy_for(problem, self._server.stderr.text)}")
            with suppress(SpoiltRunError):
                found.update(self._probe() if is_listening(self._host, self._port) else {})
            return bool(found)

        watch.until(answers)
        require(self._server_checks(found))

    def drive(self, order: dict[str, Any], folder: Path, watch: Watch) -> dict[str, Any]:
        try:
            return self._carry_out("drive", order | self._recording(folder), folder, watch)
        finally:
            if self._server:
                with suppress(OSError):
                    (folder / "server.log").write_text(
                        self._server.stdout.text[-20_000:] + self._server.stderr.text[-20_000:], "utf-8"
                    )

    def preview(self, scenario: Scenario, seed: int) -> Preview:
        folder = next_folder(self.setup.folder or Path("runs"), scenario, seed)
        order = self.order(scenario, seed) | self._recording(folder)
        commands = (self._server_command, [*_EPISODE, "drive", str(folder / ORDER)], self._driver.command)
        return Preview([command for command in commands if command], {str(folder / ORDER): order_text(order)})

    def show_recording(self, kept: Path) -> None:
        order = stored_order(kept) | self._reach()
        if not order.get("recording"):
            raise InputError(f"{kept}: this test has no recording on a carla:// server. Run it again.")
        # The output folder may have moved. An order of Hairpin 0.1.0 has no list of places.
        places = order.get("recording_places", [order["recording"]])
        order["recording_places"] = [str((kept / RECORDING).absolute()), *places]
        try:
            self.ensure_started()
            with tempfile.TemporaryDirectory(prefix="hairpin-") as scratch:
                self._carry_out("show", order, Path(scratch), self.watch(None, self._options.stall_s))
        except SpoiltRunError as failure:
            raise BackendUnusableError(f"The recording could not be played: {failure}") from None

    def examine(self) -> Iterator[Check]:
        yield from self._essentials()
        if self._server_command and shutil.which("vulkaninfo"):
            works = False
            with suppress(SpoiltRunError):
                works = run_program(["vulkaninfo", "--summary"], self.watch(30.0)).exit_code == 0
            failed = Check("graphics", "warning", "vulkaninfo fails", KNOWN_FAILURES["graphics"].remedy)
            yield Check("graphics", "ok", "vulkaninfo works") if works else failed

    def _essentials(self) -> Iterator[Check]:
        place = f"{self._host}:{self._port}"
        if not (has_client := find_spec("carla") is not None):
            remedy = (
                "In Hairpin's folder, run: pip install '.[carla]'. It exists for Python 3.11 and 3.12 on "
                "x86-64; elsewhere, use Hairpin's Docker image."
            )
            yield Check("client", "failed", "The carla client is not installed", remedy)
        listening = is_listening(self._host, self._port)
        if self._server_command:
            remedy = "It may be a server left over from before. End it, or name another port."
            taken = Check("server", "failed", f"Something already listens at {place}", remedy)
            yield taken if listening else Check("server", "ok", f"{place} is free for Hairpin's own server")
        elif not listening:
            remedy = (
                f"Start one with `./CarlaUE4.sh -RenderOffScreen -nosound -carla-rpc-port={self._port}` "
                "or from docker/compose.carla.yaml, or set `server` in the config file for Hairpin to start it."
            )
            yield Check("server", "failed", f"No CARLA server listens at {place}", remedy)
        elif has_client:
            try:
                yield from self._server_checks(self._probe())
                self._answered = True
            except SpoiltRunError as failure:
                remedy = remedy_for(str(failure)) or KNOWN_FAILURES["time-out"].remedy
                yield Check("server", "failed", f"{place} does not answer as CARLA does ({failure})", remedy)
        if is_free(self._traffic_port):
            yield Check("ports", "ok", f"{self._traffic_port} is free for the Traffic Manager")
        else:
            remedy = KNOWN_FAILURES["traffic-port"].remedy
            yield Check("ports", "failed", f"Port {self._traffic_port} is taken", remedy)
        yield self.disk_check()

    def _server_checks(self, found: dict[str, Any]) -> Iterator[Check]:
        versions = f"The client is {found['client']} and the server {found['server']}"
        if "towns" not in found:
            remedy = (
                f"{KNOWN_FAILURES['versions'].remedy} For a build of your own, set check_version = false."
            )
            yield Check("versions", "failed", versions, remedy)
            return
        yield Check("versions", "ok", versions)
        towns = sorted({f"Town{route.town:02}" for route in ROUTES.values()})
        if missing := [town for town in towns if town not in found["towns"]]:
            remedy = "Use CARLA's packaged release, or a space without the routes there."
            yield Check("towns", "warning", f"The server lacks {', '.join(missing)}", remedy)
        if found["synchronous"]:
            found_so = "The world is synchronous: another client is at work, or was killed"
            yield Check("world", "warning", found_so, KNOWN_FAILURES["frozen"].remedy)
        if found["vehicles"]:
            found_so = f"The world holds {found['vehicles']} vehicles of another client"
            yield Check("actors", "warning", found_so, KNOWN_FAILURES["spawn"].remedy)

    def _reach(self) -> dict[str, Any]:
        limits = self._options.model_dump(include={"rpc_timeout_s", "check_version"})
        return {"host": self._host, "port": self._port, **limits}

    def _recording(self, folder: Path) -> dict[str, Any]:
        """The server writes it, at the first place that it has. A bare name lies in its CarlaUE4/Saved/."""
        if not (self._options.record and self.setup.folder):
            return {"recording": None}
        # Another session runs the same test under the same name, and must not record over this one.
        name = f"hairpin-{folder.name}-{derive_seed(str(folder.absolute().parent)):08x}.log"
        places = [str((folder / RECORDING).absolute()), f"{_VOLUME}/{name}", name]
        if self._options.recordings:
            places = [f"{self._options.recordings.rstrip('/')}/{name}"]
        return {"recording": name, "recording_places": places}

    def _probe(self) -> dict[str, Any]:
        order = self._reach() | {"rpc_timeout_s": min(_PROBE_LIMIT_S, self._options.rpc_timeout_s)}
        with tempfile.TemporaryDirectory(prefix="hairpin-") as scratch:
            return self._carry_out("probe", order, Path(scratch), self.watch(12 * _PROBE_LIMIT_S))

    def _carry_out(self, task: str, order: dict[str, Any], folder: Path, watch: Watch) -> dict[str, Any]:
        (folder / ORDER).write_text(order_text(order))
        with Program(
            [*_EPISODE, task, str(folder / ORDER)],
            directory=self.directory,
            environment={"HOME": str(Path.home())},  # without one, as in some services, the client segfaults
            log=folder / "client.log",
            on_output=watch.progress,
            stop_signal=signal.SIGINT,
            grace_s=_TIDYING_GRACE_S,
        ) as episode:
            server = self._server if task == "drive" else None
            watch.until(lambda: episode.ended or (server and server.ended), episode.news)
            if server and server.ended:
                raise SpoiltRunError(f"the server {server.obituary()}")
            if episode.exit_code != 0 and not (folder / RESULT).exists():
                raise SpoiltRunError(f"the CARLA client {episode.obituary()}")
        return read_result(folder)


def _address(argument: str) -> tuple[str, int]:
    try:
        parts = urlsplit(argument or "//")
        port = _DEFAULT_PORT if parts.port is None else parts.port
        if port and not (parts.path.strip("/") or parts.query or parts.scheme or parts.username):
            return parts.hostname or _DEFAULT_HOST, port
    except ValueError:
        pass
    raise InputError(f"--backend carla:{argument}: is not an address. Write carla://HOST:PORT.")
