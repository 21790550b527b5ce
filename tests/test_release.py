"""The wheel, built and installed offline. `make installed` does the same in a clean environment, at length."""

import ast
import compileall
import shutil
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import packages_distributions, requires
from pathlib import Path

import pytest
from installation import User, check_the_basics, check_the_plug_in, set_writable
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from support import ROOT, write

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]
FOLDERS = ("scenarios", "causal", "selectors", "harness")
SOURCES = [
    path
    for folder in FOLDERS
    for path in (ROOT / folder).rglob("*")
    if path.is_file() and "__pycache__" not in path.parts
]


def named(requirements):
    return {canonicalize_name(Requirement(text).name) for text in requirements}


def needed_by(requirements):
    """The distributions that installing these brings, on this platform."""
    seen, waiting = set(), [(text, "") for text in requirements]
    while waiting:
        text, asked_for = waiting.pop()
        requirement = Requirement(text)
        if requirement.marker and not requirement.marker.evaluate({"extra": asked_for}):
            continue
        name = canonicalize_name(requirement.name)
        for extra in {"", *requirement.extras}:
            if (name, extra) not in seen:
                seen.add((name, extra))
                own = EXTRAS.get(extra, PROJECT["dependencies"])
                waiting += [(each, extra) for each in (own if name == "hairpin" else requires(name) or ())]
    return {name for name, _ in seen}


@pytest.fixture(scope="module")
def providers():
    """For each module that can be imported, the distributions that give it."""
    return {module: named(names) for module, names in packages_distributions().items()}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the source distribution, so that one is whole too."""
    copy = tmp_path_factory.mktemp("source")
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, copy)
    for folder in FOLDERS:
        shutil.copytree(ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__"))
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", copy], check=True)
    (built,) = copy.glob("dist/*.whl")
    return built


@pytest.fixture(scope="module")
def user(wheel, providers, tmp_path_factory):
    """Has the wheel and the example plug-in in a read-only folder, and can import no extra."""
    folder = tmp_path_factory.mktemp("installed")
    site, plug_in = folder / "site", shutil.copytree(ROOT / "examples" / "plug_in", folder / "plug_in")
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--no-compile"]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", *offline, "--target", site, wheel, plug_in], check=True
    )
    allowed = needed_by(["hairpin", "pytest"])
    hidden = [module for module, names in providers.items() if not names & allowed and module.isidentifier()]
    assert {"torch", "ray", "scenariogeneration"} <= set(hidden)
    write(site / "sitecustomize.py", HIDE.format(hidden=set(hidden)))
    write(site / "bin" / "python", f'#!/bin/sh\nexec "{sys.executable}" "$@"').chmod(0o755)
    compileall.compile_dir(site, quiet=1)
    set_writable(site, False)
    yield User(folder, site / "bin", PYTHONPATH=str(site), PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    set_writable(site, True)


HIDE = """
import sys
from importlib.machinery import PathFinder

class BaseInstall(PathFinder):
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        return None if name in {hidden} else super().find_spec(name, path, target)

sys.meta_path[:] = [BaseInstall if finder is PathFinder else finder for finder in sys.meta_path]
"""


def test_the_wheel_holds_every_file_of_the_source_and_no_other(wheel):
    held = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    assert held == {f"hairpin/{path.relative_to(ROOT).as_posix()}" for path in SOURCES}
    assert {f"hairpin/{folder}/py.typed" for folder in FOLDERS} <= held


def test_the_wheel_runs_outside_the_checkout_without_extras(user):
    site = Path(user.environment["PYTHONPATH"])
    where = user.run("python -c 'import hairpin.selectors.art as m; print(m.__file__)'")
    assert Path(where.strip()).is_relative_to(site)
    assert "Permission denied" in user.run('touch "$PYTHONPATH/probe"', code=1)
    check_the_basics(user, PROJECT["version"])


def test_the_example_plug_in_installs_and_keeps_the_contract(user):
    check_the_plug_in(user)


def test_the_source_imports_what_is_declared_and_no_more(providers):
    modules = set()
    for path in (path for path in SOURCES if path.suffix == ".py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                modules |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                modules.add(node.module)
    modules = {module.partition(".")[0] for module in modules} - sys.stdlib_module_names
    imported = {name for module in modules for name in providers.get(module, [module])}
    base = named(PROJECT["dependencies"])
    optional = named(text for extra, texts in EXTRAS.items() if extra != "dev" for text in texts)
    # Only pytest runs the contract suite, and Scenic has an environment of its own.
    assert imported - base - optional == {"pytest", "scenic"}
    assert not base - imported


@pytest.mark.skipif(
    (sys.platform, sys.version_info[:2]) != ("linux", (3, 11)), reason="the pins are those of Linux and 3.11"
)
def test_the_constraints_pin_all_that_the_tests_need():
    pins = [line for line in (ROOT / "constraints.txt").read_text().splitlines() if not line.startswith("#")]
    assert all("==" in pin and "/" not in pin for pin in pins)
    assert named(pins) == needed_by(["hairpin[dev]"]) - {"hairpin"}
