"""The share of each generator's failures that the ideal driver avoids, in sessions of 60 tests on `sim`.

python benchmarks/avoidable.py [--repetitions N] [--generators NAME,NAME]
"""

import argparse
from collections.abc import Iterator

from _common import compared, print_table

SPACES, TESTS = ("crossing", "lead-braking"), 60


def rows(space: str, generators: str, repetitions: int) -> Iterator[list[str]]:
    results = compared(generators, repetitions, backend="sim", space=space, tests=TESTS, workers=1)
    tests = results.tests.assign(
        failed=results.tests["status"] == "violation",
        avoided=results.record.details["avoidable"].isin([True]),
    )
    for generator, own in tests.groupby("generator", sort=False, observed=True):
        sessions = own.groupby("repetition")[["failed", "avoided"]].sum()
        failed, avoided = sessions.mean()
        shares = (sessions["avoided"] / sessions["failed"]).dropna()
        share = f"{avoided / failed:.0%} ({shares.min():.0%} to {shares.max():.0%})" if failed else ""
        yield [f"`{space}`", f"`{generator}`", f"{failed:.1f}", f"{avoided:.1f}", share]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repetitions", type=int, default=10)
    parser.add_argument("--generators", default="scout,random,art,rbst,surrogate-ga")
    arguments = parser.parse_args()
    print_table(
        ["Space", "Generator", "Failures", "Avoidable", "Share (least to most in a session)"],
        [row for space in SPACES for row in rows(space, arguments.generators, arguments.repetitions)],
    )
