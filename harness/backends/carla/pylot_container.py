"""The engine's commands for one container of Pylot, and checks that the engine can run one."""

import io
import os
import shutil
import tarfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ....scenarios.plugin import Check
from ...process.program import run_program
from ...process.watch import SpoiltRunError, Watch
from ..remedies import KNOWN_FAILURES, remedy_for
from .pylot_settings import CARLA_PORT, FLAG_FILE, RESULTS, WORKSPACE, PylotOptions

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
_QUESTION_LIMIT_S, _TRIAL_LIMIT_S = 10.0, 120.0


class Container:
    """Its shell idles on Hairpin's pipe. So it ends, and is removed, even if Hairpin is killed."""

    def __init__(
        self, options: PylotOptions, rig: int, name: str, build: str | None = None, display: str | None = None
    ) -> None:
        self._options, self._name, self._build, self._display = options, name, build, display
        self._engine = options.engine
        # Ray and job schedulers hand out GPUs by this variable, which Docker ignores.
        given = [gpu for gpu in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",") if gpu]
        gpus = options.gpus or given
        self._gpus = f"device={gpus[rig % len(gpus)]}" if gpus else "all"

    def start(self, command: Sequence[str] = ("bash",)) -> list[str]:
        extra = ["--mount", f"type=bind,source={self._build},target={_OTHER_CARLA}"] if self._build else []
        if self._display:
            extra += ["--env", f"DISPLAY={self._display}", "--volume", "/tmp/.X11-unix:/tmp/.X11-unix"]
        return [
            *(
                self._engine,
                "run",
                "--rm",
                "--interactive",
                "--init",
                "--name",
                self._name,
                "--label",
                "hairpin",
            ),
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
            launcher = f"{_OTHER_CARLA if self._build else _BUNDLED_CARLA}/CarlaUE4.sh"
            return self._execute("bash", launcher, "-opengl", "-windowed", f"-world-port={CARLA_PORT}")
        return self._execute("bash", "scripts/run_simulator.sh", str(CARLA_PORT))

    def observer(self, task: str, order_name: str) -> list[str]:
        return self._execute("python3", "-u", "-m", "staging.observer", task, f"{RESULTS}/{order_name}")

    def pylot(self) -> list[str]:
        return self._execute("python3", "-u", "pylot.py", f"--flagfile={RESULTS}/{FLAG_FILE}")

    def collect(self, folder: Path) -> list[str]:
        return [self._engine, "cp", f"{self._name}:{RESULTS}/.", str(folder)]

    def remove(self) -> list[str]:
        return [self._engine, "rm", "--force", self._name]

    def essentials(self) -> Iterator[Check]:
        engine, image = self._engine, self._options.chosen_image
        if shutil.which(engine) is None:
            remedy = "Install Docker Engine and the NVIDIA Container Toolkit, as docs/rig-pylot.md shows."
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
            remedy = "Build it as docs/rig-pylot.md shows." if to_build else f"Run: {engine} pull {image}"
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


def archive(results: Mapping[str, bytes]) -> bytes:
    """The observer, and files for the results folder, as a tar file for the workspace."""
    staging = sorted((Path(__file__).with_name("in_container")).glob("*.py"))
    files = {f"{_OURS}/staging/{path.name}": path.read_bytes() for path in staging}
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
