"""What `run`, `compare`, `resume` and `make_report` return."""

from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from . import counts
from .coverage import Coverage
from .gate import GREEN, Gate
from .modes import MODE_COLUMNS, SeenMode, error_regions, last_new_mode, mode_numbers, seen_modes, with_modes
from .plain_rate import PlainRate, plain_rate
from .record import Record, gate_on
from .reliability import reliability
from .statistics import Comparison, compare_generators, duels, mean_interval
from .vacuity import vacuous_passes

METRICS = ("modes", "violations", "distinct", "closeness", "diameter")
_EXTENTS = ("coverage", "last_new_mode")
_PER_SESSION = (
    "tests",
    "modes",
    "violations",
    "violating_runs",
    "distinct",
    "errors",
    "first_violation",
    "closeness",
    "diameter",
    "elapsed_s",
    "generation_s",
)


class Results:
    """Each table is worked out when it is first read."""

    def __init__(self, record: Record, out: Path) -> None:
        self.record = record
        self.out = out
        #: The HTML report, once it is written.
        self.report: Path | None = None
        self._comparisons: dict[str, Comparison] = {}
        self._scores: dict[str, pd.DataFrame] = {}

    @cached_property
    def tests(self) -> pd.DataFrame:
        """One row per counted test, with the columns of an export."""
        return with_modes(self.record, self.mode_numbers)

    @cached_property
    def seen_modes(self) -> list[SeenMode]:
        return seen_modes(self.record)

    @cached_property
    def mode_numbers(self) -> counts.Positions:
        return mode_numbers(self.record, self.seen_modes)

    @cached_property
    def modes(self) -> pd.DataFrame:
        """One row per way to fail, found on all sessions' tests together."""
        return pd.DataFrame([mode.to_json(self.record) for mode in self.seen_modes], columns=MODE_COLUMNS)

    @cached_property
    def sessions(self) -> pd.DataFrame:
        """One row per generator and repetition. An unfinished session is here, but in no statistic."""
        return counts.count_sessions(self.record, self.mode_numbers)

    @cached_property
    def diameters(self) -> pd.DataFrame:
        return self.sessions[["generator", "repetition"]].assign(diameter=counts.diameters(self.record))

    @cached_property
    def coverage(self) -> Coverage:
        """Of all sessions' tests together."""
        return Coverage.of_record(self.record)

    @cached_property
    def extents(self) -> pd.DataFrame:
        """Per session, its `coverage`, and after how many of its tests its `last_new_mode` came."""
        rows = [
            (self.coverage.of(tests).share, last_new_mode(self.mode_numbers[tests]))
            for _, tests in counts.session_rows(self.record)
        ]
        return pd.DataFrame(rows, self.sessions.index, list(_EXTENTS))

    @cached_property
    def over_time(self) -> pd.DataFrame:
        """Violations and modes so far, per session and step."""
        steps = counts.violations_over_time(self.record)
        new_modes = counts.first_finds(self.record, self.mode_numbers)
        steps["modes"] = counts.violations_over_time(self.record, new_modes)["violations"]
        return steps.merge(self.compared[["generator", "repetition"]])

    @property
    def generators(self) -> list[str]:
        return list(dict.fromkeys(self.sessions["generator"]))

    @property
    def compared(self) -> pd.DataFrame:
        """The finished sessions; while there is none, those that have begun."""
        sessions = self.sessions
        for chosen in (sessions["finished"], sessions["tests"] > 0):
            if chosen.any():
                return sessions[chosen]
        return sessions

    def scores(self, metric: str) -> pd.DataFrame:
        """A column per generator, a row per repetition."""
        if metric not in self._scores:
            self._scores[metric] = self._tabulated(metric)
        return self._scores[metric].copy()

    def _tabulated(self, metric: str) -> pd.DataFrame:
        sessions = self.compared
        source = (
            self.diameters if metric == "diameter" else self.extents if metric in _EXTENTS else self.sessions
        )
        values = source.loc[sessions.index, metric]
        table = pd.Series(
            values.to_numpy(float), pd.MultiIndex.from_frame(sessions[["repetition", "generator"]])
        )
        order = list(dict.fromkeys(sessions["repetition"]))
        return table.unstack(sort=False).reindex(index=order, columns=self.generators)

    def comparison(self, metric: str = "violations") -> Comparison:
        if metric not in self._comparisons:
            self._comparisons[metric] = compare_generators(self.scores(metric), self.record.plan is not None)
        return self._comparisons[metric]

    @cached_property
    def duels(self) -> pd.DataFrame:
        """The generator with the most distinct failures against each rival alone, in the columns of `pairs`."""
        return duels(self.scores("distinct"), self.record.plan is not None)

    @cached_property
    def mode_duels(self) -> pd.DataFrame:
        """The same for the generator with the most modes."""
        return duels(self.scores("modes"), self.record.plan is not None)

    @property
    def friedman_p(self) -> float | None:
        return self.comparison().friedman_p

    @property
    def pairs(self) -> pd.DataFrame:
        return self.comparison().pairs

    @cached_property
    def summary(self) -> pd.DataFrame:
        """One row per generator: means over repetitions, with 95% intervals for the three counts."""
        means = pd.DataFrame({name: self.scores(name).mean() for name in _PER_SESSION})
        means.insert(0, "repetitions", self.scores("tests").count())
        for name in ("modes", "violations", "distinct"):
            intervals = [mean_interval(column.to_numpy()) for _, column in self.scores(name).items()]
            means[f"{name}_low"] = pd.Series([low for _, low, _ in intervals], means.index).clip(lower=0)
            means[f"{name}_high"] = [high for _, _, high in intervals]
        means["generation_s_per_test"] = means["generation_s"] / means["tests"]
        if self.findable:
            means["share"] = means["distinct"] / self.findable
        return means.drop(columns="first_violation").rename_axis("generator")

    @cached_property
    def reliability(self) -> pd.DataFrame:
        """One row per generator: the P-, E-, F- and S-measures."""
        rows = {
            name: reliability(
                *(own[column].to_numpy(float) for column in ("first_violation", "tests", "violations"))
            )
            for name, own in self.compared.groupby("generator", sort=False)
        }
        return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="generator"))

    @cached_property
    def findable(self) -> int | None:
        """The distinct failures known to exist: a census's, and any more that these tests' own seeds met."""
        record = self.record
        if record.census is None:
            return None
        met = record.space.cells(record.points[(self.record.tests["status"] == "violation").to_numpy()])
        return len({*map(tuple, record.census["cells"]), *map(tuple, met.tolist())})

    @cached_property
    def gate(self) -> Gate:
        """On every run of the system under test that the folder holds: past the budget and in a random prior too."""
        doubt = "its tests have not all run. Resume them." if self.record.unfinished else None
        return gate_on([part.tests for part in self.record.all_runs], self.record.space, doubt)

    @cached_property
    def plain_rate(self) -> PlainRate | None:
        """The failure rate, where tests were drawn at random."""
        return plain_rate(self.record)

    def decide_rate(self) -> tuple[int, str | None]:
        """The exit code of `--max-rate`, which only an estimate has, and why it is not 0."""
        return GREEN, None

    def fails_gate(self) -> bool:
        """Whether `--fail-on-violation` ends with an exit code other than 0."""
        return not self.gate.is_green

    @property
    def is_run(self) -> bool:
        return self.record.plan is not None and self.record.plan.command != "compare"

    def to_json(self) -> dict[str, Any]:
        """What `--json` prints."""
        plan, sessions = self.record.plan, self.compared.join([self.diameters["diameter"], self.extents])
        content: dict[str, Any] = {}
        if self.is_run:
            content |= self.sessions.drop(columns="repetition").to_dict("records")[0]
            content |= {
                "last_new_mode": self.extents["last_new_mode"]
                .astype("Int64")
                .to_numpy(object, na_value=None)[0]
            }
            content |= {"ending": self.record.sessions["ending"].iloc[0]}
        content |= self.coverage.to_json()
        content |= {
            "out": str(self.out),
            "report": self.report and str(self.report),
            "clock": self.record.clock,
        }
        if self.is_run and self.plain_rate:
            content |= self.plain_rate.to_json()
        content |= {"label": plan and plan.label, "finished": bool(self.sessions["finished"].all())}
        record = self.record
        content |= {
            "invalid": int((self.record.tests["status"] == "invalid").sum()),
            "vacuous": {
                name: self.tests["test"][own].tolist() for name, own in vacuous_passes(record).items()
            },
            "retried": self.tests["test"][record.details["tries"] > 1].tolist(),
            "late": record.late.tests[["test", "status"]].to_dict("records") if record.late else [],
            "gate": asdict(self.gate) | {"exit_code": self.gate.decide()[0]},
        }
        unit = self.over_time.columns[2]
        curves = self.over_time.groupby(["generator", unit])[["violations", "modes"]].mean()
        content["over_time"] = {unit: sorted(set(self.over_time[unit].tolist()))}
        content["generators"] = {
            name: own[["repetition", *_PER_SESSION, *_EXTENTS]].to_dict("list")
            | {
                "over_time": curves.loc[name, "violations"].tolist(),
                "modes_over_time": curves.loc[name, "modes"].tolist(),
            }
            for name in self.generators
            if len(own := sessions[sessions["generator"] == name])
        }
        for name, own in content["generators"].items():
            own["reliability"] = self.reliability.loc[name].to_dict()
            if self.findable:
                own["share"] = [distinct / self.findable for distinct in own["distinct"]]
        content |= {"findable": self.findable, "fixed": self.record.fixed}
        content["failure_modes"] = [mode.to_json(record) for mode in self.seen_modes]
        content["error_regions"] = [region.to_json(record.space) for region in error_regions(record)]
        content["mode_duels"] = self.mode_duels.to_dict("records")
        statistics = {metric: _comparison_json(self.comparison(metric)) for metric in METRICS}
        return (
            content
            | statistics["violations"]
            | {"statistics": statistics, "duels": self.duels.to_dict("records")}
        )


def _comparison_json(comparison: Comparison) -> dict[str, Any]:
    return {
        "friedman_p": comparison.friedman_p,
        "kruskal_p": comparison.kruskal_p,
        "pair_test": comparison.pair_test,
        "pairs": comparison.pairs.to_dict("records"),
    }
