"""A stand-in for the `docker` program. A container is a folder, and the processes started in it.

FAKE_DOCKER names a folder with plan.json, in which the containers and a journal of calls are kept.
"""

import json
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

HERE, HOME = Path(__file__).parent, Path(os.environ["FAKE_DOCKER"])
PLAN = json.loads((HOME / "plan.json").read_text())
PYLOT = "/home/erdos/workspace/pylot"
BUNDLED, MOUNTED = f"{PYLOT}/dependencies/CARLA_0.9.10.1", "/opt/carla-build"
EGG = f"{BUNDLED}/PythonAPI/carla/dist/carla-0.9.10-py3.7-linux-x86_64.egg"
WITH_VALUE = {
    "--name",
    "--label",
    "--hostname",
    "--gpus",
    "--env",
    "--shm-size",
    "--mount",
    "--volume",
    "--entrypoint",
    "--workdir",
}


def options_and_rest(words):
    options = []
    while words[0].startswith("-"):
        flag = words.pop(0)
        if flag not in WITH_VALUE | {"--rm", "--interactive", "--init"}:
            sys.exit(f"unknown flag: {flag}")
        options.append((flag, words.pop(0) if flag in WITH_VALUE else None))
    return options, words


def root_of(name):
    root = HOME / "containers" / name
    if not (root / "running").exists():
        sys.exit(f"Error response from daemon: No such container: {name}")
    return root


def remove(root):
    import shutil  # late, as this program starts hundreds of times

    with suppress(FileNotFoundError):
        (root / "running").unlink()
        for entry in root.glob("*.pid"):
            with suppress(ProcessLookupError):
                os.kill(int(entry.stem), signal.SIGKILL)
        shutil.rmtree(root, ignore_errors=True)  # each `exec` removes its own entry meanwhile


def run(words):
    options, (image, *arguments) = options_and_rest(words)
    settings = dict(options)
    if not PLAN.get("gpu", True):
        sys.exit(
            'docker: Error response from daemon: could not select device driver "" with capabilities: [[gpu]].'
        )
    if settings["--entrypoint"] == "nvidia-smi":
        return print("GPU 0: a stand-in")
    build = settings.get("--mount", "source=,").split("source=")[1].split(",")[0]
    if build:
        if not Path(build).is_dir():
            sys.exit(f"docker: Error response from daemon: bind source path does not exist: {build}.")
        if arguments:
            os.execv(
                "/usr/bin/env", ["env", "PATH=/bin", *(word.replace(MOUNTED, build) for word in arguments)]
            )
    if arguments:
        return (
            sys.exit("AttributeError: module 'erdos' has no attribute 'Operator'")
            if "erdos-0.4" in image
            else None
        )
    root = HOME / "containers" / settings["--name"]
    (root / EGG[1:]).mkdir(parents=True)
    for library in ("carla", "msgpack"):
        (root / EGG[1:] / library).symlink_to(Path(os.environ["FAKE_DOCKER_LIBRARIES"], library))
    (root / "image").write_text(image)
    (root / "build").symlink_to(build or "none")
    (root / PYLOT[1:] / "scripts").mkdir()
    (root / PYLOT[1:] / "scripts" / "run_simulator.sh").write_text('exec "${CARLA_HOME:?}/CarlaUE4.sh"')
    (root / BUNDLED[1:] / "CarlaUE4.sh").symlink_to(HOME / "CarlaUE4.sh")
    (root / f"{os.getpid()}.pid").touch()  # `docker run` ends when its container is removed
    (root / "running").touch()
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # as an idle shell does
    sys.stdin.read()
    (root / f"{os.getpid()}.pid").unlink()
    return remove(root)


def execute(words):
    import subprocess

    options, (name, *command) = options_and_rest(words)
    root = root_of(name)

    def inside(text):
        return text.replace("/home/erdos", f"{root}/home/erdos").replace(MOUNTED, f"{root}/build")

    # None of the host's libraries is visible: only the tests' guard, and what the caller's PYTHONPATH names.
    environment = dict(inside(value).split("=", 1) for flag, value in options if flag == "--env")
    environment |= {
        "STAND_IN_PORT_FILE": str(root / "port"),
        "FAKE_ROOT": str(root),
        "FAKE_DOCKER": str(HOME),
        "HOME": str(root),
        "PATH": os.defpath,
    }
    environment["PYTHONPATH"] = f"{HERE.parents[1] / 'guard'}:{environment.get('PYTHONPATH', '')}"
    command = [inside(word) for word in command]
    if command[0] == "bash" and ("PYLOT_HOME" not in environment or PLAN.get("server") == "exits"):
        sys.exit(1)
    command = [str(HERE / word) if word == "pylot.py" else word for word in command]
    if command[0] == "python3":
        command[:1] = [sys._base_executable, "-s"]
    child = subprocess.Popen(command, cwd=inside(dict(options).get("--workdir", PYLOT)), env=environment)
    (entry := root / f"{child.pid}.pid").touch()
    code = child.wait()
    entry.unlink(missing_ok=True)
    sys.exit(code if code >= 0 else 128 - code)


def main(verb, *words):
    with (HOME / "calls").open("a") as calls:
        calls.write(json.dumps([verb, *words]) + "\n")
    if not PLAN.get("engine", True):
        sys.exit("Cannot connect to the Docker daemon. Is the docker daemon running?")
    if verb == "version":
        print("28.0.0")
    elif verb == "image":
        sys.exit(0 if words[-1] in PLAN["images"] else f"Error: No such image: {words[-1]}")
    elif verb == "inspect":
        print(str(root_of(words[-1]).exists()).lower())
    elif verb == "cp":
        import shutil

        name, source = words[0].split(":")
        shutil.copytree(root_of(name) / source[1:], words[1], dirs_exist_ok=True)
    elif verb == "rm":
        remove(HOME / "containers" / words[-1])
    else:
        {"run": run, "exec": execute}[verb](list(words))


main(*sys.argv[1:])
