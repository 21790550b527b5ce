"""A program that follows a release's manual and examples keeps working.

The folder 0.1.0/ holds what that release showed. Change it only for a break that CHANGELOG.md names.
"""

import functools
import inspect
import json
import os
import runpy
import shlex
import shutil
import tomllib
from contextlib import chdir
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import ROOT, cli, write
from typer.main import get_command

from hairpin import harness
from hairpin.harness.cli.app import app
from hairpin.harness.contract import BackendContract, GeneratorContract

RELEASE = Path(__file__).with_name("0.1.0")
COMMANDS, FILES, PYTHON = (
    tomllib.loads((RELEASE / f"{name}.toml").read_text()) for name in ("commands", "files", "python")
)
HAIRPIN = get_command(app)
ENTRY_POINTS = """
[hairpin.generators]
crossbreed = hairpin_example.crossbreed:Crossbreed
[hairpin.backends]
platoon = hairpin_example.platoon:Platoon
"""
# These hold under 20 mispredictions, so that UMAP is not compiled.
IMAGES = 60


def cases(table):
    return [
        pytest.param(name, marks=[pytest.mark.extra] if "extra" in case else [])
        for name, case in table.items()
    ]


def command_of(words):
    command = HAIRPIN
    while words and hasattr(command, "get_command") and not words[0].startswith("-"):
        command, words = command.get_command(None, words[0]), words[1:]
    return command, words


def flags_of(command):
    return {flag for parameter in command.params for flag in parameter.opts}


def has_key(value, path):
    """Whether `value` has the nested key. In a list, which must not be empty, every item needs it."""
    if not path:
        return True
    if isinstance(value, list):
        return bool(value) and all(has_key(item, path) for item in value)
    return isinstance(value, dict) and path[0] in value and has_key(value[path[0]], path[1:])


def missing_keys(value, keys):
    return [key for key in keys.split() if not has_key(value, key.split("."))]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A user's folder, with the release's files and its example plug-in installed."""
    folder = tmp_path_factory.mktemp("released")
    shutil.copytree(ROOT / "examples", folder / "examples")
    shutil.copytree(RELEASE / "examples", folder / "examples", dirs_exist_ok=True)
    for name, text in FILES["files"].items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        write(folder / name, text)
    runpy.run_path(str(folder / "examples" / "digits.py"))["write"](folder / "digits")
    for path in (folder / "digits").glob("*.npy"):
        np.save(path, np.load(path)[-IMAGES:])

    site = folder / "examples" / "plug_in"
    installed = site / "hairpin_example-0.1.0.dist-info"
    installed.mkdir()
    write(installed / "METADATA", "Name: hairpin-example\nVersion: 0.1.0\n")
    write(installed / "entry_points.txt", ENTRY_POINTS)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(site)
        patch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
        patch.setenv("HAIRPIN_CACHE", str(folder / "cache"))
        yield folder


@pytest.fixture(scope="module")
def done(folder):
    """Runs a step once, after those that it needs, and gives its JSON."""

    @functools.cache
    def done(name):
        step = COMMANDS["steps"][name]
        for earlier in step.get("after", ()):
            done(earlier)
        with chdir(folder):
            line = f"{step['line']} {step.get('small', '')} --json"
            if "$test" in line:
                tests = harness.make_report(step["after"][0], report=False).tests
                line = line.replace("$test", str(tests.query("status == 'violation'").iloc[0]["test"]))
            if "labels" in step:
                picks = pd.read_csv(step["labels"])
                picks["label"] = np.load("digits/labels.npy")[picks["id"]]
                picks.to_csv(step["labels"], index=False)
            result = cli(*shlex.split(line))
        assert result.exit_code == step.get("exit", 0), f"{line}\n{result.output}"
        return json.loads(result.stdout)

    return done


@pytest.fixture(scope="module")
def public():
    return {
        name: getattr(import_module(module), name)
        for module, names in PYTHON["names"].items()
        for name in names.split()
    }


def test_every_flag_is_still_there():
    for name, flags in COMMANDS["flags"].items():
        assert {f"--{flag}" for flag in flags.split()} <= flags_of(command_of(name.split())[0]), name
    assert cli("--version").stdout.startswith("hairpin ")


def test_every_command_line_parses():
    for line in COMMANDS["parsed"] + [step["line"] for step in COMMANDS["steps"].values()]:
        command, words = command_of(shlex.split(line.replace("$test", "1")))
        if line.startswith("--"):
            assert line in flags_of(command)
        else:
            command.make_context(line, words)


@pytest.mark.parametrize("name", cases(COMMANDS["steps"]))
def test_a_command_gives_its_keys_and_files(name, done, folder):
    step = COMMANDS["steps"][name]
    pytest.importorskip(step.get("extra", "hairpin"))
    printed = done(name)
    assert not missing_keys(printed, step.get("keys", ""))
    assert not printed.get("errors")
    for pattern, keys in step.get("writes", {}).items():
        path = next(folder.glob(pattern), None)
        assert path and path.stat().st_size, pattern
        if keys:
            held = json.loads(path.read_text()) if path.suffix == ".json" else pd.read_csv(path).to_dict()
            assert not missing_keys(held, keys), pattern


@pytest.mark.parametrize(
    ("flags", "extra"),
    [(flags, "hairpin") for flags in FILES["loaded"]]
    + [pytest.param(flags, extra, marks=pytest.mark.extra) for extra, flags in FILES["loaded_with"].items()],
)
def test_a_space_or_config_loads(flags, extra, folder):
    pytest.importorskip(extra)
    with chdir(folder):
        result = cli("run", "--dry-run", *flags.split(), config="variants.toml")
    assert result.exit_code == 0, result.output


def test_types_keep_their_members_and_keywords(public):
    for name, members in PYTHON["members"].items():
        assert set(members.split()) <= set(dir(public[name])), name
    for name, keywords in PYTHON["keywords"].items():
        inspect.signature(public[name]).bind(**dict.fromkeys(keywords.split()))


@pytest.mark.parametrize("name", cases(PYTHON["calls"]))
def test_a_call_gives_its_result(name, public, done, folder):
    case = PYTHON["calls"][name]
    pytest.importorskip(case.get("extra", "hairpin"))
    for step in case.get("after", ()):
        done(step)
    names = {**public, "DataFrame": pd.DataFrame}
    with chdir(folder):
        it = eval(case["call"], names)
        assert isinstance(it, eval(case.get("returns", "object"), names))
        assert not [member for member in case.get("has", "").split() if not hasattr(it, member)]
        for member in case.get("frames", "").split():
            assert isinstance(getattr(it, member), pd.DataFrame), member
        assert eval(case["holds"], {**names, "it": it})


@pytest.mark.usefixtures("folder")
class TestCrossbreed(GeneratorContract):
    generator = "crossbreed"


@pytest.mark.usefixtures("folder")
class TestPlatoon(BackendContract):
    backend = "platoon"
