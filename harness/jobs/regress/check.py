"""Running a regression check as one session, so that it has one budget and can be resumed."""

import logging
import math
from contextlib import nullcontext

from threadpoolctl import threadpool_limits

from ...budget import Budget
from ...engine.campaign import GIVEN_PRIOR, time_in_all
from ...engine.plan import Plan
from ...engine.progress import Progress
from ...engine.rigs import Rigs
from ...engine.session import Limits, Session
from ...store.store import Store
from .findings import findings_of
from .stages import Stages

log = logging.getLogger(__name__)


def carry_out_check(store: Store, plan: Plan, rigs: Rigs, show_progress: bool) -> None:
    """A budget in tests counts the new ones only; a budget in time counts everything."""
    old = store.log(next(row for row in store.sessions() if row.key == GIVEN_PRIOR))
    session = next(row for row in store.sessions() if row.key.role == "test")
    past = store.log(session)
    new_tests = math.inf if plan.budget.tests is None else plan.budget.tests
    expected = Budget(tests=len(old.asks) + int(new_tests)) if plan.budget.seconds is None else plan.budget
    if notice := time_in_all(
        plan.model_copy(update={"budget": expected}), rigs.clock or past.clock, [past.elapsed_s], 1
    ):
        log.info(notice)

    progress = Progress(1, 0)
    journal = progress.watch(store.journal(session.key), session.key, expected, past)
    limits = Limits(Budget(seconds=plan.budget.seconds), plan.max_errors)
    with threadpool_limits(1, user_api="blas"), progress.shown() if show_progress else nullcontext():
        stages = Stages(rigs.space, old.outcomes(), [ask.seed for ask in old.asks], new_tests, plan.seed)
        Session(stages, rigs, journal, limits, (plan.seed, "regress"), past).run()
        stages.conclude()
    counted_tests = {ask.position for ask, tell in store.finished_tests(session) if not tell.late}
    store.set("findings", findings_of(stages, counted_tests))
