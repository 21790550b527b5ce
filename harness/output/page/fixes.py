"""The fixes that `explain` verified, as a test's page shows and plays them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import TYPE_CHECKING, Any

from ...results.fixes import own_fixes
from ...results.record import Record
from ...store.store import Store
from ..explanation_text import changes_text, margin_text, support_text
from ..provenance import command, public, settings
from ..viewer.clips import Clip
from ..viewer.stored_traces import StoredTraces

if TYPE_CHECKING:
    from ....causal.fixes.find import Change

_MOST_PLAYED = 12


def fixes_of(record: Record, clips: Mapping[str, Clip]) -> dict[int, dict[str, Any]]:
    """What `fixes.html` shows. `clips` are those that the page can play."""
    return {
        test: {
            "fixes": [
                {
                    "changes": changes_text(record.space, found["scenario"], fix),
                    "support": support_text(fix),
                    "margin": margin_text(record.space, found["broken"], fix),
                    "is_narrow": bool(fix.narrow),
                    "clip": key if key in clips else None,
                    "command": _replay_line(record, test, fix),
                }
                for key, fix in _verified(test, found).items()
            ],
            "notes": [public(note, record.plan) for note in found["verification"]["notes"]],
        }
        for test, found in _stored(record).items()
    }


def fix_clips(record: Record, traces: StoredTraces) -> Iterator[tuple[int, list[Clip]]]:
    """Tests with the clips of their fixes. The first opens beside its test."""
    for test, found in islice(_stored(record).items(), _MOST_PLAYED):
        yield (
            test,
            [
                Clip(
                    key,
                    f"Fix {number} of test {test}",
                    record.space,
                    fix.scenario,
                    run,
                    command=_replay_line(record, test, fix),
                )
                for number, (key, fix) in enumerate(_verified(test, found).items(), 1)
                if (run := traces(fix.scenario, found["seed"], fix.measures or {}))
            ],
        )


def _verified(test: int, found: Mapping[str, Any]) -> dict[str, Change]:
    """By the key of its clip."""
    from ....causal.fixes.find import Change  # scikit-learn takes a second to import

    fixes = [Change(**fix) for fix in found["fixes"] if fix["verified"]]
    return {f"{test}-fix-{number}": fix for number, fix in enumerate(fixes, 1)}


def _replay_line(record: Record, test: int, fix: Change) -> str:
    return command("replay", record.source, test, *settings(fix.set))


def _stored(record: Record) -> dict[int, dict[str, Any]]:
    """Against other targets, they would be no fixes."""
    if record.plan is None or record.space.target != record.plan.load_space().target:
        return {}
    with Store(record.source, writing=False) as store:
        return own_fixes(store)
