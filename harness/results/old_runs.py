"""What the old version did in each test of a regression check, and what an unfinished check has seen so far."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from ...scenarios.space import Space
from ..engine.campaign import GIVEN_PRIOR, NO_SEED
from ..engine.plan import Rig
from ..store.log import SessionKey
from ..store.store import Store
from .record import Record, from_store
from .regression import UNCONCLUDED

OLD_RIG = "old rig"
ON_THE_OLD_BACKEND = SessionKey("verification", "old backend", 1)


class OldRun(NamedTuple):
    measures: Mapping[str, float]
    seed: int | None


def old_rig_of(store: Store) -> Rig | None:
    """The one that `--old-backend` or `--old-driver` named."""
    return Rig.model_validate(stored) if (stored := store.setting(OLD_RIG)) else None


def old_runs(record: Record) -> dict[int, OldRun]:
    """By row, for the tests whose scenario has an old verdict. A run with the test's own seed comes first."""
    if record.findings is None:
        return {}
    with Store(record.source, writing=False) as store:
        known = _by_scenario(store, record.space, GIVEN_PRIOR, ON_THE_OLD_BACKEND)
    return {
        row: next((run for run in runs if run.seed == seed), runs[0])
        for row, (point, seed) in enumerate(zip(record.points, record.details["seed"], strict=True))
        if (runs := known.get(point.tobytes()))
    }


def with_findings_so_far(record: Record) -> Record:
    """A check weighs its evidence at the end. Until then, a verdict that differs from the old one is `unchecked`."""
    if record.plan is None or record.plan.command != "regress":
        return record
    with Store(record.source, writing=False) as store:
        stored = store.setting("findings") or UNCONCLUDED
        weighed = sum(stored.get(key, 0) for key in ("rerun", "now_errors", "new_tests", "borrowed"))
        is_current = stored.get("concluded", True) or 0 < weighed >= len(record.tests)
        if is_current or record.space.target != record.plan.load_space().target:
            return record
        findings = stored | _seen(record, _by_scenario(store, record.space, GIVEN_PRIOR), stored)
        return replace(from_store(store, findings), census=record.census)


def _by_scenario(store: Store, space: Space, *sessions: SessionKey) -> dict[bytes, list[OldRun]]:
    runs = defaultdict(list)
    for ask, tell in (test for key in sessions for test in store.log(key).finished()):
        if tell.error is None and ask.seed >= NO_SEED:  # below it, a run may be of any version
            seed = None if ask.seed == NO_SEED else ask.seed
            runs[space.point(ask.scenario).tobytes()].append(OldRun(tell.measures, seed))
    return dict(runs)


def _seen(record: Record, suite: Mapping[bytes, list[OldRun]], stored: Mapping[str, Any]) -> dict[str, Any]:
    """It counts scenarios, as the findings of a finished check do."""
    space, numbers, judged = record.space, record.tests["test"].tolist(), record.judged
    held = replace(space, target=(*space.target, *space.gate), gate=())
    tries = defaultdict(list)
    for row, point in enumerate(record.points):
        tries[point.tobytes()].append(row)
    changes, named = list(stored["changes"]), {row["test"] for row in stored["changes"]}
    seen: dict[str, Any] = dict.fromkeys(("rerun", "now_errors", "new_tests", "borrowed"), 0)
    seen |= {"now_crashing": [], "without_verdict": [], "made_up": [*stored.get("made_up", ())]}
    seen["vain_retries"] = [*stored.get("vain_retries", ())]
    for scenario, rows in tries.items():
        row = next((row for row in rows if judged[row]), rows[0])
        before = [held.broken(run.measures) for run in suite.get(scenario, ())]
        spare = [numbers[other] for other in rows if other != row and not judged[other]]
        seen["made_up" if judged[row] else "vain_retries"] += spare
        seen["new_tests" if not before else "rerun" if judged[row] else "now_errors"] += 1
        if not judged[row] and (before or record.tests["status"].iloc[row] == "error"):
            seen["without_verdict"].append(numbers[row])
            seen["now_crashing"] += [numbers[row]] * (not all(before))
        elif before and numbers[row] not in named:
            now = held.broken(record.measures(row))
            if all(set(now) != set(broken) for broken in before):
                changes.append(_unchecked(record, row, [*before[0]], [*now]))
    return seen | {"old_tests": len(suite), "changes": changes}


def _unchecked(record: Record, row: int, before: list[str], now: list[str]) -> dict[str, Any]:
    return {
        "test": int(record.tests["test"].iloc[row]),
        "change": "failing_differently" if before and now else "newly_failing" if now else "newly_passing",
        "evidence": "unchecked",
        "is_worse": bool(set(now) - set(before)),
        "predicted": False,
        "broke_before": before,
        "breaks_now": now,
        "runs": 1,
        "scenario": record.space.scenario(record.points[row]),
    }
