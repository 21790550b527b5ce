"""The fixes that `explain` verified, as a test's page shows and plays them."""

from collections.abc import Iterator, Mapping
from itertools import islice

from ...results.record import Record
from ...store.store import Store
from ..provenance import command, settings
from ..viewer.clips import Clip
from ..viewer.stored_traces import Fix, StoredTraces, verified_fixes

_MOST_PLAYED = 12


def fixes_of(record: Record, clips: Mapping[str, Clip]) -> dict[int, str]:
    """What `fixes.html` shows. `clips` are those that the page can play."""
    return {
        test: ", ".join(f"{name} = {value}" for name, value in fix.changes.items())
        for test, fix in _stored(record).items()
    }


def fix_clips(record: Record, traces: StoredTraces) -> Iterator[tuple[int, list[Clip]]]:
    """Tests with the clips of their fixes. The first opens beside its test."""
    for test, fix in islice(_stored(record).items(), _MOST_PLAYED):
        if run := traces(fix.scenario, fix.seed, fix.measures):
            again = command("replay", record.source, test, *settings(fix.changes))
            title = f"Verified fix of test {test}"
            yield test, [Clip(f"{test} fixed", title, record.space, fix.scenario, run, command=again)]


def _stored(record: Record) -> dict[int, Fix]:
    if record.plan is None:
        return {}
    with Store(record.source, writing=False) as store:
        return verified_fixes(store)
