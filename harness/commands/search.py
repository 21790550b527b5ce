"""`run`, `compare` and `resume`: the commands that spend a budget."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, Unpack

from ...scenarios.errors import HairpinError, InputError
from ...scenarios.outcome import Outcome
from ..budget import whole_number
from ..config import Config
from ..report.record import from_store
from ..report.results import Results
from ..sessions.campaign import Campaign, enter, time_in_all, worker_count
from ..sessions.plan import Plan
from ..sessions.proposals import Proposals
from ..sessions.rigs import Rigs
from ..sessions.store import Store, holds_results
from .planning import SessionOptions, checked_workers, make_plan, refuse_changes
from .report import REPORT_NAME, with_report
from .setup import Names, PathLike, choose_rig, output_folder, read_prior

DEFAULT_GENERATOR = "rbst"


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
    out: PathLike | None = None,
    progress: bool = False,
    report: bool = True,
    **options: Unpack[SessionOptions],
) -> Results:
    """Give each generator the same budget, seeds and priors. Where `out` holds a comparison, add to it."""
    folder = output_folder(out, "compare")
    plan = _plan("compare", generators, repetitions, options, folder)
    return _start(plan, folder, options.get("workers"), progress, report)


def resume(
    folder: PathLike,
    *,
    workers: int | None = None,
    timeout: str | None = None,
    retries: int | None = None,
    max_errors: int | None = None,
    progress: bool = False,
    report: bool = True,
) -> Results:
    """Go on with whatever is unfinished in an output folder. The options replace the stored ones."""
    with Store(Path(folder).expanduser(), writing=True) as store:
        plan = store.plan()
        changes: dict[str, Any] = {
            "rig": choose_rig(Config.load(None), None, None, timeout, retries, plan.rig)
        }
        if max_errors is not None:
            changes["max_errors"] = whole_number(max_errors, "--max-errors", 0)
        if checked_workers(workers) and plan.command == "run":
            changes["rigs"] = workers
        plan = plan.model_copy(update=changes)
        if any(session.ending is None for session in store.sessions()):
            plan.rig.announce_users_code()
            with Rigs(plan.rig, plan.load_space(), plan.rigs) as rigs:
                _carry_out(store, plan, (), rigs, workers, progress)
        results = Results(from_store(store), store.folder)
    return with_report(results) if report else results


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
    with Rigs(plan.rig, plan.load_space()) as rigs:
        _check_inputs(plan, rigs, folder)
    sessions = len(plan.generators) * plan.repetitions
    workers = worker_count(options.get("workers"), rigs.clock, sessions)
    return {
        "generators": [choice.name for choice in plan.generators],
        "repetitions": plan.repetitions,
        "backend": plan.rig.backend.use,
        "space": rigs.space.name,
        "target": list(rigs.space.target),
        "budget": str(plan.budget),
        "prior": str(plan.prior),
        "seed": plan.seed,
        "clock": rigs.clock,
        "time": time_in_all(plan, rigs.clock, [0.0] * sessions, workers),
        "out": str(folder),
    }


def _plan(
    command: Literal["run", "compare"],
    generators: Names,
    repetitions: int | None,
    options: SessionOptions,
    folder: Path,
) -> Plan:
    if not holds_results(folder):
        if (folder / REPORT_NAME).exists():
            raise _occupied(folder, resumable=False)
        return make_plan(command, generators, repetitions, options)
    with Store(folder, writing=False) as store:
        stored = store.plan()
    if (command, stored.command) != ("compare", "compare"):
        raise _occupied(folder, resumable=True)
    plan = make_plan(command, generators, repetitions, options, stored)
    refuse_changes(stored, plan, folder)
    return plan


def _occupied(folder: Path, resumable: bool) -> InputError:
    otherwise = f", or go on with `{_resume_command(folder)}`" if resumable else ""
    return InputError(
        f"--out {folder}: already holds results, which are never overwritten. Name another folder{otherwise}."
    )


def _resume_command(folder: Path) -> str:
    return f"hairpin resume {shlex.quote(str(folder))}"


def _check_inputs(plan: Plan, rigs: Rigs, folder: Path) -> list[Outcome]:
    """Read the prior and build each generator once, so that no mistake waits until its turn has come."""
    is_new = not holds_results(folder)
    prior = read_prior(plan.prior.source, rigs.space) if plan.prior.source and is_new else []
    with plan.rig.at_home():
        for choice in plan.generators:
            Proposals(choice, rigs.space, plan.seed, prior)
    return prior


def _start(plan: Plan, folder: Path, workers: int | None, progress: bool, report: bool) -> Results:
    was_new = not holds_results(folder)
    with Rigs(plan.rig, plan.load_space(), plan.rigs) as rigs:
        prior = _check_inputs(plan, rigs, folder)
        with Store(folder, writing=True, blank_allowed=True) as store:
            if was_new and not store.blank:  # another process got there meanwhile
                raise _occupied(folder, resumable=True)
            _carry_out(store, plan, prior, rigs, workers, progress)
            results = Results(from_store(store), folder)
    return with_report(results) if report else results


def _carry_out(
    store: Store, plan: Plan, prior: Sequence[Outcome], rigs: Rigs, workers: int | None, progress: bool
) -> None:
    enter(store, plan, prior)
    try:
        Campaign(store, plan, rigs).run(workers, progress)
    except (HairpinError, KeyboardInterrupt) as stop:
        stop.add_note(f"Every finished test is stored. Go on with: {_resume_command(store.folder)}")
        raise
