"""Where `--until-dry N` ends a search on planted bugs, beside a rule that knows which bug each failure hit.

python benchmarks/until_dry.py [--systems 2] [--dry 100] [GENERATOR ...]
"""

import argparse
import time

import numpy as np
from _common import print_table
from subjects.planted_bugs import SHAPES, PlantedSystem

from hairpin.causal.modes.dry_spell import DrySpell
from hairpin.harness.plugins.registry import generator_class

FIRST_SEED, MOST_TESTS = 700, 3000


def ends(system: PlantedSystem, name: str, seed: int, dry: int) -> list[float]:
    """One session, which goes on until both rules have ended it."""
    generator, spell = generator_class(name)(system.space, seed), DrySpell(system.space, dry)
    hit, last, seconds = np.zeros(len(system.bugs), dtype=bool), 0, 0.0
    found: dict[str, tuple[int, int]] = {}
    for test in range(1, MOST_TESTS + 1):
        (scenario,) = generator.ask(1)
        generator.tell(outcome := system.outcome(scenario))
        (hits,) = system.hits(system.space.encode([scenario]))
        hit, last = hit | hits, test if (hits & ~hit).any() else last
        if not spell.is_met:
            started = time.process_time()
            spell.hear(test, outcome)
            seconds += time.process_time() - started
        for rule, is_over in {"own": spell.is_met, "truth": test - last >= dry}.items():
            if is_over or test == MOST_TESTS:
                found.setdefault(rule, (test, int(hit.sum())))
        if len(found) == 2:
            break
    (tests, bugs), (true_tests, true_bugs) = found["own"], found["truth"]
    return [tests, true_tests, bugs, true_bugs, tests == true_tests, bugs < true_bugs, seconds]


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("generators", nargs="*", default=["random", "scout"])
    parser.add_argument("--systems", type=int, default=2, help="of each shape")
    parser.add_argument("--dry", type=int, default=100)
    given = parser.parse_args()
    systems = [
        (PlantedSystem(shape, FIRST_SEED + seed), seed) for shape in SHAPES for seed in range(given.systems)
    ]
    header = ["Tests", "By the truth", "Bugs hit", "By the truth", "Same end", "Fewer bugs", "CPU seconds"]
    means = {
        name: np.mean([ends(system, name, seed, given.dry) for system, seed in systems], axis=0)
        for name in given.generators
    }
    print_table(
        ["Generator", *header], ([f"`{name}`", *(f"{m:.2f}" for m in own)] for name, own in means.items())
    )
