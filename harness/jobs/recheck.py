"""`replay --violations`: run every violation of a folder again, to see how often it recurs."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from scipy.stats import beta

from ...scenarios.errors import InputError
from ...scenarios.outcome import VERDICTS
from ..backends.logs import RUNS
from ..budget import whole_number
from ..engine.campaign import Campaign
from ..engine.changes import check_files
from ..engine.plan import Plan
from ..engine.session import Result
from ..engine.sources import Proposal
from ..plugins.config import Config
from ..results.gate import Gate
from ..results.record import VIOLATIONS_AGAIN, from_store, rechecked, results_folder
from ..results.results import Results
from ..results.statistics import LEVEL
from ..store.store import Store
from .planning import check_plan
from .setup import PathLike, choose_rig

DEFAULT_REPEATS = 10
_MOST_REPEATS = 10_000


@dataclass(frozen=True)
class Rechecked:
    """`tests` has the columns `test`, `runs`, `violations`, and `low` and `high` for the share that violates."""

    tests: pd.DataFrame
    gate: Gate

    def to_json(self) -> dict[str, Any]:
        return {"rechecked": self.tests.to_dict("records")}


def replay_violations(
    folder: PathLike,
    *,
    repeat: int = DEFAULT_REPEATS,
    python: PathLike | None = None,
    timeout: str | None = None,
    retries: int | None = None,
    max_errors: int | None = None,
    workers: int | None = None,
    ray: str | None = None,
    config: PathLike | None = None,
    progress: bool = False,
) -> Rechecked:
    """Each up to `repeat` times with new seeds, until it clearly recurs in most runs, or clearly does not.

    The test's own run is left out of the counts, since it was picked for failing. Stored runs are not made again.
    """
    whole_number(repeat, "--repeat", 1, _MOST_REPEATS)
    if (path := results_folder(Path(folder).expanduser())) is None:
        raise InputError(f"--violations: {folder} is not an output folder. Name one.")
    with Store(path, writing=True) as store:
        record, variants = from_store(store), Config.load(config)
        check_files(store, own := Plan.of(store))
        rig = choose_rig(variants, None, None, timeout, retries, own.rig, python)
        violating = record.violations
        tests = zip(
            violating[list(record.space.names)].to_dict("records"),
            violating["own seed"].tolist(),
            strict=True,
        )
        # In a comparison, several sessions may have met the same scenario.
        waiting = [*{tuple(s.values()): Proposal(s, seed=seed) for s, seed in tests}.values()]
        runs: list[list[Result]] = [[] for _ in waiting]
        if waiting:
            rig.announce_users_code()
            plan = check_plan(rig, record.space, variants, max_errors=max_errors, workers=workers, ray=ray)
            with Campaign(plan, path / "replays" / RUNS, show_progress=progress) as campaign:
                campaign.store = store
                with campaign.on_demand(VIOLATIONS_AGAIN, len(waiting) * repeat) as session:
                    for number in range(1, repeat + 1):
                        unclear = [place for place, own_runs in enumerate(runs) if not _is_clear(own_runs)]
                        results = session.run([waiting[place].repeat(number) for place in unclear])
                        for place, result in zip(unclear, results, strict=True):
                            runs[place].append(result)
        table = rechecked(record, store.log(VIOLATIONS_AGAIN).outcomes())
    bounds = [*map(share_interval, table["violations"], table["runs"])]
    table = table.assign(low=[low for low, _ in bounds], high=[high for _, high in bounds])
    # The folder's own violations stand, however seldom they recur, and so do its errors.
    return Rechecked(table, Results(record, path).gate)


def share_interval(hits: int, runs: int) -> tuple[float, float]:
    """Clopper and Pearson's."""
    low = beta.ppf(LEVEL / 2, hits, runs - hits + 1) if hits else 0.0
    return float(low), float(beta.ppf(1 - LEVEL / 2, hits + 1, runs - hits) if hits < runs else 1.0)


def _is_clear(runs: list[Result]) -> bool:
    verdicts = [result.tell.status for result in runs if result.tell.status in VERDICTS]
    low, high = share_interval(verdicts.count("violation"), len(verdicts))
    return not low <= 0.5 <= high
