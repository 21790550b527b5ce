"""This tree beside an earlier commit: the harness's cost, `--help`, each generator's speed, and the tests it chooses.

python benchmarks/against_release.py [--commit 1accea3] [harness] [help] [generators] [same_tests]
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from _common import HERE, print_table, pylot_data

FOLDERS = ("scenarios", "causal", "selectors", "harness")
GENERATORS = "scout random art art-mirror art-filter dmart mdart rbst surrogate-ga failure-pursuit deepgd"
TESTS, ROUNDS = 5000, 5

# These use only documented names, so that they run on either side.
HARNESS = f"""
import os, time
from _cube import cube
from hairpin.harness import run
run("random", tests=2, **cube("at_once"))
before, started = os.times(), time.perf_counter()
run("random", tests={TESTS}, **cube("at_once"))
print([time.perf_counter() - started, sum(os.times()[:4]) - sum(before[:4])])
"""
CHOOSING = f"""
import json, time
from hairpin.harness import run
seconds = {{}}
for name in {GENERATORS.split()!r}:
    run(name, tests=2, prior=100, report=False)
    started = time.process_time()
    run(name, tests=30, prior=100, report=False)
    seconds[name] = (time.process_time() - started) / 30
print(json.dumps(seconds))
"""
CHOSEN = """
import json, sys
from hairpin.harness import compare
tests = compare(**json.loads(sys.argv[1]), workers=1, report=False).tests
tests = tests.drop(columns=["mode", "avoidable", "signature"], errors="ignore")  # which 0.1.0 lacks
print(json.dumps({name: own.to_csv(index=False) for name, own in tests.groupby("generator", sort=False)}))
"""
HELP = "from hairpin.harness.cli.app import main; main()"

Python = Callable[..., str]


def python_of(tree: Path, scratch: Path) -> Python:
    """Runs code with that tree's folders as `hairpin`, in a folder of its own."""
    (scratch / "hairpin").mkdir(parents=True)
    for folder in FOLDERS:
        (scratch / "hairpin" / folder).symlink_to(tree / folder)
    environment = os.environ | {"PYTHONPATH": f"{scratch}{os.pathsep}{HERE}"}
    return lambda code, *arguments: subprocess.check_output(
        [sys.executable, "-P", "-c", code, *arguments], cwd=scratch, env=environment, text=True
    )


def harness(sides: list[Python]) -> None:
    rounds = [[json.loads(python(HARNESS)) for python in sides] for _ in range(ROUNDS)]
    print_table(
        ["A test of `random`", "Then", "Now"],
        (
            [
                name,
                *(f"{median(each[side][kind] for each in rounds) / TESTS * 1e3:.2f} ms" for side in (0, 1)),
            ]
            for kind, name in enumerate(["wall clock", "processor"])
        ),
    )


def help_text(sides: list[Python]) -> None:
    def seconds(python: Python) -> float:
        started = time.perf_counter()
        python(HELP, "--help")
        return time.perf_counter() - started

    rounds = [[*map(seconds, sides)] for _ in range(2 * ROUNDS)]
    print_table(
        ["", "Then", "Now"], [["`--help`", *(f"{median(side):.2f} s" for side in zip(*rounds, strict=True))]]
    )


def generators(sides: list[Python]) -> None:
    rounds = [[json.loads(python(CHOOSING)) for python in sides] for _ in range(3)]
    print_table(
        ["Processor time for a test on `sim`", "Then", "Now"],
        (
            [f"`{name}`", *(f"{min(each[side][name] for each in rounds) * 1e3:.1f} ms" for side in (0, 1))]
            for name in GENERATORS.split()
        ),
    )


def same_tests(sides: list[Python]) -> None:
    demo = {"generators": "scout,random,art,rbst,surrogate-ga", "repetitions": 20, "budget": "120m"}
    pool = {"backend": f"recorded:{pylot_data() / 'runs.csv'}", "prior": str(pylot_data() / "prior.csv")}
    rows = []
    for subject, options in (("`sim`", demo | {"prior": 100}), ("the Pylot pool", demo | pool)):
        then, now = (json.loads(python(CHOSEN, json.dumps(options))) for python in sides)
        rows += [[subject, f"`{name}`", now[name].count("\n") - 1, then[name] == now[name]] for name in then]
    print_table(["Subject", "Generator", "Tests", "The same, with the same results"], rows)


if __name__ == "__main__":
    parts = {"harness": harness, "help": help_text, "generators": generators, "same_tests": same_tests}
    parser = argparse.ArgumentParser()
    parser.add_argument("--commit", default="1accea3")
    parser.add_argument("parts", nargs="*", default=list(parts))
    given = parser.parse_args()
    with TemporaryDirectory() as folder:
        (old := Path(folder, "tree")).mkdir()
        archive = subprocess.check_output(["git", "archive", given.commit, *FOLDERS], cwd=HERE.parent)
        subprocess.run(["tar", "-x", "-C", old], input=archive, check=True)
        both = [python_of(old, Path(folder, "then")), python_of(HERE.parent.resolve(), Path(folder, "now"))]
        for part in given.parts:
            parts[part](both)
