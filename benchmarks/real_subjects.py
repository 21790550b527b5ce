"""`scout` beside `random` and VerifAI's samplers, on the three examples that test other people's software.

    python benchmarks/real_subjects.py [SUBJECT ...] [--tests N] [--repetitions N] [--keep FOLDER]

It installs four environments, and takes about six hours of one core, most of it CommonRoad's. With `--keep`, a second
call goes on where the first stopped, and may add repetitions. `sumo` needs HAIRPIN_DATA.
"""

import argparse
import json
import os
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from _common import HERE, print_table

from hairpin.harness import Results, compare
from hairpin.harness.output.text import with_interval
from hairpin.harness.results.statistics import mean_interval

EXAMPLES = HERE.resolve().parent / "examples"
ALKS = Path(
    os.environ.get("HAIRPIN_DATA", ""), "alks", "alks_scenario_4_4_1_cut_in_no_collision_variation.xosc"
)
VERIFAI = f"python:{HERE.resolve() / 'rivals' / 'verifai_samplers.py'}"
GENERATORS = {
    "random": "random",
    "halton": f"{VERIFAI}:Halton",
    "ce": f"{VERIFAI}:CrossEntropy",
    "mab": f"{VERIFAI}:Bandit",
    "scout": "scout",
}
# No generator knows its budget, so a longer session's first tests stand for a shorter one.
FEW, MANY = 40, 300
MODE_COLUMNS = ["mode", "violations", "requirement", "signature", "firm", "rule"]


def environment(folder: Path) -> str:
    """As the examples' run.sh finds or makes it."""
    make = ["sh", str(EXAMPLES / "environment.sh"), str(folder)]
    return os.environ.get(f"{folder.name.upper()}_ENV") or subprocess.check_output(make, text=True).strip()


def sumo(folder: Path) -> dict[str, Any]:
    """Without the example's reference, whose runs would be taken from the budget."""
    source = f"source = {json.dumps(str(ALKS.resolve()), ensure_ascii=False)}\n"
    (folder / "alks.toml").write_text(source + (EXAMPLES / "sumo" / "drivers.toml").read_text())
    return {"space": folder / "alks.toml", "backend": f"python:{EXAMPLES / 'sumo' / 'cut_in.py'}:play"}


def scenic(folder: Path) -> dict[str, Any]:
    return {"space": EXAMPLES / "scenic" / "junction.scenic", "backend": "scenic"}


def commonroad(folder: Path) -> dict[str, Any]:
    stem = EXAMPLES / "commonroad" / "cut_in"
    return {"space": f"{stem}.toml", "backend": f"python:{stem}.py:drive", "crash_is_finding": True}


SUBJECTS = {"sumo": sumo, "scenic": scenic, "commonroad": commonroad}


def rows(subject: str, results: Results, budget: int) -> list[list[object]]:
    """Modes are found once, on all the tests of all generators."""
    sessions = results.tests.sort_values("test").groupby(["generator", "repetition"], sort=False)
    first = sessions.head(budget).groupby(["generator", "repetition"])["mode"]
    table = []
    for what, counts in (("violations", first.count()), ("modes", first.nunique())):
        found = [mean_interval(counts[name].to_numpy(float)) for name in results.generators]
        best = max(mean for mean, _, _ in found[:-1])
        cells = [with_interval(mean, max(low, 0), high, 1) for mean, low, high in found]
        table.append([subject, budget, what, *cells, f"{found[-1][0] / best:.2f}" if best else ""])
    return table


def measure(subject: str, folder: Path, tests: int, repetitions: int) -> None:
    options = SUBJECTS[subject](folder) | {"python": environment(EXAMPLES / subject), "tests": tests}
    out = folder / f"{subject}-{tests}"
    results = compare(list(GENERATORS.values()), repetitions, out=out, report=False, workers=1, **options)
    print(f"{subject}, {repetitions} repetitions: {results.tests['status'].value_counts().to_dict()}")
    print_table(MODE_COLUMNS, results.modes[MODE_COLUMNS].itertuples(index=False))
    print_table(
        ["Subject", "Tests", "Counted", *(f"`{name}`" for name in GENERATORS), "`scout` over the best rival"],
        [row for budget in sorted({min(FEW, tests), tests}) for row in rows(subject, results, budget)],
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("subjects", nargs="*", default=list(SUBJECTS))
    parser.add_argument("--tests", type=int, default=MANY)
    parser.add_argument("--repetitions", type=int, default=10)
    parser.add_argument("--keep", type=Path)
    arguments = parser.parse_args()
    os.environ["VERIFAI_ENV"] = environment(HERE.resolve() / "rivals" / "verifai")
    with TemporaryDirectory() as temporary:
        folder = (arguments.keep or Path(temporary)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        for name in arguments.subjects:
            if name == "sumo" and not ALKS.is_file():
                print(f"Skipped sumo: set HAIRPIN_DATA to the folder that holds alks/{ALKS.name}.")
            else:
                measure(name, folder, arguments.tests, arguments.repetitions)
