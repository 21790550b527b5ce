"""The runs that `explain` makes where the tests cannot tell the causes, and those that it offers to make."""

import logging
import math
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from ....causal.effects.experiment import RunsSpentError
from ....causal.explanation import Explanation
from ....scenarios.errors import HairpinError, InputError
from ....scenarios.outcome import VERDICTS
from ....scenarios.variables import Floats
from ...backends.logs import RUNS
from ...budget import counted, format_duration
from ...engine.campaign import Campaign
from ...engine.changes import check_files, digests
from ...engine.plan import Plan
from ...engine.session import ErrorLimitError, OnDemand
from ...engine.sources import Proposal
from ...results.further_runs import SAMPLE, StoredRuns
from ...results.record import Record
from ...store.folder_lock import refuse_busy
from ...store.log import Tell
from ...store.store import Store
from ..folders import keeping_checks_in
from .verifier import DEFAULT_RUNS, Allowance

log = logging.getLogger(__name__)

_RUNS_PER_OPEN_VARIABLE, _FEWEST_OFFERED = 30, 60
_RUNS_TIMED = 200
_QUICK_S = 120.0  # for a whole experiment
_STORE_OF_A_TABLE = "further-runs"


@dataclass(frozen=True)
class Offer:
    """`runs` includes those that are stored. `seconds` is the real time for the others, where that is known."""

    runs: int
    new_runs: int
    seconds: float | None

    def __str__(self) -> str:
        cost = "" if self.seconds is None else f", about {format_duration(max(self.seconds, 1.0))}"
        return f"at most {counted(self.new_runs, 'more run')}{cost}"


class NewRuns(StoredRuns):
    """Also makes what is not stored, while the allowance lasts. Stored runs count towards that.

    The backend is opened only when a run is needed, and stays open with `held`. Unless the user `asked`, its failure
    ends only the experiment. A table has no store, so its runs get one in `folder`, if they are to be kept.
    """

    def __init__(
        self,
        record: Record,
        plan: Plan,
        allowance: Allowance,
        held: ExitStack,
        folder: Path,
        *,
        asked: bool,
        keep: bool,
        progress: bool,
    ) -> None:
        super().__init__(record)
        self._record, self._plan, self._allowance, self._held = record, plan, allowance, held
        self._folder, self._asked, self._progress = folder, asked, progress
        self._session: OnDemand | None = None
        if asked:
            self.frozen = list(self._campaign.executor.fixed)
        if keep and record.plan is None:
            store = held.enter_context(Store(folder / _STORE_OF_A_TABLE, writing=True, blank_allowed=True))
            self._campaign.store = store
            store.set("table", record.source.name)
            self._load(store, (plan.rig.model_dump_json(), digests(plan.rig), plan.space))

    def even_sample(self) -> tuple[Floats, Floats]:
        """It is made here if the backend is a pool. None that runs unasked is one."""
        if self._asked and (pool := self._campaign.executor.space.pool) is not None:
            offered = self._space.encode(self._campaign.executor.space.decode(pool))
            tried = {point.tobytes() for point in self._record.points}
            untried = [p for p in np.random.default_rng(0).permutation(offered) if p.tobytes() not in tried]
            super().even_sample()
            for seed, point in list(enumerate(untried))[len(self._sample) :]:
                try:
                    self._make(SAMPLE, [point], seed)
                except RunsSpentError:
                    break
            self._allowance = Allowance(0, None)
        return super().even_sample()

    @cached_property
    def _campaign(self) -> Campaign:
        record, rig = self._record, self._plan.rig
        if record.plan:
            _refuse_another_version(record, record.plan, self._plan)
        if record.plan and rig.declared.needs_rig:
            refuse_busy(record.source)  # the session there has the rig, and these runs could not be stored
        rig.announce_users_code()
        campaign = self._held.enter_context(
            Campaign(self._plan, self._folder / RUNS, show_progress=self._progress)
        )
        self._held.enter_context(keeping_checks_in(record.source if record.plan else None, campaign))
        return campaign

    def _make(self, kind: str, points: Sequence[Floats], seed: int) -> None:
        if self.trouble or not self._can_afford(len(points)):
            raise RunsSpentError
        try:
            proposals = [Proposal(self._space.scenario(point), "verification", seed) for point in points]
            for ask, tell, _ in self._opened(kind).run(proposals):
                self._note(kind, ask, tell)
                self._used[self._space.point(ask.scenario).tobytes(), seed] = tell
        except HairpinError as error:
            if self._asked and not isinstance(error, ErrorLimitError):
                raise
            self.trouble = f"The further runs ended early. {error}"
            raise RunsSpentError from None

    def _can_afford(self, runs: int) -> bool:
        """In time too, if each takes as long as the longest so far."""
        most_runs, most_s = self._allowance.runs, self._allowance.seconds
        costs = [*map(_cost_s, self._used.values())] if most_s else []
        return len(self) + runs <= most_runs and sum(costs) + runs * max(costs, default=0) <= (most_s or 0)

    def _opened(self, kind: str) -> OnDemand:
        if self._session is None:
            campaign, left = self._campaign, self._allowance.runs - len(self)
            log.info(
                "Measuring the effects on %s, with at most %s.",
                self._plan.rig.backend.name,
                counted(left, "further run"),
            )
            key = campaign.aside("verification", self._session_name(kind))
            self._session = self._held.enter_context(campaign.on_demand(key, left))
        return self._session


def offer(record: Record, found: Explanation) -> Offer | None:
    """What it would take to settle what is still open."""
    if not found.violations:
        return None
    run_s = _seconds_per_run(record)
    is_quick = run_s * DEFAULT_RUNS <= _QUICK_S and not found.further_runs
    still_open = [
        cause.undecided
        or cause.is_shown != cause.has_size
        or cause.finding == "entangled"
        or (is_quick and cause.unsettled)
        for cause in found.causes
    ]
    count = sum(still_open) if any(cause.is_shown for cause in found.causes) else len(record.space.names)
    if not count:
        return None
    more = DEFAULT_RUNS if is_quick else min(_RUNS_PER_OPEN_VARIABLE * count, DEFAULT_RUNS)
    # Where runs have not settled it, fewer than as many again would hardly show.
    more = max(more, _FEWEST_OFFERED, found.further_runs)
    return Offer(found.further_runs + more, more, None if math.isnan(run_s) else more * run_s)


def _seconds_per_run(record: Record) -> float:
    """In real time. A table tells only its durations."""
    if record.plan is None:
        return float(record.tests["duration_s"].mean())
    with Store(record.source, writing=False) as store:
        times = [tell.wall_s for _, tell in store.latest(None, _RUNS_TIMED) if tell.status in VERDICTS]
    return float(np.median(times)) if times else math.nan


def _cost_s(tell: Tell) -> float:
    return tell.wall_s if tell.duration_s is None else tell.duration_s


def _refuse_another_version(record: Record, own: Plan, plan: Plan) -> None:
    """Its effects would pass for those of the version that failed."""
    if plan.rig.subject != own.rig.subject:
        raise InputError(
            f"Further runs explain the tests of {record.source} only on the backend and driver that ran them. "
            "Leave out --backend, --driver and --config."
        )
    with Store(record.source, writing=False) as store:
        if changed := check_files(store, plan, accepted=True):
            raise InputError(
                f"{changed[0]}: has changed since the tests ran, so further runs would explain another version. "
                "Restore it, or search again with this one."
            )
