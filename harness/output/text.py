"""Numbers in words and tables of text, the same for the terminal and the page."""

import math
from typing import NamedTuple

from ...scenarios.space import Space
from ..results.results import Results

_TITLES = {
    "modes": "Ways to fail",
    "violations": "Violations",
    "closeness": "Closeness to violation",
    "diameter": "Test set diameter",
}


class TextTable(NamedTuple):
    header: list[str]
    rows: list[list[str]]


class Opening(NamedTuple):
    headline: str
    lines: list[str]
    tables: list[TextTable]


class Answer(NamedTuple):
    question: str
    answer: str
    reason: str
    tone: str = ""  # "alarm" or "good"


def number(value: float, decimals: int = 2) -> str:
    if abs(value) >= 1e15:
        return f"{value:.3g}"
    return "–" if math.isnan(value) else f"{round(value, decimals) + 0.0:,.{decimals}f}"


def with_interval(value: float, low: float, high: float, decimals: int = 2) -> str:
    interval = "" if math.isnan(low) else f" [{number(low, decimals)}, {number(high, decimals)}]"
    return number(value, decimals) + interval


def p_value(p: float) -> str:
    return "–" if math.isnan(p) else "< 0.0001" if p < 1e-4 else f"{p:.3g}"


def p_equals(p: float) -> str:
    return f"p {p_value(p)}" if p < 1e-4 else f"p = {p_value(p)}"


def listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def ways(count: int) -> str:
    return f"{count:,} way{'s' * (count != 1)} to fail"


def names_cells(space: Space) -> bool:
    """Whether the user said, with `distinct_by`, what makes two failures different."""
    return set(space.distinct_by) != set(space.names)


def cell_noun(space: Space) -> str:
    return "distinct failure" if names_cells(space) else "failing cell"


def title(metric: str, space: Space) -> str:
    return f"{cell_noun(space).capitalize()}s" if metric == "distinct" else _TITLES[metric]


def summary_table(results: Results) -> TextTable:
    rows = [
        [
            str(row.Index),
            str(row.repetitions),
            number(row.tests, 1),
            with_interval(row.modes, row.modes_low, row.modes_high),
            with_interval(row.violations, row.violations_low, row.violations_high),
            with_interval(row.distinct, row.distinct_low, row.distinct_high),
            number(row.errors, 1),
        ]
        for row in results.summary.itertuples()
    ]
    cells = "Distinct" if names_cells(results.record.space) else "Cells"
    return TextTable(["Generator", "Sessions", "Tests", "Modes", "Violations", cells, "Errors"], rows)


def character_table(results: Results) -> TextTable:
    rows = [
        [str(row.Index), number(row.closeness), number(row.diameter), number(row.generation_s_per_test, 4)]
        for row in results.summary.itertuples()
    ]
    return TextTable(["Generator", "Closeness (1 violates)", "Diameter", "Seconds to choose a test"], rows)


def reliability_table(results: Results) -> TextTable:
    rows = [
        [
            str(row.Index),
            with_interval(row.p, row.p_low, row.p_high),
            number(row.e),
            f"over {number(row.f_low, 1)}"
            if math.isnan(row.f)
            else with_interval(row.f, row.f_low, row.f_high, 1),
            number(row.s, 1),
            str(row.censored),
        ]
        for row in results.reliability.itertuples()
    ]
    header = [
        "Reliability",
        "P: finds any",
        "E",
        "F: first find",
        "S",
        "Censored",
    ]
    return TextTable(header, rows)


def overview(results: Results) -> list[TextTable]:
    return [
        summary_table(results),
        character_table(results),
        reliability_table(results),
        over_time_table(results, "modes"),
        over_time_table(results),
    ]


def pairs_table(results: Results, metric: str) -> TextTable:
    comparison = results.comparison(metric)
    rows = [
        [
            f"{pair.a} over {pair.b}",
            with_interval(pair.difference, pair.low, pair.high),
            with_interval(pair.a12, pair.a12_low, pair.a12_high),
            p_value(pair.p),
            "yes" if pair.significant else "no",
        ]
        for pair in comparison.pairs.itertuples()
    ]
    return TextTable(
        [
            title(metric, results.record.space),
            "Difference",
            "A12",
            f"{comparison.pair_test or ''} p".strip(),
            "Significant",
        ],
        rows,
    )


def over_time_table(results: Results, metric: str = "violations") -> TextTable:
    unit = results.over_time.columns[2]
    means = results.over_time.pivot_table(metric, "generator", unit, sort=False).iloc[:, 1:]
    means = means.iloc[:, ::-1].iloc[:, :: math.ceil(means.shape[1] / 10) or 1].iloc[:, ::-1]
    rows = [[str(name), *map(number, row)] for name, row in zip(means.index, means.to_numpy(), strict=True)]
    return TextTable(
        [
            f"{metric.capitalize()} by {unit}",
            *(f"{mark:.4g}" if unit == "minutes" else f"{mark:,}" for mark in means),
        ],
        rows,
    )
