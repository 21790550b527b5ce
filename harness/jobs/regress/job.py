"""`regress`: what fails now that passed before? And the neural oracle that steers its search."""

import math
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack, cast

from threadpoolctl import threadpool_limits

from ....scenarios.errors import BackendUnusableError, HairpinError, InputError
from ....scenarios.history import History
from ....scenarios.space import Space
from ....scenarios.tables import table_from_frame
from ...backends.logs import RUNS
from ...budget import Budget, whole_number
from ...engine.campaign import GIVEN_PRIOR, Campaign
from ...engine.plan import Plan, Prior, Rig
from ...output.regression_text import crashes
from ...plugins.config import Choice, Config
from ...results.old_runs import OLD_RIG, ON_THE_OLD_BACKEND, old_rig_of
from ...results.record import Record, from_store
from ...results.regression import Regression, gate_of
from ...store.log import Ended, SessionKey
from ...store.store import Store
from ..folders import refuse_occupied, working_in
from ..planning import SessionOptions, make_plan
from ..report import results_of
from ..setup import Names, PathLike, choose_rig, names, output_folder

if TYPE_CHECKING:
    from ....selectors.oracle import Oracle
    from .stages import NewVersion, SessionView


def regress(
    old: PathLike | Sequence[PathLike],
    *,
    old_backend: str | None = None,
    old_driver: str | None = None,
    out: PathLike | None = None,
    progress: bool = False,
    report: bool = True,
    **options: Unpack[SessionOptions],
) -> Regression:
    """Run the `old` folders' tests on the new version, then search for more whose verdict changed.

    `tests` counts the new tests only, and 0 skips the search. `backend` names the new version. `old_backend` or
    `old_driver` names the old one, which then runs whatever its folders leave in doubt.
    """
    from .old_suite import load_old, space_of, usable_runs  # SciPy takes a moment to import

    sources = [old] if isinstance(old, str | Path) else list(old)
    if not sources or options.get("backend") is None or options.get("prior") is not None:
        raise InputError(
            "regress needs one or more old folders, and --backend for the new version. It takes no --prior."
        )
    folder = output_folder(out, "regress")
    refuse_occupied(folder)
    records = [load_old(source, options.get("space")) for source in sources]
    new_tests = options.get("tests")
    named_space = options.get("space")
    options["space"] = named_space or space_of(records[0])
    options["tests"] = None if new_tests is None else max(whole_number(new_tests, "--tests", 0), 1)
    if records[0].plan and records[0].plan.rig.crash_is_finding:
        options["crash_is_finding"] = True
    plan = make_plan("regress", ["failure-pursuit"], 1, options)
    flags = {name: value for name, value in plan.flags.items() if name != "space" or named_space}
    old_flags = {"old_backend": old_backend, "old_driver": old_driver}
    plan = plan.model_copy(
        update={
            "generators": (Choice(name="regress", use="failure-pursuit"),),
            "budget": plan.budget if new_tests is None else Budget(tests=new_tests),
            "flags": flags | {name: value for name, value in old_flags.items() if value is not None},
            "prior": Prior(source=", ".join(str(record.source.resolve()) for record in records)),
        }
    )
    old_rig = _old_rig(plan, records[0], Config.load(options.get("config")), old_backend, old_driver)
    with Campaign(plan, folder / RUNS, show_progress=progress) as campaign:
        outcomes, seeds = usable_runs(records, campaign.executor.space, plan.rig)
        with Store(folder, writing=True, blank_allowed=True) as store:
            if not store.blank:  # another process has come between
                refuse_occupied(folder)
            with working_in(store, campaign, outcomes, seeds):
                if old_rig:
                    store.set(OLD_RIG, old_rig.model_dump(mode="json"))
                carry_out_check(store, campaign, progress)
            record = from_store(store)
    results = results_of(record, folder, report)
    assert isinstance(results, Regression)
    return results


