"""Which runs a report can play, and which run opens beside which."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from ....scenarios.errors import InputError
from ....scenarios.outcome import VERDICTS
from ....scenarios.plugin import Run
from ....scenarios.variables import Scenario
from ...budget import counted
from ...engine.plan import Plan
from ...results.counts import cell_numbers
from ...results.record import Record
from ...results.regression import BLAMED
from ...store.store import Store
from ..provenance import command, public
from ..viewer.clips import Clip, same_measures
from ..viewer.stored_traces import StoredTraces, stored_traces
from .fixes import fix_clips
from .listing import near_misses

_ALL_UP_TO = 30
_MOST_FAILURES = 12
_MOST_PASSES_SEARCHED = 20_000
_WEIGHT_OF_AN_IDLE_VARIABLE = 0.1


@dataclass
class Replays:
    clips: dict[str, Clip] = field(default_factory=dict)
    partners: dict[str, str] = field(default_factory=dict)
    rows: list[int] = field(default_factory=list)  # of the clips that are stored tests
    about: str = (
        "A table holds no traces, so there is nothing to play. Choose a test below to see its values."
    )
    command: str = ""  # that adds more


def replays_of(
    record: Record,
    reruns: Mapping[int, Run] | None = None,
    examples: Sequence[int] = (),
    causes: Sequence[str] = (),
) -> Replays:
    """It starts no rig and runs none of the user's code. `examples` are rows, and `reruns` are by row."""
    if record.plan is None:
        return Replays()
    with stored_traces(record.plan.rig, record.space, record.source) as traces:
        selection = _Selection(record, traces, causes)
        selection.add_reruns(reruns or {})
        selection.add_fixes()
        selection.add_changed_verdicts()
        selection.add_failures(examples)
        for row in range(len(record.tests)) if len(record.tests) <= _ALL_UP_TO else near_misses(record):
            selection.add(row)
    selection.replays.about = selection.about()
    return selection.replays


