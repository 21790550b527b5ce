"""Installs HEAD as a user would, without extras, and runs Hairpin's main job there. `make installed` runs this.

It downloads the dependencies, so it is not a test. tests/test_release.py runs parts of it offline.
"""

import json
import os
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
# Root writes anywhere, until it gives up the right to.
UNPRIVILEGED = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
OWN_RIG = "--backend python:examples/braking.py:stop --space examples/braking.toml"


class User:
    """Works in a folder outside the checkout, with a home of their own and the programs of one `bin` folder."""

    def __init__(self, folder, programs, **environment):
        self.folder, self.home = folder / "work", folder / "home"
        self.home.mkdir(parents=True)
        shutil.copytree(ROOT / "examples", self.folder / "examples")
        self.environment = {"PATH": f"{programs}:{os.defpath}", "HOME": str(self.home), **environment}
        self.environment |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

    def run(self, line, code=0):
        print(f"$ {line}", flush=True)
        command = [*UNPRIVILEGED, "bash", "-c", line]
        done = subprocess.run(command, cwd=self.folder, env=self.environment, capture_output=True, text=True)
        assert done.returncode == code, done.stdout + done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        return done.stderr if code else done.stdout

    def ask(self, arguments):
        return json.loads(self.run(f"hairpin {arguments} --json"))

    def completions(self, typed):
        """What bash offers for a line, with the script that Hairpin gives it."""
        words = typed.split(" ")
        return self.run(
            'eval "$(hairpin --show-completion)"; read -ra found < <(complete -p hairpin); '
            f"COMP_WORDS=({shlex.join(words)}) COMP_CWORD={len(words) - 1}; "
            '"${found[-2]}" hairpin; echo "${COMPREPLY[@]}"'
        ).split()


def check_the_basics(user, version):
    assert user.run("hairpin --version") == f"hairpin {version}\n"
    assert user.completions("hairpin re") == ["resume", "report", "replay", "regress"]
    assert user.completions("hairpin compare --gen") == ["--generators"]
    assert {"driving", "cut-in", "crossing", "lead-braking"} <= set(user.ask("list")["spaces"])
    assert user.ask(f"run {OWN_RIG} --tests 20 --out own")["tests"] == 20
    assert "<svg" in (user.folder / "own" / "report.html").read_text()
    user.run("hairpin export own --out own.parquet")
    assert "pip install '.[highway]'" in user.run("hairpin run --tests 1 --backend highway", code=2)


def check_the_main_job(user):
    names = "scout,random,art,rbst,surrogate-ga"
    found = user.ask(f"compare --generators {names} --repetitions 2 --prior 100 --workers 2 --out study")
    assert list(found["generators"]) == names.split(",")
    assert sum(found["generators"]["scout"]["violations"]) > 0
    assert "surrogate-ga" in (user.folder / "study" / "report.html").read_text()
    user.run("hairpin export study --violations --out failures.csv && hairpin export study --out junit.xml")
    test = user.run("sed -n 2p failures.csv | cut -d, -f1").strip()
    assert user.ask(f"replay study {test}")["matches"]
    assert {path.suffix for path in (user.folder / "study" / "replays").iterdir()} >= {".html", ".gif"}
    explained = user.ask(f"explain study --test {test}")
    assert explained["causes"]
    assert any(fix["verified"] for fix in explained["fixes"])


def check_that_missing_extras_are_named(user, address):
    user.run("python examples/digits.py digits")
    select = "images select --images digits/images.npy --budget 5 --out picks.csv"
    for extra, arguments, code in [
        ("export", "export study --violations --format openscenario --out scenes", 2),
        ("ray", f"run --tests 1 --ray {address}", 2),
        ("highway", "run --tests 1 --backend highway", 2),
        ("carla", f"run --tests 1 --backend carla://{address}", 3),
        ("cuda", "census --device cuda", 3),
        ("images", f"{select} --model python:examples/digits.py:model", 2),
    ]:
        assert f"[{extra}]" in (message := user.run(f"hairpin {arguments}", code)), message
    user.run(f"hairpin {select} --probabilities digits/probabilities.npy --features pixels")


def check_the_plug_in(user):
    assert " passed" in user.run("python -m pytest examples/plug_in")
    found = user.ask("run --generator crossbreed --backend platoon --rehearse platoon --tests 40")
    # Random tests break the platoon one time in twenty.
    assert found["violations"] > 25


def set_writable(folder, writable):
    subprocess.run(["chmod", "-R", "u+w" if writable else "a-w", folder], check=True)


def main(scratch):
    venv, clone = scratch / "venv", scratch / "clone"

    def pip(*arguments):
        subprocess.run([venv / "bin" / "pip", "--quiet", *arguments], cwd=scratch, check=True)

    subprocess.run(["git", "clone", "--quiet", ROOT, clone], check=True)
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    pinned = ["--constraint", shutil.copy(clone / "constraints.txt", scratch)]
    pip("wheel", "--no-deps", clone)
    shutil.rmtree(clone)
    (wheel,) = scratch.glob("hairpin-*.whl")
    version = wheel.name.split("-")[1]

    print("== From a wheel, into a folder that is then read-only", flush=True)
    pip("install", *pinned, wheel)
    set_writable(venv, False)
    user = User(scratch / "wheel", venv / "bin")
    assert "Permission denied" in user.run(f"touch {shlex.quote(str(venv))}/lib/probe", code=1)
    check_the_basics(user, version)
    check_the_main_job(user)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        check_that_missing_extras_are_named(user, f"127.0.0.1:{silent.getsockname()[1]}")
    assert list(user.home.rglob("*.nbc")), "the compiled simulator should be kept in the user's cache"

    print("== With a read-only home as well", flush=True)
    user = User(scratch / "homeless", venv / "bin")
    set_writable(user.home, False)
    assert Path(user.folder, user.ask("run --space cut-in --tests 10")["report"]).is_file()

    print("== From git, with the example plug-in", flush=True)
    set_writable(venv, True)
    user = User(scratch / "git", venv / "bin")
    pip("uninstall", "--yes", "hairpin")
    pip("install", *pinned, f"git+{ROOT.as_uri()}", user.folder / "examples" / "plug_in", "pytest")
    check_the_basics(user, version)
    check_the_main_job(user)
    check_the_plug_in(user)
    print("Hairpin installs and runs.")


if __name__ == "__main__":
    folder = tempfile.mkdtemp(prefix="hairpin-installed-")
    print(f"Working in {folder}, which is kept if something fails.", flush=True)
    main(Path(folder))
    set_writable(folder, True)
    shutil.rmtree(folder)
