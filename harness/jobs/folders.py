"""An output folder while a command writes to it: beginning, going on, and stopping."""

import logging
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ...scenarios.errors import BackendUnusableError, HairpinError, InputError
from ...scenarios.outcome import Outcome
from ..budget import counted
from ..engine.campaign import Campaign, enter
from ..engine.changes import check_behaviour, check_files, check_scope, note_changes
from ..output.writing import REPORT_NAME
from ..results.coverage import pool_digest
from ..store.store import Store, holds_results

log = logging.getLogger(__name__)


def refuse_occupied(folder: Path) -> None:
    if (resumable := holds_results(folder)) or (folder / REPORT_NAME).exists():
        otherwise = f", or go on with `{_resume_command(folder)}`" if resumable else ""
        raise InputError(
            f"--out {folder}: already holds results, which are never overwritten. Name another folder{otherwise}."
        )


@contextmanager
def working_in(
    store: Store,
    campaign: Campaign,
    prior: Sequence[Outcome] = (),
    prior_seeds: Sequence[int] = (),
    accept_changes: bool = False,
    along: Callable[[], None] = lambda: None,
) -> Iterator[None]:
    """Enters the campaign's plan, unless that would mix two versions of a backend. A stop says how to go on.

    What `along` stores is entered with the plan, or not at all.
    """
    plan, campaign.store = campaign.plan, store
    changed: list[str] = []
    if not store.blank:
        check_scope(store, plan, campaign.executor.space)
        changed = check_files(store, plan, accept_changes)
        if not (changed and accept_changes):
            changed += check_behaviour(store, campaign, accept_changes)
    with store.transaction():
        check_scope(store, plan, campaign.executor.space)
        note_changes(store, plan, changed)
        enter(store, plan, prior, prior_seeds)
        along()
        if campaign.executor.fixed:
            store.set("fixed", campaign.executor.fixed)
        if campaign.executor.space.pool is not None and store.setting("pool") is None:
            store.set("pool", pool_digest(campaign.executor.space))
    store.set_space_aside()
    try:
        yield
    except (HairpinError, KeyboardInterrupt) as stop:
        if (
            isinstance(stop, BackendUnusableError) and plan.command != "regress"
        ):  # whose violations may be old
            stop.saw_violation = store.result_counts()["violation"] > 0
        stored = "Every finished test is stored."
        if store.unsaved_results:
            stored = (
                f"{counted(store.unsaved_results, 'finished test')} could not be stored, and will run again."
            )
        cluster = f" --ray {plan.ray_address}" if plan.ray_address else ""
        stop.add_note(f"{stored} Go on with: {_resume_command(store.folder)}{cluster}")
        raise


@contextmanager
def keeping_checks_in(folder: Path | None, campaign: Campaign) -> Iterator[Store | None]:
    """For the runs of a replay or of a verification. They can do without a folder that is busy or read-only."""
    try:
        campaign.store = None if folder is None else Store(folder, writing=True)
    except InputError as error:
        log.warning("The runs that follow will not be stored. %s", error)
    try:
        yield campaign.store
    except KeyboardInterrupt as stop:
        if campaign.store:
            stop.add_note("The runs so far are kept: the same command goes on from them.")
        raise
    finally:
        if campaign.store:
            campaign.store.close()


def _resume_command(folder: Path) -> str:
    return f"hairpin resume {shlex.quote(str(folder))}"
