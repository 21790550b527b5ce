"""What has changed since a folder's tests ran. Results of two versions must not be mixed unawares."""

import hashlib
import json
import logging
import math
import os
import shlex
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path

import numpy as np

from ...scenarios.errors import BackendUnusableError, InputError
from ...scenarios.outcome import VERDICTS
from ...scenarios.plugin import requiring_survival
from ...scenarios.seeds import derive_seed
from ...scenarios.sources.readers import SOURCE_KINDS
from ...scenarios.sources.toml import load_space, requiring, space_to_dict
from ...scenarios.space import Space
from ..store.log import Ask, SessionKey, Tell
from ..store.store import Store
from .campaign import Campaign
from .plan import Plan, Rig
from .session import OnDemand
from .sources import Proposal

log = logging.getLogger(__name__)

# Of each verdict. Beyond the first, they run only for as long as that is quick.
_MOST_RECHECKED, _RECHECK_S = 4, 3.0
_MOST_RERUNS = 5
# In standard deviations of the reruns. Normal noise strays beyond the second in one test of a thousand.
_WELL_WITHIN, _SURELY_BEYOND = 4.0, 9.4


def check_files(store: Store, plan: Plan, accepted: bool = False) -> list[str]:
    """The backend's files that have changed. Refused, unless they were evidently mended or the user accepts that."""
    before, now = store.setting("files") or {}, digests(plan.rig)
    changed = sorted(name for name in before if name in now and now[name] != before[name])
    statuses = store.result_counts()
    if not changed or not any(statuses[status] for status in VERDICTS):
        return []
    if not accepted and store.latest(None, 1)[0][1].status != "error":
        raise _mixing(store, f"{changed[0]}: has changed since the tests in {store.folder} ran")
    return changed


def note_changes(store: Store, plan: Plan, changed: Sequence[str]) -> None:
    if changed:
        log.warning("%s: has changed. The stored results stand, and the report says so.", ", ".join(changed))
        change = {"files": changed, "after_tests": store.result_counts().total()}
        store.set("changes", [*(store.setting("changes") or ()), change])
    store.set("files", (store.setting("files") or {}) | digests(plan.rig))


def accept_changes_ahead(store: Store, plan: Plan) -> None:
    """Before a finished comparison is added to. What has run until now is not held against the backend any more."""
    was_refused = [row.ending for row in store.sessions() if row.key.role == "recheck"][-1:] == [None]
    if changed := check_files(store, plan, accepted=True) or [plan.rig.backend.name] * was_refused:
        with store.transaction():
            note_changes(store, plan, changed)


def check_behaviour(store: Store, campaign: Campaign, accepted: bool = False) -> list[str]:
    """No file shows a new library or server. So stored tests run again, and are held against their results."""
    since = max((change["after_tests"] for change in store.setting("changes") or ()), default=0)
    stored = [store.latest(status, _MOST_RECHECKED, since) for status in VERDICTS]
    tests = [test for pair in zip_longest(*stored) for test in pair if test]
    if not tests:
        return []
    rig, has_answered, deadline = campaign.plan.rig, False, time.monotonic() + _RECHECK_S
    key = SessionKey("recheck", "recheck", 1 + sum(row.key.role == "recheck" for row in store.sessions()))
    with campaign.on_demand(key, len(tests)) as session:
        for ask, tell in tests:
            if (has_answered and time.monotonic() > deadline) or session.stopped:
                break
            runs = _rerun(session, ask, tell, campaign.executor.space, rig.declared.is_seeded)
            has_answered = has_answered or bool(runs)
            if (
                name := _stray_measure(tell, runs, campaign.executor.space, _SURELY_BEYOND)
                if len(runs) == _MOST_RERUNS
                else None
            ):
                if accepted:
                    return [rig.backend.name]
                now = ", ".join(dict.fromkeys(f"{run.measures.get(name, math.nan):g}" for run in runs))
                raise _mixing(
                    store,
                    f"The backend has changed since the tests in {store.folder} ran: one that gave "
                    f"{name} = {tell.measures[name]:g} now gives {now}",
                )
    if not has_answered and not accepted:
        raise BackendUnusableError(
            f"The backend now gives no verdict on tests that it ran for {store.folder}. The last error: "
            f"{store.log(key).tells[-1].error}"
        )
    return []


