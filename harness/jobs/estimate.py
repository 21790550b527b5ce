"""`estimate`: how likely a violation is under the space's operating conditions."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from ...scenarios.errors import InputError
from ...scenarios.operating_conditions import OperatingConditions
from ...scenarios.outcome import Outcome
from ...scenarios.plugin import Rehearse
from ...scenarios.space import Space
from ...scenarios.variables import Scenario
from ..backends.logs import RUNS
from ..engine.campaign import Campaign
from ..engine.plan import Plan
from ..engine.sources import Proposal
from ..results.estimate import Estimate, Sampling
from ..results.record import from_store
from ..store.folder_lock import refuse_busy
from ..store.log import Ended, SessionKey
from ..store.store import Store, holds_results
from .folders import refuse_occupied, working_in
from .planning import SAMPLER, SessionOptions, make_plan, refuse_changes
from .report import results_of
from .setup import PathLike, output_folder, read_prior

_SESSION = SessionKey("test", SAMPLER.name, 1)


def estimate(
    *,
    max_rate: float | str | None = None,
    plain: bool = False,
    out: PathLike | None = None,
    progress: bool = False,
    report: bool = True,
    **options: Unpack[SessionOptions],
) -> Estimate:
    """Where `out` holds an estimate with a smaller budget, add to it. `plain` draws every test from the conditions."""
    limit, folder = _checked(max_rate), output_folder(out, "estimate")
    refuse_busy(folder)
    stored = _stored_plan(folder)
    plan = make_plan("estimate", (), 1, options, stored)
    if stored:
        _refuse_unless_larger(stored, plan, plain, folder)
    elif plain and (plan.prior.source or plan.prior.random_runs or plan.rehearsal):
        raise InputError(
            "--plain: nothing steers the tests, so --prior and --rehearse have no use. Leave them out."
        )
    flags = {"max_rate": f"{limit!r}"} if limit else {}
    plan = plan.model_copy(update={"plain": plain or plan.plain, "flags": plan.flags | flags})
    with Campaign(plan, folder / RUNS, show_progress=progress) as campaign:
        space = campaign.executor.space
        conditions = OperatingConditions(space)
        conditions.check()
        prior = read_prior(plan.prior.source, space) if plan.prior.source and not stored else []
        campaign.open_companions()
        with Store(folder, writing=True, blank_allowed=True) as store:
            if not store.blank and Plan.of(store) != stored:  # another process has come between
                refuse_occupied(folder)
            with working_in(store, campaign, prior, along=lambda: _enter(store, plan, conditions)):
                go_on_estimating(store, campaign, prior)
            record = from_store(store)
    found = results_of(record, folder, report)
    assert isinstance(found, Estimate)
    return found


def go_on_estimating(store: Store, campaign: Campaign, prior: Sequence[Outcome] = ()) -> None:
    def source(space: Space, seed: int, known: Sequence[Outcome], rehearse: Rehearse | None) -> "_Draws":
        return _Draws(OperatingConditions(space), seed, known, rehearse, campaign.plan.plain)

    campaign.search(store, prior, source)


class _Draws:
    """The sampler as a session's source. Unlike a search it may repeat a scenario, as the road does."""

    exhausted = False

    def __init__(
        self,
        conditions: OperatingConditions,
        seed: int,
        prior: Sequence[Outcome],
        rehearse: Rehearse | None,
        plain: bool,
    ) -> None:
        from ...selectors.importance.sampler import ImportanceSampler  # `resume` must not wait for it unasked

        self._sampler = ImportanceSampler(conditions, seed, prior, rehearse, plain)
        self.tell = self._sampler.tell

    def ask(self, wanted: int) -> list[Proposal]:
        return [Proposal(scenario, draw=draw) for scenario, draw in self._sampler.ask(wanted)]

    def mark_tried(self, scenario: Scenario) -> None:
        """A stored test keeps the weight that it was drawn with."""


def _enter(store: Store, plan: Plan, conditions: OperatingConditions) -> None:
    before = store.setting("sampling")
    sampling = Sampling(
        conditions=conditions.describe(),
        is_even=conditions.is_even,
        rows=len(conditions.road_sample.codes) if conditions.road_sample else None,
        max_rate=_checked(plan.flags.get("max_rate")),
        extensions=before["extensions"] + 1 if before else 0,
    )
    store.set("sampling", sampling.model_dump())
    store.write(_SESSION, Ended(None))


def _stored_plan(folder: Path) -> Plan | None:
    if holds_results(folder):
        with Store(folder, writing=False) as store:
            if (plan := Plan.of(store)).command == "estimate":
                return plan
    refuse_occupied(folder)
    return None


def _refuse_unless_larger(stored: Plan, plan: Plan, plain: bool, folder: Path) -> None:
    old, new = stored.budget, plan.budget
    sizes = [(a, b) for a, b in ((old.tests, new.tests), (old.seconds, new.seconds)) if a and b]
    if not any(after > before for before, after in sizes):
        flag = "--tests" if old.tests else "--budget"
        raise InputError(
            f"--out {folder}: already holds an estimate of {old}, which is never overwritten. Name another folder, "
            f"add to it with a larger {flag}, or finish it with `hairpin resume`."
        )
    if plain and not stored.plain:
        raise InputError(f"--plain: the estimate in {folder} began without it. Name another folder.")
    refuse_changes(stored, plan.model_copy(update={"budget": old}), folder, "an estimate")


def _checked(max_rate: float | str | None) -> float | None:
    if max_rate is None:
        return None
    text = str(max_rate).strip()
    try:
        above, _, below = text.removesuffix("%").partition("/")
        limit = float(above) / float(below or 1) / (100 if text.endswith("%") else 1)
    except (ValueError, ZeroDivisionError):
        limit = math.nan
    if not 0 < limit < 1:
        raise InputError(f"--max-rate {text}: is no rate between 0 and 1. Write 0.001, 1e-3, 0.1% or 1/1000.")
    return limit