def carry_out_check(store: Store, campaign: Campaign, progress: bool = False) -> None:
    """A budget in tests counts the new ones only. One in time covers all runs, and the old backend gets as much."""
    from .findings import findings_of  # scikit-learn takes a second to import
    from .old_suite import in_rerun_order
    from .stages import NewVersion

    plan, space = campaign.plan, campaign.executor.space
    session = next(row for row in store.sessions() if row.key.role == "test")
    old_rig = old_rig_of(store)
    old_is_new = old_rig is not None and old_rig.subject == plan.rig.subject
    suite = in_rerun_order(store.log(GIVEN_PRIOR), space)
    new_tests = math.inf if plan.budget.tests is None else plan.budget.tests
    expected = Budget(tests=len(suite) + int(new_tests)) if plan.budget.seconds is None else plan.budget

    def keep_findings(is_finished: bool) -> dict[str, Any]:
        late = {ask.position for ask, tell in store.finished_tests(session) if tell.late}
        findings = findings_of(check, late, old_is_new, is_finished)
        with store.transaction():
            store.set("findings", findings)
            # `resume` goes on for as long as this session is open.
            store.write(session.key, Ended(cast(Any, ending if is_finished else None)))
        return findings

    with threadpool_limits(1, user_api="blas"):
        check = NewVersion(
            space, suite, _view_of(store, session.key, plan), new_tests, plan.seed, bool(old_rig)
        )
        ending = None
        if store.setting("findings") is None:
            keep_findings(is_finished=False)
        try:
            campaign.run(session.key, check, expected, (plan.seed, "regress"))
            ending = store.sessions(session.key)[0].ending
            store.write(session.key, Ended(cast(Any, None)))
            check.conclude()
            if old_rig:
                campaign.executor.close()  # the two may need the same server or GPU
                _ask_the_old_backend(store, plan, old_rig, check, progress)
        except BackendUnusableError as stop:
            with suppress(HairpinError):
                findings = keep_findings(is_finished=False)
                stop.saw_violation = gate_of(findings).violations > 0
                stop.args = (" ".join([*crashes(findings), str(stop)]),)
            raise
        keep_findings(is_finished=True)


def train_oracle(
    suite: PathLike, *, space: PathLike | Space | None = None, target: Names | None = None, seed: int = 0
) -> "Oracle":
    """Learn from an output folder or a table which requirements a scenario breaks."""
    from ....selectors.oracle import Oracle
    from .old_suite import load_old

    record = load_old(suite, space)
    chosen = record.space if target is None else record.space.targeting(names(target))
    return Oracle(
        History(chosen, table_from_frame(record.tests, chosen, record.source).usable().outcomes()), seed
    )


def _old_rig(plan: Plan, old: Record, config: Config, backend: str | None, driver: str | None) -> Rig | None:
    """Without a backend it is the new one. Without a driver, the one that the old folder ran on that backend."""
    if backend is None and driver is None:
        return None
    try:
        rig = choose_rig(config, backend, stored=plan.rig.model_copy(update={"driver": None}))
        if driver is None and old.plan and old.plan.rig.backend.use == rig.backend.use:
            driver = old.plan.rig.driver
        rig = choose_rig(config, None, driver, stored=rig)
        if old.plan and old.plan.rig.backend.kind == rig.backend.kind and old.plan.rig.python:
            rig = rig.model_copy(update={"python": old.plan.rig.python})
        with closing(rig.open(plan.load_space(), offline=True)):  # a mistake must not wait for hours to show
            return rig
    except InputError as error:
        message = str(error).replace("--backend", "--old-backend").replace("--driver", "--old-driver")
        raise InputError(message if "--old-" in message else f"--old-backend: {message}") from None


def _ask_the_old_backend(store: Store, plan: Plan, rig: Rig, check: "NewVersion", progress: bool) -> None:
    from .stages import OldVersion

    limits = {"timeout_s": plan.rig.timeout_s, "retries": plan.rig.retries, "directory": plan.rig.directory}
    plan = plan.model_copy(update={"rig": rig.model_copy(update=limits)})
    session = _view_of(store, ON_THE_OLD_BACKEND, plan)
    source = OldVersion(check.space, list(check.cases.values()), session)
    if not (runs := source.runs_in_sight()):
        return
    plan.rig.announce_users_code()
    with Campaign(plan, store.folder / "old" / RUNS, show_progress=progress) as campaign:
        campaign.store = store
        expected = Budget(tests=runs) if plan.budget.seconds is None else plan.budget
        if campaign.executor.space.pool is not None:  # it may lack any number of scenarios, and be sound
            campaign.plan = plan.model_copy(update={"max_errors": 0})
        try:
            campaign.run(ON_THE_OLD_BACKEND, source, expected, ())
        except BackendUnusableError as stop:
            raise BackendUnusableError(f"--old-backend: {stop}") from None


def _view_of(store: Store, key: SessionKey, plan: Plan) -> "SessionView":
    from .stages import SessionView

    def is_invalid(position: int) -> bool:
        tests = list(store.finished_tests(store.sessions(key)[0], position))
        return any(tell.status == "invalid" for _, tell in tests)

    def spent() -> float:
        return store.sessions(key)[0].elapsed_s / plan.budget.seconds if plan.budget.seconds else 0.0

    return SessionView(store.log(key).asks, is_invalid, spent, plan.max_errors)