def _rerun(session: OnDemand, ask: Ask, stored: Tell, space: Space, is_seeded: bool) -> list[Tell]:
    """Until the stored result lies within the spread of the new ones, which one run shows if it is equal."""
    runs: list[Tell] = []
    while len(runs) < _MOST_RERUNS and not session.stopped:
        ((_, tell, _),) = session.run([Proposal(ask.scenario, "recheck", ask.seed)])
        if tell.status not in VERDICTS:
            break
        runs.append(tell)
        is_alike = not is_seeded and space.broken(tell.measures) == space.broken(stored.measures)
        if is_alike or not _stray_measure(stored, runs, space, _WELL_WITHIN):
            break
    return runs


def _stray_measure(stored: Tell, runs: Sequence[Tell], space: Space, deviations: float) -> str | None:
    """The first of the space's measures whose stored value is further from the new ones than so many of their own."""
    for name in (name for name in space.measures if name in stored.measures):
        old, new = stored.measures[name], np.array([run.measures.get(name, math.nan) for run in runs])
        if not np.isclose(new, old, rtol=1e-6, atol=1e-9).any():
            with np.errstate(all="ignore"):
                if len(new) == 1 or not abs(old - new.mean()) <= deviations * new.std(ddof=1):
                    return name
    return None


def _mixing(store: Store, cause: str) -> InputError:
    return InputError(
        f"{cause}, so old and new results may not be comparable. Restore it, start anew in another folder, or go on "
        f"all the same with `hairpin resume {shlex.quote(str(store.folder))} --accept-changes`."
    )


def check_scope(store: Store, plan: Plan, offered: Space) -> None:
    """Stored tests must lie in what the backend can run, so nothing makes up for a change there."""
    digest = hashlib.blake2b(json.dumps(space_to_dict(offered)["variables"]).encode(), digest_size=16)
    if offered.pool is not None:
        digest.update(offered.pool.astype("<f8").tobytes())
    if (before := store.setting("scope")) is None:
        store.set("scope", digest.hexdigest())
    elif before != digest.hexdigest():
        raise InputError(
            f"{plan.rig.backend.use}: no longer offers the scenarios that it did when {store.folder} began. "
            f"Restore it, or start anew with --prior {shlex.quote(str(store.folder))} to keep what was learnt."
        )


def warn_of_a_changed_space(plan: Plan) -> None:
    named, stored = plan.flags.get("space"), plan.load_space()
    if stored.source and not plan.rig.space_files and (changed := stored.source.changed()):
        log.warning(
            "%s: has changed or moved since the start. The copy that is stored with the results is used.",
            Path(stored.source.root, changed[0]),
        )
        return
    with plan.rig.at_home():
        if (
            named is None
            or Path(named).suffix.lower() in SOURCE_KINDS
            or not Path(named).expanduser().is_file()
        ):
            return
        with suppress(InputError):
            today = requiring(
                load_space(named, plan.rig.readers), filter(None, plan.flags.get("require", "").split("\n"))
            )
            today = requiring_survival(today) if plan.rig.crash_is_finding else today
            if today.targeting(stored.target) == stored:
                return
    log.warning("%s: has changed since the start. The space that is stored with the results is used.", named)


def check_digest(rig: Rig, checked: object, files: Mapping[str, str]) -> str:
    """Ends the name under which `explain` and `replay` store their runs. `regress` knows the version by it."""
    return f"{derive_seed(repr(rig.subject), repr(checked), repr(files)):08x}"


def digests(rig: Rig) -> dict[str, str]:
    """By relative path, so that a project may move."""
    found = {}
    for file in rig.files():
        if file.is_source:
            with suppress(OSError, ValueError), file.path.open("rb") as content:
                found[os.path.relpath(file.path, rig.home)] = hashlib.file_digest(
                    content, "sha256"
                ).hexdigest()
    return found
