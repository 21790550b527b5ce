"""How many different bugs `scout` and its rivals find, on systems whose bugs are known.

    python benchmarks/scout_bugs.py [SUBJECT ...] [--generators NAME ...] [--sessions N]

A planted system has six bugs and gets 200 tests; each session has a system of its own. The driver has ten and gets 500.
"""

import argparse
import time
from collections.abc import Callable

import numpy as np
from _common import HERE, print_table
from subjects.buggy_driver import BuggyDriver
from subjects.planted_bugs import SHAPES, PlantedSystem

from hairpin.harness.plugins.registry import generator_class
from hairpin.scenarios import Outcome, Scenario, Space

GENERATORS = {
    **{name: name for name in ("scout", "random", "art", "rbst", "surrogate-ga")},
    "TPE": f"python:{HERE / 'rivals' / 'optuna_tpe.py'}:Tpe",
    "trees": f"python:{HERE / 'rivals' / 'extra_trees.py'}:ExtraTrees",
}
FIRST_SEED = 200  # `scout` was developed on lower ones


def searched(
    name: str, space: Space, seed: int, tests: int, run: Callable[[Scenario, int], Outcome]
) -> list[Scenario]:
    generator, scenarios = generator_class(GENERATORS[name])(space, seed), []
    for test in range(tests):
        scenarios += generator.ask(1)
        generator.tell(run(scenarios[-1], seed * tests + test))
    return scenarios


def bugs_found(subject: str, name: str, seed: int) -> int:
    if subject == "driver":
        driver, tests = BuggyDriver(), 500
        scenarios = searched(name, driver.space, seed, tests, driver.outcome)
        return driver.found(scenarios, seed * tests + np.arange(tests))
    system = PlantedSystem(subject, seed)
    return system.found(searched(name, system.space, seed, 200, lambda scenario, _: system.outcome(scenario)))


def row(subject: str, name: str, sessions: int) -> list[str]:
    started = time.process_time()
    found = [bugs_found(subject, name, FIRST_SEED + session) for session in range(sessions)]
    seconds = (time.process_time() - started) / sessions
    return [subject, f"`{name}`", f"{np.mean(found):.1f}", f"{min(found)} to {max(found)}", f"{seconds:.1f}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("subjects", nargs="*", default=[*SHAPES, "driver"])
    parser.add_argument("--generators", nargs="+", choices=GENERATORS, default=list(GENERATORS))
    parser.add_argument("--sessions", type=int, default=10)
    given = parser.parse_args()
    rows = [row(subject, name, given.sessions) for subject in given.subjects for name in given.generators]
    print_table(["Subject", "Generator", "Bugs found", "Range", "Processor seconds a session"], rows)
