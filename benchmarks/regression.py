"""`regress` beside an earlier commit: its gate on noisy rigs, and what it calls new when a release changes exceptions.

python benchmarks/regression.py [--commit 1accea3] [--tries 200] [--rigs N] [noise] [noise_with_search] [exceptions]
"""

import argparse
import json
import logging
import os
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from _common import HERE, print_table
from against_release import FOLDERS, Python, python_of
from subjects import exceptions, stopping

from hairpin.harness import regress, run

# The kind of noise, its size in metres, and the tests of the old suite.
RIGS = [("fresh", 4, 20), ("verdict", 4, 20), ("seed", 4, 20), ("fresh", 1, 20), ("fresh", 10, 20)]
RIGS += [("fresh", 4, 100), ("verdict", 4, 60)]
SEARCHED_RIGS = [("fresh", 4, 60), ("verdict", 4, 60)]
SEARCHED = 30  # new tests
OLD_TESTS, NEW_TESTS = 1500, 2000
OLD_SUITES = [("failure-pursuit", 0), ("random", 2)]


def gate_trials(rig: list[Any], tests: int, tries: int, ways: list[bool]) -> list[list[str]]:
    """A row for each way: without the old backend or with it. A quarter of the tries also get each regression."""
    kind, size, suite = rig
    red: dict[tuple[bool, str], list[bool]] = {}
    named, wrong, runs = (dict.fromkeys(ways, 0) for _ in range(3))
    for seed in range(tries):
        os.environ[stopping.RIG] = f"{kind} {size} {seed}"
        with TemporaryDirectory() as folder:
            same = {"seed": seed, "report": False}
            old = run(
                "random", backend=_car("Old"), space=stopping.SPACE, tests=suite, out=f"{folder}/old", **same
            )
            for way in ways:
                for version in ("Same", "Later", "Blind")[: 1 if seed % 4 else 3]:
                    more = {"old_backend": _car("OldToday")} if way else {}
                    out = f"{folder}/{way}{version}"
                    found = regress(old.out, backend=_car(version), tests=tests, out=out, **same, **more)
                    red.setdefault((way, version), []).append(found.fails_gate())
                    if version == "Same":
                        runs[way] += found.findings["repeats"] + found.findings.get("old_backend_runs", 0)
                    else:
                        losses = list(
                            map(getattr(stopping, version).loss, found.newly_failing.to_dict("records"))
                        )
                        named[way], wrong[way] = named[way] + len(losses), wrong[way] + losses.count(0)
    return [
        [f"{sum(red[way, version])} of {len(red[way, version])}" for version in ("Same", "Later", "Blind")]
        + [f"{wrong[way]} of {named[way]:,}", f"{runs[way] / tries:.0f}"]
        for way in ways
    ]


def exception_trials(generator: str, seed: int, ways: list[bool]) -> list[list[object]]:
    subject, space, rows = f"python:{HERE}/subjects/exceptions.py", exceptions.SPACE, []
    options = {"seed": seed, "report": False}
    with TemporaryDirectory() as folder:
        old = run(
            generator, backend=f"{subject}:run", space=space, tests=OLD_TESTS, out=f"{folder}/old", **options
        )
        for way in ways:
            more = {"old_backend": f"{subject}:run"} if way else {}
            out = f"{folder}/{way}"
            found = regress(
                old.out, backend=f"{subject}:run_release", tests=NEW_TESTS, out=out, **options, **more
            )
            called, ran = (
                space.encode(f[list(space.names)].to_dict("records"))
                for f in (found.newly_failing, found.tests)
            )
            unsettled = len(getattr(found, "unsettled", ()))
            rows.append(
                [
                    _truly_new(ran),
                    len(called),
                    len(called) - _truly_new(called),
                    unsettled,
                    found.fails_gate(),
                ]
            )
    return rows


def noise(release: Python, tries: int, rigs: list[Any] = RIGS, tests: int = 0) -> None:
    rows = []
    for rig in rigs:
        then = [] if tests else _in(release, "gate_trials", rig, tests, tries, [False])
        now = gate_trials(rig, tests, tries, [False, True])
        sides = ["release", "now", "now, old backend"][-len(then + now) :]
        rows += [
            ["{} noise of {} m, {} tests".format(*rig), side, *row]
            for side, row in zip(sides, then + now, strict=True)
        ]
    header = ["Red, unchanged", "Red, 10 m less", "Red, 40 m less when fast", "Old among those called new"]
    print_table([f"Rig, with {tests} new tests", "Hairpin", *header, "Further runs, unchanged"], rows)


def noise_with_search(release: Python, tries: int) -> None:
    noise(release, tries, SEARCHED_RIGS, SEARCHED)


def changed_exceptions(release: Python, _: int) -> None:
    rows = []
    for generator, seed in OLD_SUITES:
        found = _in(release, "exception_trials", generator, seed, [False]) + exception_trials(
            generator, seed, [False, True]
        )
        sides = ("release", "now", "now, old backend")
        rows += [[f"`{generator}`, seed {seed}", side, *row] for side, row in zip(sides, found, strict=True)]
    print_table(
        ["Old suite", "Hairpin", "New failures run", "Called new", "Of those, old", "Unsettled", "Red"], rows
    )
    by_chance = [
        _truly_new(exceptions.SPACE.sample(np.random.default_rng(s), OLD_TESTS + NEW_TESTS))
        for s in range(50)
    ]
    print(f"As many random tests hit {np.mean(by_chance):.1f} new failures.")


def _car(version: str) -> str:
    return f"python:{HERE}/subjects/stopping.py:{version}"


def _truly_new(points: np.ndarray) -> int:
    return int(((exceptions.codes(points) == 0) & (exceptions.codes(points, released=True) > 0)).sum())


def _in(python: Python, function: str, *arguments: object) -> list[list[Any]]:
    return json.loads(
        python(f"import json, regression; print(json.dumps(regression.{function}(*{arguments!r})))")
    )


logging.getLogger("hairpin").setLevel(logging.ERROR)

if __name__ == "__main__":
    parts = {"noise": noise, "noise_with_search": noise_with_search, "exceptions": changed_exceptions}
    parser = argparse.ArgumentParser()
    parser.add_argument("--commit", default="1accea3")
    parser.add_argument("--tries", type=int, default=200)
    parser.add_argument("--rigs", type=int, help="only the first so many")
    parser.add_argument("parts", nargs="*", default=list(parts))
    given = parser.parse_args()
    for cases in (RIGS, SEARCHED_RIGS, OLD_SUITES):
        cases[:] = cases[: given.rigs]
    with TemporaryDirectory() as scratch:
        (tree := Path(scratch, "tree")).mkdir()
        archive = subprocess.check_output(["git", "archive", given.commit, *FOLDERS], cwd=HERE.parent)
        subprocess.run(["tar", "-x", "-C", tree], input=archive, check=True)
        for part in given.parts:
            parts[part](python_of(tree, Path(scratch, part)), given.tries)
