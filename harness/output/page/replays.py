"""Which runs a report can play, and which run opens beside which."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np
import pandas as pd

from ....scenarios.outcome import VERDICTS
from ....scenarios.plugin import Run
from ....scenarios.variables import Scenario
from ...budget import counted
from ...results.counts import cell_numbers
from ...results.old_runs import OldRun
from ...results.record import Record
from ..provenance import command, public
from ..viewer.clips import Clip, same_measures
from ..viewer.stored_traces import StoredTraces, stored_traces
from .changes import changed_rows, old_clips
from .fixes import fix_clips
from .listing import near_misses

_ALL_UP_TO = 30
_MOST_FAILURES, _MOST_CHANGES = 12, 24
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
    old: Mapping[int, OldRun] | None = None,
    old_reruns: Mapping[int, Run] | None = None,
) -> Replays:
    """It starts no rig and runs none of the user's code. `examples` are rows, and the mappings go by row."""
    if record.plan is None:
        return Replays()
    with stored_traces(record.plan.rig, record.space, record.source) as traces:
        selection = _Selection(record, traces, causes)
        selection.add_reruns(reruns or {})
        if record.findings is not None:
            selection.add_changes(reruns or (), old or {}, old_reruns or {})
        selection.add_fixes()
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
                self.replays.partners.setdefault(str(test), clips[0].key)
                self.chosen["each test that has a verified fix, beside it"] = None

    def add_changes(
        self, asked: Collection[int], old: Mapping[int, OldRun], old_reruns: Mapping[int, Run]
    ) -> None:
        """A regression check shows the new version beside the old one."""
        rows = [*dict.fromkeys([*asked, *changed_rows(self.record)[:_MOST_CHANGES]])]
        for row in rows:
            if self.add(row) and row not in asked:
                self.chosen["the first tests whose verdict changed"] = None
        for row, clip in old_clips(self.record, rows, old, old_reruns):
            self.replays.clips[clip.key] = clip
            self.replays.partners.setdefault(str(self.numbers[row]), clip.key)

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
            rows = changed_rows(self.record) or np.argsort(self.status != "violation", kind="stable")
            first = self.numbers[rows[:3]]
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
