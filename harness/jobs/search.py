"""`run`, `compare` and `resume`: the commands that spend a budget."""

import shlex
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, Literal, Unpack

from ...scenarios.errors import HairpinError, InputError
from ...scenarios.outcome import Outcome
from ...scenarios.space import Space
from ...scenarios.variables import Scenario
from ..backends.logs import RUNS
from ..budget import counted, whole_number
from ..engine.campaign import Campaign, enter, time_in_all, worker_count
from ..engine.changes import check_files, check_scope, warn_of_a_changed_space
from ..engine.cluster.client import checked_address
from ..engine.cluster.rigs import ClusterRigs
from ..engine.plan import Plan
from ..engine.proposals import Proposals
from ..engine.rehearsal import RehearsalRig
from ..engine.rigs import LocalRigs, Rigs
from ..output.writing import REPORT_NAME
from ..plugins.config import Config
from ..results.record import from_store
from ..results.results import Results
from ..store.folder_lock import refuse_busy
from ..store.store import Store, holds_results
from .census import named_census, quick_census
from .doctor import outline_of
from .planning import SessionOptions, checked_workers, choose_rigs, flags_with, make_plan, refuse_changes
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
    with Store(Path(folder).expanduser(), writing=True) as store:
        plan = store.plan()
        if rehearse is not None and plan.rehearsal is None:
            raise InputError(
                f"--rehearse: {store.folder} began without one, so it cannot take one now. Leave it out."
            )
        given = {"rehearse": rehearse, "timeout": timeout, "retries": retries, "max_errors": max_errors}
        changes = choose_rigs(Config.load(None), given, [choice.name for choice in plan.generators], plan)
        changes["ray_address"] = None if ray is None else checked_address(ray)
        changes["flags"] = flags_with(plan.flags, given)
        if max_errors is not None:
            changes["max_errors"] = whole_number(max_errors, "--max-errors", 0)
        if checked_workers(workers) and plan.command != "compare":
            changes["rigs"] = workers
        plan = plan.model_copy(update=changes)
        unfinished = any(row.ending is None and row.key.role == "test" for row in store.sessions())
        if unfinished or (plan.command == "regress" and store.setting("findings") is None):
            warn_of_a_changed_space(plan)
            plan.announce_users_code()
            with open_rigs(plan, store.folder, workers) as rigs:
                _enter(store, plan, rigs, accept_changes=accept_changes)
                _carry_out(store, plan, rigs, workers, progress, report)
        elif accept_changes:  # before a finished comparison is added to
            check_files(store, plan, accepted=True)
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
    for cheap in plan.all_rigs[1:]:
        RehearsalRig(cheap, backend.space, offline=True).close()
    sessions = len(plan.generators) * plan.repetitions
    workers = worker_count(options.get("workers"), backend.clock, sessions)
    return {
        "generators": [choice.name for choice in plan.generators],
        "repetitions": plan.repetitions,
        "backend": plan.rig.backend.use,
        "space": backend.space.name,
        "target": list(backend.space.target),
        "budget": str(plan.budget),
        "prior": str(plan.prior),
        "rehearse": plan.rehearsal and plan.rehearsal.backend.use,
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
        stored = store.plan()
    plan = make_plan(command, generators, repetitions, options, stored)
    _refuse_unless_extending(stored, plan, folder)
    return plan


def _refuse_unless_extending(stored: Plan, plan: Plan, folder: Path) -> None:
    if (stored.command, plan.command) != ("compare", "compare") or plan.generators[
        : len(stored.generators)
    ] != stored.generators:
        refuse_occupied(folder)
    refuse_changes(stored, plan, folder)


def refuse_occupied(folder: Path) -> None:
    if (resumable := holds_results(folder)) or (folder / REPORT_NAME).exists():
        otherwise = f", or go on with `{_resume_command(folder)}`" if resumable else ""
        raise InputError(
            f"--out {folder}: already holds results, which are never overwritten. Name another folder{otherwise}."
        )


def _resume_command(folder: Path) -> str:
    return f"hairpin resume {shlex.quote(str(folder))}"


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


def open_rigs(plan: Plan, folder: Path, workers: int | None = None) -> Rigs:
    logs = (folder / RUNS).absolute()
    if plan.ray_address is None:
        return LocalRigs(plan, plan.rigs, 0, logs)
    return ClusterRigs(plan, plan.ray_address, workers, logs)


def _start(
    plan: Plan,
    folder: Path,
    workers: int | None,
    progress: bool,
    report: bool,
    census: PathLike | None = None,
) -> Results:
    known = None if census is None else named_census(census, plan.load_space())
    with open_rigs(plan, folder, workers) as rigs:
        prior = _check_inputs(plan, rigs.space, folder)
        for choice in plan.generators:
            rigs.rehearsal_for(choice.name)
        return carry_out_anew(plan, folder, rigs, prior, (), workers, progress, report, known)


def carry_out_anew(
    plan: Plan,
    folder: Path,
    rigs: Rigs,
    prior: Sequence[Outcome],
    prior_seeds: Sequence[int],
    workers: int | None = None,
    progress: bool = False,
    report: bool = True,
    census: dict[str, Any] | None = None,
) -> Results:
    with Store(folder, writing=True, blank_allowed=True) as store:
        if not store.blank:  # checked again under the lock, since another process may have come between
            _refuse_unless_extending(store.plan(), plan, folder)
        _enter(store, plan, rigs, prior, prior_seeds)
        if census is not None:
            store.set("census", census)
        _carry_out(store, plan, rigs, workers, progress, report, prior)
        record = from_store(store)
    return results_of(record, folder, report)


def _enter(
    store: Store,
    plan: Plan,
    rigs: Rigs,
    prior: Sequence[Outcome] = (),
    prior_seeds: Sequence[int] = (),
    accept_changes: bool = False,
) -> None:
    """All or nothing, so that a refusal leaves the folder as it was."""
    with store.transaction(forced_to_disk=True):
        check_scope(store, plan, rigs.space)
        check_files(store, plan, accept_changes)
        enter(store, plan, prior, prior_seeds)
        if rigs.fixed:
            store.set("fixed", rigs.fixed)
    store.set_space_aside()


def _carry_out(
    store: Store,
    plan: Plan,
    rigs: Rigs,
    workers: int | None,
    progress: bool,
    report: bool,
    prior: Sequence[Outcome] = (),
) -> None:
    try:
        if plan.command == "regress":
            from .regress.check import carry_out_check  # scikit-learn takes a second to import

            carry_out_check(store, plan, rigs, progress)
        else:
            Campaign(store, plan, rigs, prior).run(workers, progress)
        if report and plan.command == "compare" and store.setting("census") is None:
            store.set("census", quick_census(plan))
    except (HairpinError, KeyboardInterrupt) as stop:
        stored = "Every finished test is stored."
        if store.unsaved_results:
            stored = (
                f"{counted(store.unsaved_results, 'finished test')} could not be stored, and will run again."
            )
        cluster = f" --ray {plan.ray_address}" if plan.ray_address else ""
        stop.add_note(f"{stored} Go on with: {_resume_command(store.folder)}{cluster}")
        raise
