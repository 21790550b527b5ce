"""Failure pursuit and the neural oracle on ten planted exceptions, beside random testing."""

import numpy as np
from _common import print_table
from subjects import exceptions
from subjects.exceptions import DECIDING, SHARES, SPACE, codes

from hairpin.harness.plugins.registry import generator_class
from hairpin.scenarios import Outcome
from hairpin.scenarios.history import History
from hairpin.selectors.oracle import Oracle

TESTS, SEEDS = 30_000, 3
SUITE_SIZES = (600, 1500, 3000, 12_000, 30_000)


def session(name: str, seed: int, **options: object) -> History:
    generator = generator_class(name)(SPACE, seed, options=options)
    for _ in range(TESTS):
        (scenario,) = generator.ask(1)
        generator.tell(Outcome(scenario, exceptions.measures(exceptions.thrown(scenario))))
    return generator.history


def rejection_sample(passing: int, each: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Uniform points of each outcome, passes first."""
    wanted = [passing, *[each] * len(SHARES)]
    kept = [np.empty((0, len(SPACE.names)))] * len(wanted)
    while any(len(points) < count for points, count in zip(kept, wanted, strict=True)):
        drawn = SPACE.sample(rng, 200_000)
        thrown = codes(drawn)
        kept = [
            np.vstack([kept[code], drawn[thrown == code][:count]])[:count]
            for code, count in enumerate(wanted)
        ]
    return kept


def extent(found: np.ndarray, truth: np.ndarray, code: int) -> float:
    """The share of the true region that lies in a cell with a find: five bins across it in each deciding variable."""
    columns = [SPACE.column(name) for name in DECIDING[code]]
    low, width = truth[:, columns].min(axis=0), np.ptp(truth[:, columns], axis=0) + 1e-9

    def cells(points: np.ndarray) -> list[bytes]:
        return [cell.tobytes() for cell in np.floor((points[:, columns] - low) / width * 5).clip(0, 4)]

    reached = set(cells(found))
    return float(np.mean([cell in reached for cell in cells(truth)]))


def pursuit(truth: list[np.ndarray]) -> History:
    runs = {
        "failure-pursuit": [session("failure-pursuit", seed) for seed in range(SEEDS)],
        "without breadth and depth": [
            session("failure-pursuit", seed, breadth_and_depth=False) for seed in range(SEEDS)
        ],
        "random": [session("random", seed) for seed in range(SEEDS)],
    }
    rows = []
    for name, histories in runs.items():
        found = [[h.points[codes(h.points) == code] for code in SHARES] for h in histories]
        cells = np.array([[len(np.unique(SPACE.cells(points), axis=0)) for points in own] for own in found])
        spans = np.array([[extent(own[code - 1], truth[code], code) for code in SHARES] for own in found])
        balance = ", ".join(f"{ratio:.2f}" for ratio in cells.min(axis=1) / cells.max(axis=1))
        rows.append(
            [
                f"{name}: cells",
                *(f"{n:.0f}" for n in cells.mean(axis=0)),
                (cells > 0).sum(axis=1).min(),
                balance,
            ]
        )
        rows.append([f"{name}: extent", *(f"{share:.0%}" for share in spans.mean(axis=0)), "", ""])
    print_table(["Exception", *map(str, SHARES), "Found, at least", "Rarest over commonest"], rows)
    return runs["failure-pursuit"][0]


def oracle(pursued: History, rng: np.random.Generator) -> None:
    test = np.vstack(rejection_sample(2000, 200, rng))
    truth = codes(test)[:, np.newaxis] == np.array(list(SHARES))
    pool = rejection_sample(TESTS // 2, TESTS // 20, rng)
    rows = []
    for size in SUITE_SIZES:
        balanced = np.vstack([pool[0][: size // 2], *(points[: size // 20] for points in pool[1:])])
        row = [f"{size:,}"]
        for points in (balanced, pursued.points[:size], SPACE.sample(rng, size)):
            outcomes = map(Outcome, SPACE.decode(points), map(exceptions.measures, codes(points)))
            right = ((Oracle(History(SPACE, outcomes)).probabilities(test) > 0.5) == truth).all(axis=1)
            row.append(f"{right.mean():.1%} / {right[truth.any(axis=1)].mean():.1%}")
        rows.append(row)
    print("Accuracy / recall on 4,000 other tests, half passing and half split equally among the exceptions:")
    print_table(["Suite", "Rejection-sampled", "From failure-pursuit", "Random"], rows)


if __name__ == "__main__":
    random = np.random.default_rng(0)
    sampled = np.concatenate([codes(SPACE.sample(random, 200_000)) for _ in range(10)])
    print_table(
        ["Exception", *map(str, SHARES)],
        [
            ["Table I", *(f"{share:.2%}" for share in SHARES.values())],
            ["2 million samples", *(f"{np.mean(sampled == code):.3%}" for code in SHARES)],
        ],
    )
    oracle(pursuit(rejection_sample(0, 1000, random)), random)
