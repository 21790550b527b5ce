"""What has changed since a folder's tests ran. Results of two versions must not be mixed unawares."""

import hashlib
import json
import logging
import os
import shlex
from contextlib import suppress
from pathlib import Path

from ...scenarios.errors import InputError
from ...scenarios.sources.toml import load_space, space_to_dict
from ...scenarios.space import Space
from ..store.store import Store
from .plan import Plan, Rig

log = logging.getLogger(__name__)


def check_files(store: Store, plan: Plan, accepted: bool = False) -> None:
    """Refuse a backend whose files have changed, unless it was evidently mended or the user accepts that."""
    before, now = store.setting("files"), _digests(plan.rig)
    changed = sorted(name for name in before or () if name in now and now[name] != before[name])
    statuses = store.result_counts()
    if changed and statuses["pass"] + statuses["violation"]:
        if not accepted and store.last_status() != "error":
            raise InputError(
                f"{changed[0]}: has changed since the tests in {store.folder} ran, so old and new results may "
                "not be comparable. Restore it, start anew in another folder, or go on all the same with "
                f"`hairpin resume {shlex.quote(str(store.folder))} --accept-changes`."
            )
        log.warning("%s: has changed. The stored results stand, and the report says so.", ", ".join(changed))
        change = {"files": changed, "after_tests": statuses.total()}
        with store.transaction():
            store.set("changes", [*(store.setting("changes") or ()), change])
            store.set("files", before | now)
    elif before is None or before | now != before:
        store.set("files", (before or {}) | now)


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
    with plan.rig.at_home():
        if named is None or not Path(named).expanduser().is_file():
            return
        with suppress(InputError):
            if load_space(named).targeting(stored.target) == stored:
                return
    log.warning("%s: has changed since the start. The space that is stored with the results is used.", named)


def _digests(rig: Rig) -> dict[str, str]:
    """By relative path, so that a project may move."""
    digests = {}
    for file in rig.files():
        if file.is_source:
            with suppress(OSError, ValueError), file.path.open("rb") as content:
                digests[os.path.relpath(file.path, rig.home)] = hashlib.file_digest(
                    content, "sha256"
                ).hexdigest()
    return digests
