"""How `export` grows with tests and variables, and what a table of a million rows costs.

Each figure comes from a process of its own, on Linux. Times are CPU seconds.
pandas' `read_csv`, which knows no labels, spaces or decimal commas, is the baseline for loading.
Name `exports` or `loading` for one part, or `reading` for loading without the runs.
"""

import json
import re
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from _common import print_table

from hairpin.harness import export, run
from hairpin.harness.output.writing import write_csv
from hairpin.scenarios import load_space
from hairpin.scenarios.tables import read_table

ROWS = 1_000_000
FORMATS = ("csv", "parquet", "json", "junit")
BACKEND = """
from hairpin.scenarios import Backend, Run

class Rig(Backend):
    clock = "simulated"
    def run(self, scenario, seed):
        return Run({"room": scenario["x0"] - 0.2}, 1.0)
"""
JOBS = {
    "export": lambda folder, format: export(folder, f"{folder}.{format}", format=format),
    "pandas": lambda table: pd.read_csv(table),
    "load": lambda table: read_table(table, load_space("driving")),
    "prior": lambda table: run("random", prior=table, tests=10, out=f"{table}.prior", report=False),
    "pool": lambda table: run(
        "random", backend=f"recorded:{table}", tests=10, out=f"{table}.pool", report=False
    ),
}


def measured(*job: object) -> tuple[float, float]:
    """Seconds without the imports, and megabytes at the peak."""
    done = subprocess.run(
        [sys.executable, __file__, "job", *map(str, job)], stdout=subprocess.PIPE, check=True
    )
    return tuple(json.loads(done.stdout))


def carry_out(name: str, *arguments: str) -> None:
    if "openscenario" in arguments:
        import scenariogeneration  # noqa: F401
    started = time.process_time()
    JOBS[name](*arguments)
    # getrusage would count the parent's peak too.
    peak_kb = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    print(json.dumps([time.process_time() - started, int(peak_kb) / 2**10]))


def folder_of(home: Path, tests: int, variables: int) -> Path:
    kinds = ("{ min = 0, max = 1 }", '{ values = ["near", "far"] }', "{ min = 0, max = 9, integer = true }")
    lines = "\n".join(f"x{number} = {kinds[number % 3]}" for number in range(variables))
    space, backend = home / "space.toml", home / "rig.py"
    space.write_text(f'[variables]\n{lines}\n[requirements]\nclear = {{ measure = "room", above = 0 }}')
    backend.write_text(BACKEND)
    out = home / f"{tests}-by-{variables}"
    return run("random", backend=f"python:{backend}:Rig", space=space, tests=tests, out=out, report=False).out


def growth(title: str, format: str, small: Path, large: Path) -> list[str]:
    (little_s, little_mb), (much_s, much_mb) = (measured("export", f, format) for f in (small, large))
    return [
        title,
        f"`{format}`",
        f"{little_s:.2f} → {much_s:.1f} s",
        f"{much_s / little_s:.1f}",
        f"{little_mb:.0f} → {much_mb:.0f} MB",
        f"{much_mb / little_mb:.1f}",
    ]


def exports(home: Path) -> None:
    rows = []
    for title, sizes in (
        ("10,000 → 100,000 tests of 16 variables", [(10_000, 16), (100_000, 16)]),
        ("100 → 1,000 variables in 2,000 tests", [(2_000, 100), (2_000, 1_000)]),
    ):
        folders = [folder_of(home, *size) for size in sizes]
        rows += [growth(title, format, *folders) for format in FORMATS]
    folders = [run("random", tests=tests, out=home / f"sim-{tests}", report=False).out for tests in (50, 500)]
    rows.append(growth("50 → 500 tests of `driving`", "openscenario", *folders))
    print_table(["Growth", "Format", "Time", "×", "Peak memory", "×"], rows)


def loading(home: Path, with_runs: bool) -> None:
    space, rng, table = load_space("driving"), np.random.default_rng(0), home / "runs.csv"
    codes = space.sample(rng, ROWS).astype(int)
    frame = pd.DataFrame({v.name: np.array(v.values)[codes[:, n]] for n, v in enumerate(space.variables)})
    numbers = {name: rng.uniform(0, 30, ROWS) for name in (*space.measures, "duration_s")}
    frame = frame.assign(**numbers, test=np.arange(ROWS) + 1, status="pass", generator="random", repetition=1)
    write_csv(frame, table)
    frame.to_parquet(table.with_suffix(".parquet"))
    del codes, frame, numbers
    jobs = {
        "pandas' `read_csv`": ("pandas", table),
        "Hairpin's reader": ("load", table),
        "Hairpin's reader, from Parquet": ("load", table.with_suffix(".parquet")),
        "`run --backend recorded:TABLE`": ("pool", table),
        "`run --prior TABLE`": ("prior", table),
    }
    print(f"{ROWS:,} runs of `driving`, {table.stat().st_size / 2**20:.0f} MB of CSV:\n")
    # The best of three where that is cheap: the first reading also pays for the system's cold memory.
    figures = {
        title: min(measured(*job) for _ in range(3 if job[0] in ("pandas", "load") else 1))
        for title, job in jobs.items()
        if with_runs or job[0] in ("pandas", "load")
    }
    pandas_s = figures["pandas' `read_csv`"][0]
    print_table(
        ["Job", "Time", "× pandas", "Peak memory"],
        ([title, f"{s:.1f} s", f"{s / pandas_s:.1f}", f"{mb:,.0f} MB"] for title, (s, mb) in figures.items()),
    )


if __name__ == "__main__":
    if sys.argv[1:2] == ["job"]:
        carry_out(*sys.argv[2:])
    else:
        parts = sys.argv[1:] or ["exports", "loading"]
        with TemporaryDirectory() as scratch:
            if "exports" in parts:
                exports(Path(scratch))
            if "loading" in parts or "reading" in parts:
                loading(Path(scratch), with_runs="loading" in parts)
