"""100 kills at random moments, each resumed; a comparison with one worker, two and on Ray; a Ray node killed."""

import multiprocessing
import os
import random
import sys
import threading
import time
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
from _common import compared, print_table
from _cube import cube
from _ray_cluster import TrialCluster

from hairpin.harness import compare, resume, run
from hairpin.harness.results.record import load_record
from hairpin.harness.store.store import Store, holds_results

TIMED = cube("logged_with_a_duration")
#: Name: the call, how many tests are in flight, and how often it is killed.
CASES: dict[str, tuple[Callable[..., Any], int, int]] = {
    "`art`, a function, a prior": (partial(run, "art", budget="150m", prior=20, **TIMED), 1, 35),
    "`random`, four rigs on the wall clock": (
        partial(run, "random", tests=500, workers=4, **cube("logged")),
        4,
        25,
    ),
    "`art`, three rigs on `sim`": (partial(run, "art", budget="24h", workers=3, report=False), 3, 25),
    "a comparison, two workers": (partial(compare, "random,art", 3, budget="60m", workers=2, **TIMED), 2, 15),
}


def stored(folder: Path) -> pd.DataFrame:
    """On the wall clock, no two runs have the same durations."""
    if not holds_results(folder):
        return pd.DataFrame({"test": []})
    record = load_record(folder)
    return record.tests.drop(columns=["duration_s"] if record.clock == "wall" else [])


def finished_runs() -> int:
    return len(Path(os.environ["FINISHED_RUNS"]).read_text(encoding="ascii").split())


def was_killed(start: Callable[..., Any], folder: Path, after_s: float | None) -> bool:
    """A fork has the libraries loaded already, so a kill falls in Hairpin's own work, never in an import."""
    call = partial(start, out=folder)
    if holds_results(folder):
        call = partial(resume, folder, workers=start.keywords.get("workers"), report=False)  # type: ignore[attr-defined]
    process = multiprocessing.get_context("fork").Process(target=call)
    process.start()
    process.join(after_s)
    process.kill()
    process.join()
    assert process.exitcode in (0, -9)
    return process.exitcode != 0


def campaign(start: Callable[..., Any], in_flight: int, kills: int, scratch: Path) -> list[int]:
    """Each folder is killed again and again, also while it resumes, until it is finished."""
    rng, began, runs_before = random.Random(kills), time.monotonic(), finished_runs()
    was_killed(start, scratch / "unbroken", None)
    span_s, runs_needed = time.monotonic() - began, finished_runs() - runs_before
    unbroken = stored(scratch / "unbroken")
    done = folders = equal = lost = repeated = 0
    while done < kills:
        folders += 1
        folder, runs_before, done_before = scratch / str(folders), finished_runs(), done
        seen: set[int] = set()
        while was_killed(start, folder, rng.uniform(0, 0.8 * span_s) if done < kills else None):
            done += 1
            now = set(stored(folder)["test"])
            lost, seen = lost + len(seen - now), now
        equal += stored(folder).equals(unbroken)
        with Store(folder, writing=False) as store:  # each resume also runs a few stored tests, as a check
            rechecks = sum(
                len(store.log(row.key).tells) for row in store.sessions() if row.key.role == "recheck"
            )
        again = finished_runs() - runs_before - runs_needed - (rechecks if runs_needed else 0)
        assert 0 <= again <= in_flight * (done - done_before), "a run that was stored has run again"
        repeated += again
    return [done, folders, equal, lost, repeated]


def kills(scratch: Path) -> None:
    run("art", tests=2, out=scratch / "warm-up", report=False)
    rows = [
        [name, *campaign(*case, scratch / str(number))] for number, (name, case) in enumerate(CASES.items())
    ]
    print_table(
        ["Session", "Kills", "Folders", "Equal to an unbroken one", "Tests lost", "Runs repeated"], rows
    )


def on_ray(scratch: Path) -> None:
    if find_spec("ray") is None:
        print("Skipped: needs the ray extra.")
        return
    os.environ["SECONDS_A_RUN"] = "0.05"
    rows = []
    with TrialCluster([{"CPU": 1}] * 3) as cluster:
        on_sim = partial(compared, "random,art,failure-pursuit", 5, prior=20)
        plain = on_sim(workers=1).tests
        for name, where in (("two workers", {"workers": 2}), ("Ray", {"ray": cluster.address})):
            rows.append(
                [f"a comparison on `sim`, {name}", len(plain), on_sim(**where).tests.equals(plain), 0]
            )
        calls = {
            "a comparison": partial(compare, "random,art", 3, budget="60m", **TIMED),
            "a run on two rigs": partial(run, "random", tests=300, workers=2, **cube("logged")),
        }
        for node, (name, call) in enumerate(calls.items()):
            call(out=scratch / f"plain{node}")
            plain, before = stored(scratch / f"plain{node}"), finished_runs()
            killer = threading.Thread(target=kill_after, args=(cluster, node, before + len(plain) // 3))
            killer.start()
            call(out=scratch / f"ray{node}", ray=cluster.address)
            killer.join()
            rows.append(
                [f"{name}, a node killed", len(plain), stored(scratch / f"ray{node}").equals(plain), 1]
            )
    print_table(["Case", "Tests", "Equal to a plain run", "Nodes killed"], rows)


def kill_after(cluster: TrialCluster, node: int, runs: int) -> None:
    while finished_runs() < runs:
        time.sleep(0.01)
    cluster.kill_node(node)


if __name__ == "__main__":
    for part in (kills, on_ray):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with TemporaryDirectory() as temporary:
                Path(temporary, "finished").touch()
                os.environ.update(FINISHED_RUNS=f"{temporary}/finished", SECONDS_A_RUN="0.005")
                part(Path(temporary))
