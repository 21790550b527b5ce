"""What regression.py measures. It uses only documented names, so that an earlier commit runs it too."""

import logging
import os
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from subjects import exceptions, stopping

from hairpin.harness import regress, run

HERE = Path(__file__).parent
OLD_TESTS, NEW_TESTS = 1500, 2000

logging.getLogger("hairpin").setLevel(logging.ERROR)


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
                    truly_new(ran),
                    len(called),
                    len(called) - truly_new(called),
                    unsettled,
                    found.fails_gate(),
                ]
            )
    return rows


def _car(version: str) -> str:
    return f"python:{HERE}/subjects/stopping.py:{version}"


def truly_new(points: np.ndarray) -> int:
    return int(((exceptions.codes(points) == 0) & (exceptions.codes(points, released=True) > 0)).sum())
