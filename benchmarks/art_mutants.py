"""Liu and Zhu's experiment: how soon and how reliably RT, DMART and MDART kill mutants of GCD and LCM."""

from collections import Counter

import numpy as np
import pandas as pd
from _common import print_table
from scipy.stats import pearsonr
from subjects.mutants import PROGRAMS, mutants, outputs

from hairpin.harness.plugins.registry import generator_class
from hairpin.harness.results.reliability import reliability
from hairpin.scenarios import Range, Requirement, Space

TESTS, REPETITIONS, RESAMPLES = 1000, 100, 1000
SPACE = Space(
    "pairs",
    (Range("x", 1, 10_000, integer=True), Range("y", 1, 10_000, integer=True)),
    (Requirement("right", "wrong", 1.0, above=False),),
    ("right",),
    ("x", "y"),
)
METHODS = ("RT", "random", "dmart", "mdart")
REFERENCE = {"GCD": np.gcd, "LCM": np.lcm}


def test_set(method: str, seed: int) -> np.ndarray:
    generator = generator_class("art-mirror" if method == "RT" else method)(SPACE, seed)
    points = SPACE.encode(generator.ask(TESTS)).astype(np.int64)
    # The paper's RT runs all of the source half first, and then its mirror image.
    return np.vstack([points[::2], points[1::2]]) if method == "RT" else points


def failures(sets: np.ndarray) -> np.ndarray:
    """By mutant, method, repetition and test. Equivalent and trivial mutants are set aside."""
    inputs, kept, rows = sets.reshape(-1, 2), [], []
    for name, source in PROGRAMS.items():
        right = REFERENCE[name](inputs[:, 0], inputs[:, 1])
        assert np.array_equal(outputs(source, inputs), right)
        tally: Counter[str] = Counter()
        for operator, mutant in mutants(source):
            wrong = outputs(mutant, inputs) != right
            fate = "trivial" if wrong.all() else "used" if wrong.any() else "equivalent"
            tally.update([operator, fate])
            kept += [wrong.reshape(sets.shape[:3])] if fate == "used" else []
        rows.append(
            [
                name,
                *(
                    tally[key]
                    for key in ("AOIS", "AOIU", "AORB", "LOI", "ROR", "equivalent", "trivial", "used")
                ),
            ]
        )
    print_table(["Mutants", "AOIS", "AOIU", "AORB", "LOI", "ROR", "Equivalent", "Trivial", "Used"], rows)
    return np.array(kept)


def gains(first: np.ndarray) -> list[list[str]]:
    """`first` is by mutant, method and repetition. Intervals come from resampling the repetitions."""

    def totals(repetitions: np.ndarray) -> np.ndarray:
        chosen = first[:, :, repetitions]
        return np.array([chosen.mean(axis=2).mean(axis=0), chosen.std(axis=2, ddof=1).mean(axis=0)])

    rng, rows = np.random.default_rng(0), []
    resampled = np.array([totals(rng.integers(REPETITIONS, size=REPETITIONS)) for _ in range(RESAMPLES)])
    whole = totals(np.arange(REPETITIONS))
    for column, method in enumerate(METHODS):
        row = [method]
        for measure in (0, 1):
            low, high = np.quantile(
                1 - resampled[:, measure, column] / resampled[:, measure, 0], [0.025, 0.975]
            )
            gain = f"{1 - whole[measure, column] / whole[measure, 0]:.1%} [{low:.1%}, {high:.1%}]"
            row += [f"{whole[measure, column]:.2f}", gain if column else ""]
        rows.append(row)
    return rows


if __name__ == "__main__":
    wrong = failures(
        np.array([[test_set(method, seed) for seed in range(REPETITIONS)] for method in METHODS])
    )
    counts = wrong.sum(axis=3)
    first = np.where(counts > 0, wrong.argmax(axis=3) + 1.0, np.nan)
    rate = counts.mean(axis=(1, 2)) / TESTS
    always_killed = (counts > 0).all(axis=(1, 2))
    print(
        f"{always_killed.sum()} of {len(wrong)} mutants are killed by every set; the rarest fails on {rate.min():.1%}."
    )
    print_table(["Method", "F", "Gain over RT", "S", "Gain over RT"], gains(first[always_killed]))

    measures = pd.DataFrame(
        {
            "method": method,
            "rate": rate[mutant],
            **reliability(first[mutant, i], np.full(REPETITIONS, TESTS), counts[mutant, i])._asdict(),
        }
        for mutant in range(len(wrong))
        for i, method in enumerate(METHODS)
    )
    bands = pd.cut(measures["rate"], [0, 0.01, 0.24, 0.34, 0.68, 1])
    rows = [
        [
            band,
            len(own) // len(METHODS),
            *(
                f"{m['p'].mean():.2f} / {m['f'].median():.3g} / {m['s'].median():.3g}"
                for _, m in own.groupby("method", sort=False)
            ),
        ]
        for band, own in measures.groupby(bands, observed=True)
    ]
    print_table(
        ["Failure rate", "Mutants", *(f"{method}: P / median F / median S" for method in METHODS)], rows
    )
    by_method = measures.dropna().groupby("method", sort=False)
    print_table(
        ["Correlation of S with", *METHODS],
        [
            [label, *(f"{pearsonr(own[column], own['s']).statistic:.2f}" for _, own in by_method)]
            for label, column in (("E", "e"), ("the spread of E", "s_of_e"))
        ],
    )
