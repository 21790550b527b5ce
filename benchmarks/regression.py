"""`regress` on a release that mends one exception and brings a new one, beside random testing."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from _common import HERE, print_table
from subjects.exceptions import SPACE, codes

from hairpin.harness import regress, run

OLD_TESTS, NEW_TESTS = 3000, 5000
SUBJECT = f"python:{HERE}/subjects/exceptions.py"


def truly_new_cells(points: np.ndarray) -> int:
    new = points[(codes(points) == 0) & (codes(points, released=True) > 0)]
    return len(np.unique(SPACE.cells(new), axis=0))


def check(folder: Path, generator: str, seed: int) -> list[object]:
    options = {"seed": seed, "report": False}
    old = run(
        generator, backend=f"{SUBJECT}:run", space=SPACE, tests=OLD_TESTS, out=folder / "old", **options
    )
    changed, same = (
        regress(old.out, backend=f"{SUBJECT}:{function}", tests=NEW_TESTS, out=folder / function, **options)
        for function in ("run_release", "run")
    )
    inferred = changed.changes.query("change == 'newly_failing' and evidence == 'inferred'")
    unseen = sum(not old.tests[requirement.measure].any() for requirement in SPACE.requirements)
    return [
        f"`{generator}`, seed {seed}",
        unseen,
        truly_new_cells(SPACE.encode(inferred["scenario"])),
        len(inferred),
        len(same.newly_failing) + len(same.newly_passing),
    ]


if __name__ == "__main__":
    rows = []
    for old_generator, old_seed in (
        ("failure-pursuit", 0),
        ("failure-pursuit", 1),
        ("random", 2),
        ("random", 3),
    ):
        with TemporaryDirectory() as scratch:
            rows.append(check(Path(scratch), old_generator, old_seed))
    header = [
        "Old suite",
        "Exceptions it missed",
        "Truly new cells",
        "Reported",
        "Changes reported when nothing changed",
    ]
    print_table(header, rows)
    by_chance = [truly_new_cells(SPACE.sample(np.random.default_rng(seed), NEW_TESTS)) for seed in range(50)]
    print(f"Random testing hits {np.mean(by_chance):.1f} newly failing cells in {NEW_TESTS:,} tests.")
