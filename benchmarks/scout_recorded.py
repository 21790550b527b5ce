"""`scout` on real runs of Pylot: with a prior, without, and with right and wrong rehearsals."""

import logging
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from _common import HERE, compared, print_table, pylot_data

from hairpin.harness import calibrate
from hairpin.harness.output.text import with_interval

WRONG = f"python:{HERE / 'subjects' / 'wrong_rehearsals.py'}"


def distinct(pool: Path, generator: str = "scout", **options: object) -> str:
    results = compared(generator, 20, backend=f"recorded:{pool}", budget="120m", workers=1, **options)
    row = results.summary.iloc[0]
    return with_interval(row.distinct, row.distinct_low, row.distinct_high, 1)


def held_out(runs: pd.DataFrame, prior: Path, parity: int, folder: Path) -> list[str]:
    """Half of the sessions are the pool; the simulator is calibrated on the others."""
    pool, others = folder / f"pool{parity}.csv", folder / f"others{parity}.csv"
    runs[runs["session"] % 2 == parity].to_csv(pool, index=False)
    runs[runs["session"] % 2 != parity].to_csv(others, index=False)
    profile = folder / f"profile{parity}.toml"
    calibrate([others, prior], profile, folds=0)
    return [distinct(pool, "random"), distinct(pool), distinct(pool, rehearse=f"sim:{profile}")]


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    data = pylot_data()
    runs, prior = data / "runs.csv", data / "prior.csv"
    print_table(
        ["On all sessions", "Distinct"],
        [
            ["`random`", distinct(runs, "random")],
            ["`scout`", distinct(runs)],
            ["`scout`, with the prior", distinct(runs, prior=prior)],
            ["`scout`, rehearsing on the opposite of `sim`", distinct(runs, rehearse=f"{WRONG}:Opposite")],
            ["`scout`, rehearsing on noise", distinct(runs, rehearse=f"{WRONG}:Noise")],
        ],
    )
    with TemporaryDirectory() as folder:
        halves = enumerate(["even sessions", "odd sessions"])
        print_table(
            ["Pool", "`random`", "`scout`", "`scout --rehearse sim`"],
            ([name, *held_out(pd.read_csv(runs), prior, parity, Path(folder))] for parity, name in halves),
        )
