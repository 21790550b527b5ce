"""`regress` beside an earlier commit: its gate on noisy rigs, and what it calls new when a release changes exceptions.

python benchmarks/regression.py [--commit 1accea3] [--tries 200] [--rigs N] [noise] [noise_with_search] [exceptions]
"""

import argparse
import json
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from _common import HERE, print_table
from _regression_trials import NEW_TESTS, OLD_TESTS, exception_trials, gate_trials, truly_new
from against_release import FOLDERS, Python, python_of
from subjects import exceptions

# The kind of noise, its size in metres, and the tests of the old suite.
RIGS = [("fresh", 4, 20), ("verdict", 4, 20), ("seed", 4, 20), ("fresh", 1, 20), ("fresh", 10, 20)]
RIGS += [("fresh", 4, 100), ("verdict", 4, 60)]
SEARCHED_RIGS = [("fresh", 4, 60), ("verdict", 4, 60)]
SEARCHED = 30  # new tests
OLD_SUITES = [("failure-pursuit", 0), ("random", 2)]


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
        truly_new(exceptions.SPACE.sample(np.random.default_rng(s), OLD_TESTS + NEW_TESTS)) for s in range(50)
    ]
    print(f"As many random tests hit {np.mean(by_chance):.1f} new failures.")


def _in(python: Python, function: str, *arguments: object) -> list[list[Any]]:
    return json.loads(
        python(
            f"import json, _regression_trials as trials; print(json.dumps(trials.{function}(*{arguments!r})))"
        )
    )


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
