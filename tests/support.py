"""Spaces, rigs and ways to call the command that several test files share."""

import json
import sqlite3
import subprocess
import sys
import textwrap
import time
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from typer.testing import CliRunner

from hairpin.harness.cli.app import app
from hairpin.harness.store.log import Asked
from hairpin.harness.store.store import Store
from hairpin.scenarios import Outcome
from hairpin.scenarios.sources.toml import space_from_dict

ROOT = Path(__file__).parents[1]
HAIRPIN = [sys.executable, "-P", "-c", "from hairpin.harness.cli.app import main; main()"]

CUT_IN = """
name = "cut-in"
distinct_by = ["side", "gap_m"]

[variables]
side = { values = ["left", "right"] }
gap_m = { min = 5.0, max = 60.0 }
cars = { min = 0, max = 6, integer = true }
road = { values = [0, 1], labels = ["straight", "junction"] }
exit = { values = [0, 1, 2], when = { road = [1] } }

[requirements]
no_collision = { measure = "min_distance_m", above = 0.0 }
"""
TIMED = 'return {"min_distance_m": s["gap_m"] - 20 - s["cars"], "duration_s": 60}'
UNTIMED = 'return {"min_distance_m": s["gap_m"] - 20 - s["cars"]}'


def make_space(variables, requirements=None, **rest):
    requirements = requirements or {"clear": {"measure": "gap", "above": 0.0}}
    return space_from_dict({"variables": variables, "requirements": requirements, **rest}, "test")


def write(path, text):
    path.write_text(text, encoding="utf-8")
    return path


def rig(folder, body=TIMED, space=CUT_IN, name="rig"):
    """The options for a `python:` backend whose function has this body, and its scenario as `s`."""
    source = (
        f"import os, sys, time\n\ndef drive(s, seed):\n{textwrap.indent(textwrap.dedent(body), '    ')}\n"
    )
    path = write(folder / f"{name}.py", source)
    return {"backend": f"python:{path}:drive", "space": str(write(folder / "space.toml", space))}


def as_flags(**options):
    return [part for name, value in options.items() for part in (f"--{name.replace('_', '-')}", str(value))]


def cli(*arguments, **options):
    """Run the command in this process."""
    return CliRunner().invoke(app, [*map(str, arguments), *as_flags(**options)], catch_exceptions=False)


def cli_json(*arguments, **options):
    result = cli(*arguments, "--json", **options)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def start(*arguments, **options):
    """Run the command in a process of its own."""
    command = [*HAIRPIN, *map(str, arguments), *as_flags(**options)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def wait_until(condition, limit_s=120):
    deadline = time.monotonic() + limit_s
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)


def drive(generator, measure, tests):
    """A bare session: the outcomes of `tests` tests, with `measure(scenario)` as their measures."""
    outcomes = []
    for _ in range(tests):
        (scenario,) = generator.ask(1)
        outcomes.append(Outcome(scenario, measure(scenario)))
        generator.tell(outcomes[-1])
    return outcomes


@contextmanager
def interrupted(monkeypatch, when):
    """Expects Ctrl-C, which comes just before the first entry of a session's log for which `when(key, entry)` holds."""
    original = Store.write

    def write(store, key, entry):
        if when(key, entry):
            raise KeyboardInterrupt
        original(store, key, entry)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Store, "write", write)
        yield


def at_test(position):
    return lambda key, entry: (
        key.role == "test" and isinstance(entry, Asked) and entry.asks[0].position == position
    )


def stored(folder, query):
    with closing(sqlite3.connect(Path(folder) / "results.sqlite")) as db:
        return db.execute(query).fetchall()
