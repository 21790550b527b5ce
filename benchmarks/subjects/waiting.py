"""Backends that compute next to nothing, so that what is measured is the harness."""

import os
import time
from collections.abc import Mapping
from pathlib import Path


def at_once(scenario: Mapping[str, float]) -> dict[str, float]:
    return {"gap": scenario["x0"] + scenario["x1"] - 0.2}


def after_a_second(scenario: Mapping[str, float]) -> dict[str, float]:
    time.sleep(1)
    return at_once(scenario)


def logged(scenario: Mapping[str, float], seed: int) -> dict[str, float]:
    """Notes each run that it finishes, in the file that the variable FINISHED_RUNS names."""
    time.sleep(float(os.environ["SECONDS_A_RUN"]))
    with Path(os.environ["FINISHED_RUNS"]).open("a", encoding="ascii") as log:
        print(seed, file=log)
    return {"gap": at_once(scenario)["gap"] - seed % 5 / 20}


def logged_with_a_duration(scenario: Mapping[str, float], seed: int) -> dict[str, float]:
    return logged(scenario, seed) | {"duration_s": 30 + 60 * scenario["x2"]}
