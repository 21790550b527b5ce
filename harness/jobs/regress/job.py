"""`regress`: what fails now that passed before? And the neural oracle that it relies on."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from threadpoolctl import threadpool_limits

from ....scenarios.errors import InputError
from ....scenarios.history import History
from ....scenarios.io.tables import table_from_frame
from ....scenarios.space import Space
from ...backends.logs import RUNS
from ...budget import Budget, whole_number
from ...engine.campaign import GIVEN_PRIOR, Campaign
from ...engine.plan import Prior
from ...plugins.config import Choice
from ...results.record import Record, from_store, load_record, results_folder
from ...results.regression import Regression
from ...store.store import Store
from ..folders import refuse_occupied, working_in
from ..planning import SessionOptions, make_plan
from ..report import results_of
from ..setup import Names, PathLike, names, output_folder
from .old_suite import usable_tests

if TYPE_CHECKING:
    from ....selectors.oracle import Oracle


def regress(
    old: PathLike | Sequence[PathLike],
    *,
    out: PathLike | None = None,
    progress: bool = False,
    report: bool = True,
    **options: Unpack[SessionOptions],
) -> Regression:
    """Run the `old` folders' tests on the new version, then search for more whose verdict changed.

    `tests` counts the new tests only, and 0 skips the search. `backend` names the new version.
    """
    sources = [old] if isinstance(old, str | Path) else list(old)
    if not sources or options.get("backend") is None or options.get("prior") is not None:
        raise InputError(
            "regress needs one or more old folders, and --backend for the new version. It takes no --prior."
        )
    folder = output_folder(out, "regress")
    refuse_occupied(folder)
    records = [_load(source, options.get("space")) for source in sources]
    new_tests = options.get("tests")
    named_space = options.get("space")
    options["space"] = named_space or records[0].space
    options["tests"] = None if new_tests is None else max(whole_number(new_tests, "--tests", 0), 1)
    plan = make_plan("regress", ["failure-pursuit"], 1, options)
    plan = plan.model_copy(
        update={
            "generators": (Choice(name="regress", use="failure-pursuit"),),
            "budget": plan.budget if new_tests is None else Budget(tests=new_tests),
            "flags": {name: value for name, value in plan.flags.items() if name != "space" or named_space},
            "prior": Prior(source=", ".join(str(record.source.resolve()) for record in records)),
        }
    )
    with Campaign(plan, folder / RUNS, show_progress=progress) as campaign:
        outcomes, seeds = usable_tests(records, campaign.executor.space, plan.rig)
        with Store(folder, writing=True, blank_allowed=True) as store:
            if not store.blank:  # another process has come between
                refuse_occupied(folder)
            with working_in(store, campaign, outcomes, seeds):
                carry_out_check(store, campaign)
            record = from_store(store)
    results = results_of(record, folder, report)
    assert isinstance(results, Regression)
    return results


def carry_out_check(store: Store, campaign: Campaign) -> None:
    """As one session, with one budget. A budget in tests counts the new ones only; a budget in time, everything."""
    from .findings import findings_of  # scikit-learn takes a second to import
    from .stages import Stages

    plan, old = campaign.plan, store.log(GIVEN_PRIOR)
    session = next(row for row in store.sessions() if row.key.role == "test")
    new_tests = math.inf if plan.budget.tests is None else plan.budget.tests
    expected = Budget(tests=len(old.asks) + int(new_tests)) if plan.budget.seconds is None else plan.budget
    with threadpool_limits(1, user_api="blas"):
        stages = Stages(
            campaign.executor.space, old.outcomes(), [ask.seed for ask in old.asks], new_tests, plan.seed
        )
        campaign.run(session.key, stages, expected, (plan.seed, "regress"))
        stages.conclude()
    counted_tests = {ask.position for ask, tell in store.finished_tests(session) if not tell.late}
    store.set("findings", findings_of(stages, counted_tests))


def train_oracle(
    suite: PathLike, *, space: PathLike | Space | None = None, target: Names | None = None, seed: int = 0
) -> "Oracle":
    """Learn from an output folder or a table which requirements a scenario breaks."""
    from ....selectors.oracle import Oracle

    record = _load(suite, space)
    chosen = record.space if target is None else record.space.targeting(names(target))
    return Oracle(
        History(chosen, table_from_frame(record.tests, chosen, record.source).usable().outcomes()), seed
    )


def _load(source: PathLike, space: PathLike | Space | None) -> Record:
    """A folder knows its space; a table has to be told."""
    return load_record(source, None if results_folder(Path(source).expanduser()) else space)
