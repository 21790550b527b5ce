"""Why a record's tests failed: worked out for `explain`, kept in the folder, and read back for its pages."""

from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ...causal.explanation import Explanation, explain_runs
from ...causal.modes import FailureMode
from ...scenarios.errors import InputError
from ...scenarios.history import History
from ..store.store import Store
from .further_runs import StoredRuns
from .modes import seen_modes
from .record import Record

_SETTING = "explanation"


class Standing(NamedTuple):
    """An explanation for a page, with the options for which `explain` prints the same."""

    explanation: Explanation
    with_prior: bool = False
    seed: int = 0


def explanation_of(
    record: Record, further: StoredRuns, with_prior: bool, seed: int, with_modes: bool = True
) -> Explanation:
    points, margins, usable = record.points, record.margins(), record.judged
    prior = prior_of(record)
    if with_prior and not len(prior):
        raise InputError(f"--with-prior: {record.source} holds no prior. Leave the flag out.")
    if with_prior:
        points, margins = np.vstack([points, prior.points]), np.vstack([margins, prior.margins])
        usable = np.concatenate([usable, np.ones(len(prior), dtype=bool)])
    modes: list[FailureMode] | None = []
    if with_modes:
        modes = None if with_prior else [mode.failure for mode in seen_modes(record)]
    found = explain_runs(record.space, points, margins, usable, seed, modes=modes, further=further)
    if further.trouble:
        found = replace(found, notes=(*found.notes, further.trouble))
    if with_prior:
        return replace(found, notes=(*found.notes, f"The counts include the prior's {len(prior):,} runs."))
    if len(prior) and not found.enough_data:
        return replace(found, notes=(*found.notes, f"--with-prior adds the prior's {len(prior):,} runs."))
    return found


def prior_of(record: Record) -> History:
    if record.plan is None:
        return History(record.space)
    with Store(record.source, writing=False) as store:
        rows = [row for row in store.sessions() if row.key.role == "prior"]
        return History(record.space, (outcome for row in rows for outcome in store.log(row.key).outcomes()))


def store_explanation(record: Record, content: dict[str, Any], with_prior: bool, seed: int) -> None:
    """Only one of the folder's own targets. A folder that is busy or read-only does without."""
    if record.plan and record.space.target == record.plan.load_space().target:
        with suppress(InputError), Store(record.source, writing=True) as store:
            store.set(_SETTING, {"of": _subject(record), "found": content, "options": [with_prior, seed]})


def standing_explanation(record: Record) -> Standing:
    """What `explain` last printed of these very tests, or else what it would print without a new run.

    Where the tests are too few to show a cause, the prior helps, unless that is an older version's.
    """
    if record.plan:
        with Store(record.source, writing=False) as store:
            stored = store.setting(_SETTING)
        if stored and stored["of"] == _subject(record):
            return Standing(Explanation.without_modes(record.space, stored["found"]), *stored["options"])
    found = explanation_of(record, StoredRuns(record), False, 0, with_modes=False)
    is_open = not found.enough_data and not any(cause.is_shown for cause in found.causes)
    if is_open and record.plan and record.plan.command != "regress" and len(prior_of(record)):
        return Standing(explanation_of(record, StoredRuns(record), True, 0, with_modes=False), True)
    return Standing(found)


def _subject(record: Record) -> list[Any]:
    """Changes when a session goes on, or the tests are held against other targets."""
    return [len(record.tests), int(record.judged.sum()), list(record.space.target)]