class _Selection:
    def __init__(self, record: Record, traces: StoredTraces, causes: Sequence[str]) -> None:
        assert record.plan is not None
        self.record, self.plan, self.traces = record, record.plan, traces
        self.replays = Replays()
        self.status = record.tests["status"].to_numpy()
        self.cells = cell_numbers(record)
        self.matters = np.isin(record.space.names, [*causes, *record.space.distinct_by])
        self.numbers = pd.Index(record.tests["test"])
        self.chosen: dict[str, None] = {}  # the kinds of test that were taken, in words

    def add(self, row: int, run: Run | None = None) -> str | None:
        """The key of the test's clip; None where it has no trace."""
        record, key = self.record, str(self.numbers[row])
        if key in self.replays.clips:
            return key
        scenario, seed = self._test(row)
        stored = record.measures(row)
        if run is None and self.status[row] in VERDICTS:
            run = self.traces(scenario, seed, stored)
        if run is None:
            return None
        note = (
            ""
            if same_measures(run.measures, stored)
            else "Run again, it gave other measures than the stored ones."
        )
        title = f"Test {key}" + f", {record.tests['generator'].iloc[row]}" * (len(self.plan.generators) > 1)
        again = command("replay", record.source, key)
        self.replays.clips[key] = Clip(key, title, record.space, scenario, run, note, again)
        self.replays.rows.append(row)
        return key

    def add_reruns(self, reruns: Mapping[int, Run]) -> None:
        for row, run in reruns.items():
            self.add(row, replace(run, error=run.error and public(run.error, self.plan)))
            self.chosen["the tests that were asked for"] = None

    def add_fixes(self) -> None:
        for test, clips in fix_clips(self.record, self.traces):
            if test in self.numbers and clips:
                self.add(self.numbers.get_loc(test))
                self.replays.clips |= {clip.key: clip for clip in clips}
                self.replays.partners[str(test)] = clips[0].key
                self.chosen["each test that has a verified fix, beside it"] = None

    def add_changed_verdicts(self) -> None:
        """A regression check shows the new version beside the old one, which its old folder names."""
        changes = [
            change
            for change in (self.record.findings or {}).get("changes", ())
            if change["evidence"] in BLAMED and change["test"] in self.numbers
        ]
        changes.sort(key=lambda change: change["change"] != "newly_failing")
        rows = [self.numbers.get_loc(change["test"]) for change in changes[:_MOST_FAILURES]]
        keys = [self.add(row) for row in rows]
        if not any(keys):
            return
        self.chosen["the first tests whose verdict changed"] = None
        old = Path(self.plan.rig.home, (self.plan.prior.source or "").split(", ")[0])
        try:
            with Store(old, writing=False) as store:
                before = Plan.of(store)
        except InputError:  # a table, or a folder that has moved
            return
        if not before.rig.is_free:
            return
        with stored_traces(before.rig, self.record.space, old) as traces:
            for row, key in zip(rows, keys, strict=True):
                scenario, seed = self._test(row)
                if key and (run := traces(scenario, seed, {})):
                    title = f"Test {key} on the old version" + f", {public(before.label or '')}" * bool(
                        before.label
                    )
                    self._pair(key, Clip(f"{key} before", title, self.record.space, scenario, run))

    def add_failures(self, examples: Sequence[int]) -> None:
        """The viewer opens on the first."""
        for row in islice(dict.fromkeys([*examples, *self._one_of_each_failure()]), _MOST_FAILURES):
            alike = self._most_alike_pass(row)
            if (key := self.add(row)) is None:
                continue
            self.chosen["each mode's simplest example, and the cells that fail most"] = None
            if key not in self.replays.partners and alike is not None and (other := self.add(alike)):
                self.replays.partners[key] = other
                self.chosen["the pass that is most like each"] = None

    def about(self) -> str:
        rig, count = self.plan.rig, len(self.replays.rows)
        if not count and (rig.is_free or rig.declared.keeps_traces):
            return "No test has a trace to play."
        if not count:
            if not rig.declared.gives_traces:
                return f"The backend {public(rig.backend.name)} gives no traces. Choose a test below to see its values."
            first = self.numbers[np.argsort(self.status != "violation", kind="stable")[:3]]
            self.replays.command = command("report", self.record.source, replay=",".join(map(str, first)))
            return "A report starts no rig and runs none of your code unasked. This runs tests again, to play here:"
        if count == len(self.numbers):
            return "Every test can be played."
        if rig.is_free or rig.declared.keeps_traces:
            self.chosen["the closest near misses"] = None
        return (
            f"{count:,} of {counted(len(self.numbers), 'test')} can be played here: {'; '.join(self.chosen)}."
        )

    def _test(self, row: int) -> tuple[Scenario, int]:
        return self.record.space.scenario(self.record.points[row]), int(self.record.details["seed"].iloc[row])

    def _pair(self, key: str, partner: Clip) -> None:
        self.replays.clips[partner.key] = partner
        self.replays.partners[key] = partner.key

    def _one_of_each_failure(self) -> list[int]:
        rows = np.flatnonzero(self.status == "violation")
        _, first, sizes = np.unique(self.cells[rows], return_index=True, return_counts=True)
        return list(rows[first[np.lexsort((first, -sizes))]].tolist())

    def _most_alike_pass(self, row: int) -> int | None:
        """Its row. A pass in the same cell would mostly show luck, so it comes last."""
        space, points = self.record.space, self.record.points
        passes = np.flatnonzero(self.status == "pass")[:_MOST_PASSES_SEARCHED]
        apart = np.abs(space.to_unit(points[passes]) - space.to_unit(points[row]))
        weights = np.where(self.matters, 1.0, _WEIGHT_OF_AN_IDLE_VARIABLE)
        distances = np.where(space.ordered, apart, apart > 0) @ weights
        distances += weights.sum() * (self.cells[passes] == self.cells[row])
        return int(passes[distances.argmin()]) if len(passes) else None
