"""`run`, `compare` and `resume`: the commands that spend a budget."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, Literal, Unpack

from ...scenarios.errors import InputError
from ...scenarios.outcome import Outcome
from ...scenarios.space import Space
from ...scenarios.variables import Scenario
from ..backends.logs import RUNS
from ..engine.campaign import Campaign, time_in_all, worker_count
from ..engine.changes import accept_changes_ahead, warn_of_a_changed_space
from ..engine.plan import Plan
from ..engine.search import RehearsalExecutor
from ..engine.sources import Proposals
from ..plugins.config import Config
from ..results.record import from_store
from ..results.results import Results
from ..store.folder_lock import refuse_busy
from ..store.store import Store, holds_results
from .census import named_census, quick_census
from .doctor import outline_of
from .estimate import go_on_estimating
from .evaluate import file_of, folder_of, go_on_evaluating
from .folders import refuse_occupied, working_in
from .planning import (
    SessionOptions,
    choose_rigs,
    engine_settings,
    flags_with,
    make_plan,
    refuse_changes,
    with_users_code,
)
from .regress.job import carry_out_check
from .report import results_of
from .setup import Names, PathLike, output_folder, read_prior

DEFAULT_GENERATOR = "scout"
_PRIOR_ROWS_CHECKED = 1000


def run(
    generator: str | None = None,
    *,
    out: PathLike | None = None,
    progress: bool = False,
    report: bool = True,
    **options: Unpack[SessionOptions],
) -> Results:
    """Spend one budget with one generator. `workers` stands for that many rigs, each with the whole time."""
    folder = output_folder(out, "run")
    plan = _plan("run", [generator or DEFAULT_GENERATOR], 1, options, folder)
    return _start(plan, folder, None, progress, report)


def compare(
    generators: Names = (),
    repetitions: int | None = None,
    *,
    census: PathLike | None = None,
    out: PathLike | None = None,
    progress: bool = False,
    report: bool = True,
    **options: Unpack[SessionOptions],
) -> Results:
    """Give each generator the same budget, seeds and priors. Where `out` holds a comparison, add to it."""
    folder = output_folder(out, "compare")
    plan = _plan("compare", generators, repetitions, options, folder)
    return _start(plan, folder, options.get("workers"), progress, report, census)


def resume(
    folder: PathLike,
    *,
    rehearse: str | None = None,
    workers: int | None = None,
    ray: str | None = None,
    python: PathLike | None = None,
    timeout: str | None = None,
    retries: int | None = None,
    max_errors: int | None = None,
    accept_changes: bool = False,
    progress: bool = False,
    report: bool = True,
) -> Results:
    """Go on with whatever is unfinished in an output folder. The options replace the stored ones.

    `accept_changes` goes on although a file of the backend has changed since its tests ran.
    """
    path = Path(folder).expanduser()
    with Store(
        folder_of(path) if not path.is_dir() and holds_results(folder_of(path)) else path, writing=True
    ) as store:
        plan = Plan.of(store)
        if rehearse is not None and plan.rehearsal is None:
            raise InputError(
                f"--rehearse: {store.folder} began without one, so it cannot take one now. Leave it out."
            )
        config = Config.load(None)
        given = {"rehearse": rehearse, "timeout": timeout, "retries": retries, "max_errors": max_errors}
        given["python"] = None if python is None else str(python)
        changes = choose_rigs(config, given, [choice.name for choice in plan.generators], plan)
        changes |= with_users_code(dict(plan) | changes, given, plan)
        changes |= engine_settings(config, given | {"workers": workers, "ray": ray}, plan.command)
        plan = plan.model_copy(update=changes | {"flags": flags_with(plan.flags, given)})
        unfinished = any(row.ending is None and row.key.role == "test" for row in store.sessions())
        unfinished |= plan.command == "evaluate" and not file_of(store, plan).exists()
        if unfinished or (plan.command == "regress" and store.setting("findings") is None):
            warn_of_a_changed_space(plan)
            plan.announce_users_code()
            with (
                Campaign(plan, store.folder / RUNS, workers, progress) as campaign,
                working_in(store, campaign, accept_changes=accept_changes),
            ):
                if plan.command == "evaluate":
                    go_on_evaluating(store, campaign)
                elif plan.command == "estimate":
                    go_on_estimating(store, campaign)
                elif plan.command == "regress":
                    carry_out_check(store, campaign)
                else:
                    _search(store, campaign, report)
        elif accept_changes:
            accept_changes_ahead(store, plan)
        record = from_store(store)
    return results_of(record, store.folder, report)


def dry_run(
    command: Literal["run", "compare"],
    generators: Names = (),
    repetitions: int | None = None,
    *,
    out: PathLike | None = None,
    **options: Unpack[SessionOptions],
) -> dict[str, Any]:
    """Check everything that `run` or `compare` would, and say what it would do. Runs and writes nothing."""
    folder = output_folder(out, command)
    if command == "run":
        generators, repetitions = [str(generators or DEFAULT_GENERATOR)], 1
    plan = _plan(command, generators, repetitions, options, folder)
    with closing(plan.rig.open(plan.load_space(), 0, folder / RUNS, offline=True)) as backend:
        _check_inputs(plan, backend.space, folder)
        one_test = outline_of(backend)
    for cheap in filter(None, (plan.rehearsal, *plan.own_rehearsals.values())):
        RehearsalExecutor(cheap, backend.space, offline=True).close()
    sessions = len(plan.generators) * plan.repetitions
    workers = worker_count(options.get("workers"), backend.clock, sessions)
    return {
        "generators": [choice.name for choice in plan.generators],
        "repetitions": plan.repetitions,
        "backend": plan.rig.backend.use,
        "space": backend.space.name,
        "target": list(backend.space.target),
        "budget": str(plan.budget),
        "until_dry": plan.until_dry,
        "prior": str(plan.prior),
        "rehearse": plan.rehearsal and plan.rehearsal.backend.use,
        "reference": plan.reference and (plan.reference.driver or plan.reference.backend.use),
        "seed": plan.seed,
        "clock": backend.clock,
        "time": time_in_all(plan, backend.clock, [0.0] * sessions, workers),
        "out": str(folder),
        **one_test,
    }


def _plan(
    command: Literal["run", "compare"],
    generators: Names,
    repetitions: int | None,
    options: SessionOptions,
    folder: Path,
) -> Plan:
    refuse_busy(folder)
    if command == "run" or not holds_results(folder):
        refuse_occupied(folder)
        return make_plan(command, generators, repetitions, options)
    with Store(folder, writing=False) as store:
        stored = Plan.of(store)
    plan = make_plan(command, generators, repetitions, options, stored)
    _refuse_unless_extending(stored, plan, folder)
    return plan


def _refuse_unless_extending(stored: Plan, plan: Plan, folder: Path) -> None:
    if (stored.command, plan.command) != ("compare", "compare") or plan.generators[
        : len(stored.generators)
    ] != stored.generators:
        refuse_occupied(folder)
    refuse_changes(stored, plan, folder)


def _check_inputs(plan: Plan, space: Space, folder: Path) -> Sequence[Outcome]:
    """Read the prior and build each generator once, so that no mistake waits until its turn has come."""
    is_new = not holds_results(folder)
    prior = read_prior(plan.prior.source, space) if plan.prior.source and is_new else []
    with plan.rig.at_home():
        for choice in plan.generators:
            rehearse = _unrehearsed if plan.rehearsal_for(choice.name) else None
            Proposals(choice, space, plan.seed, prior[:_PRIOR_ROWS_CHECKED], rehearse=rehearse)
    return prior


def _unrehearsed(scenarios: Sequence[Scenario]) -> list[Outcome]:
    return [Outcome(dict(scenario), error="the generator is only being checked") for scenario in scenarios]


def _start(
    plan: Plan,
    folder: Path,
    workers: int | None,
    progress: bool,
    report: bool,
    census: PathLike | None = None,
) -> Results:
    known = None if census is None else named_census(census, plan.load_space(), plan.rig)
    with Campaign(plan, folder / RUNS, workers, progress) as campaign:
        prior = _check_inputs(plan, campaign.executor.space, folder)
        campaign.open_companions()
        with Store(folder, writing=True, blank_allowed=True) as store:
            if not store.blank:  # checked again under the lock, since another process may have come between
                _refuse_unless_extending(Plan.of(store), plan, folder)
            with working_in(store, campaign, prior):
                if known is not None:
                    store.set("census", known)
                _search(store, campaign, report, prior)
            record = from_store(store)
    return results_of(record, folder, report)


def _search(store: Store, campaign: Campaign, report: bool, prior: Sequence[Outcome] = ()) -> None:
    campaign.search(store, prior)
    if report and campaign.plan.command == "compare" and store.setting("census") is None:
        store.set("census", quick_census(campaign.plan))
