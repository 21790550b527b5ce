"""Modes of a table as a user saves it, checked on the file itself."""

import random
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from support import write

from hairpin.harness.results.modes import error_regions, seen_modes
from hairpin.harness.results.record import load_record
from hairpin.scenarios.constraints import read_constraints

SPACE = """
[variables]
lead = { values = ["none", "car", "van, or bus"] }
gap = { min = 5.0, max = 50.0, when = { lead = ["car", "van, or bus"] } }
speed = { min = 10.0, max = 30.0 }
speed_kmh = { min = 36.0, max = 108.0 }
road = { values = [0, 1, 2], labels = ["town", "rural", "motorway"], ordered = true }
lanes = { min = 1, max = 4, integer = true }
drift = { min = 1e-6, max = 2e-6, when = { lanes = [1, 3] } }
clock = { min = 1700000000.0, max = 1700000001.0 }

[requirements]
safe = { measure = "margin", above = 0.0 }
"""
BUGS = [
    lambda row: row["lead"] != "none" and row["gap"] < 15 and row["speed"] > 20,
    lambda row: row["lead"] == "none" and row["speed"] > 26,
    lambda row: row["lead"] == "van, or bus" and row["road"] == "town",
    lambda row: row["lanes"] in (1, 3) and row["drift"] < 1.2e-6,
    lambda row: 0.4 < row["clock"] % 1 < 0.5,
    lambda row: row["lanes"] > 3 and row["speed"] < 15,
]


def drawn(rng, digits=2):
    speed = round(rng.uniform(10, 30), digits)
    return {
        "lead": rng.choice(["none", "car", "van, or bus"]),
        "gap": round(rng.uniform(5, 50), digits),
        "speed": speed,
        "speed_kmh": round(3.6 * speed, digits),
        "road": rng.choice(["town", "rural", "motorway"]),
        "lanes": rng.randint(1, 4),
        "drift": rng.uniform(1e-6, 2e-6),
        "clock": 1.7e9 + rng.random(),
    }


def record_of(folder, rows):
    pd.DataFrame(rows).to_csv(folder / "runs.csv", index=False)
    return load_record(folder / "runs.csv", write(folder / "space.toml", SPACE))


@pytest.mark.parametrize("seed", range(16))
def test_a_printed_rule_applied_to_the_file_gives_its_printed_counts(tmp_path, seed):
    rng = random.Random(seed)
    bugs, digits = rng.sample(BUGS, rng.randint(1, 3)), rng.choice([0, 2, 12])
    rows = [drawn(rng, digits) for _ in range(rng.choice([25, 120, 250]))]
    for row in rows:
        if rng.random() < 0.06:  # outside the space
            row |= rng.choice([{"speed": 35.5}, {"speed": 2.0}, {"lanes": 6}, {"gap": 1.0}])
        row["margin"] = -1.0 if any(bug(row) for bug in bugs) or rng.random() < 0.01 else rng.random() + 0.1
        if row["lead"] == "none" and seed % 2:  # else it holds a number that played no part
            row["gap"] = None
        if seed % 4 > 1:  # the value in place of its label
            row["road"] = ["town", "rural", "motorway"].index(row["road"])
    record = record_of(tmp_path, rows + rng.sample(rows, 5))
    modes = [mode.failure for mode in seen_modes(record)]
    saved = pd.read_csv(tmp_path / "runs.csv")
    failing = saved.index[saved["margin"] <= 0].tolist()
    assert failing
    assert sorted(row for mode in modes for row in mode.members) == failing
    for mode in modes:
        rule, hits, tests = re.match(r"(.*): (\d+) of (\d+) break safe", mode.describe()).groups()
        met = saved if rule == "anywhere" else saved.query(rule)
        assert ((met["margin"] <= 0).sum(), len(met)) == (int(hits), int(tests)), rule
        assert bool(mode.legend) == ("road" in rule and seed % 4 > 1)
        if rule != "anywhere":
            (constraint,) = read_constraints([rule], record.space.variables, "a space")
            inside = np.flatnonzero(~np.isnan(record.points).any(axis=1))
            assert set(inside[constraint.holds(record.points[inside])]) == set(inside) & set(met.index)
        assert int(hits)


def test_no_rule_rests_on_a_variable_that_is_inactive(tmp_path):
    rng = random.Random(1)
    rows = [drawn(rng) for _ in range(200)]
    for row in rows:
        row["margin"] = max(20 - row["speed"], -99 if row["lead"] == "none" else row["gap"] - 15)
    alone, behind = (mode.failure for mode in seen_modes(record_of(tmp_path, rows)))
    assert alone.rule.startswith("lead == 'none' and speed")
    assert behind.rule.startswith("lead in ['car', 'van, or bus'] and gap <= 1")
    assert [sum("speed" in name for name in mode.variables) for mode in (alone, behind)] == [1, 1]  # no twin
    assert (alone.hits, behind.hits) == (alone.tests, behind.tests)


@pytest.fixture
def two_bugs():
    rng = random.Random(2)
    rows = [drawn(rng) for _ in range(200)]
    return [row | {"margin": -1.0 if BUGS[2](row) or BUGS[5](row) else 1.0} for row in rows]


def test_a_mode_with_an_avoidable_failure_comes_first_and_has_it_as_its_example(tmp_path, two_bugs):
    record = record_of(tmp_path, two_bugs)
    common, rare = (mode.failure for mode in seen_modes(record))
    record.details.loc[[*common.members, *rare.members], "avoidable"] = False
    record.details.loc[rare.members[-1], "avoidable"] = True
    first, second = seen_modes(record)
    assert (first.failure, first.avoidable, first.unavoidable) == (rare, 1, len(rare.members) - 1)
    assert (first.example, first.first) == (rare.members[-1], rare.members[0])
    assert (second.number, second.avoidable, second.recurrence) == (2, 0, None)


def test_repeated_rows_and_rechecks_say_how_often_a_mode_recurs(tmp_path, two_bugs):
    again = next(row for row in two_bugs if BUGS[2](row) and not BUGS[5](row))
    record = record_of(tmp_path, two_bugs + [again | {"margin": margin} for margin in (1, -1, -1)])
    rechecked = pd.DataFrame({"test": [two_bugs.index(again) + 1, 202, 203], "runs": 7, "violations": 4})
    recurrence = seen_modes(replace(record, rechecked=rechecked))[0].recurrence
    assert (recurrence.runs, recurrence.violations) == (10, 6)
    assert (recurrence.low, recurrence.high) == pytest.approx(binomtest(6, 10).proportion_ci(method="wilson"))


def test_lone_failures_that_never_come_back_are_no_regions(tmp_path, two_bugs):
    rows = [row | {"margin": -1.0 if BUGS[2](row) else 1.0} for row in two_bugs]
    lone = [place for place, row in enumerate(rows) if row["lead"] == "none"][:3]
    for place in lone:
        rows[place]["margin"] = -1.0
    record = record_of(tmp_path, rows)
    rechecked = pd.DataFrame({"test": [place + 1 for place in lone], "runs": 6, "violations": [0, 0, 6]})
    _, real, flukes = seen_modes(replace(record, rechecked=rechecked))
    assert (real.failure.members.tolist(), real.failure.mode.is_scattered) == (lone[2:], False)
    assert (flukes.failure.members.tolist(), flukes.failure.mode.is_scattered) == (lone[:2], True)
    assert (flukes.recurrence.runs, flukes.recurrence.violations) == (12, 0)


def test_a_table_says_in_its_own_words_what_was_hit_and_what_was_avoidable(tmp_path, two_bugs):
    for row in two_bugs:
        row |= {"Signature": "kerb " * BUGS[5](row), "Avoidable": "WAHR" if BUGS[5](row) else "no"}
    first, *others = seen_modes(record := record_of(tmp_path, two_bugs))
    assert (first.failure.signature, first.avoidable) == ("kerb", sum(map(BUGS[5], two_bugs)))
    assert [(mode.failure.signature, mode.avoidable) for mode in others] == [(None, 0)]
    assert record.details["avoidable"].notna().tolist() == [row["margin"] < 0 for row in two_bugs]


def test_a_region_that_always_ends_in_errors_is_found_and_chance_errors_are_not(tmp_path, two_bugs):
    for spoilt, expected in (
        (lambda row: row["lanes"] == 2, ["lanes == 2"]),
        (lambda row: row["clock"] * 1e4 % 1 < 0.1, []),
    ):
        rows = [row | {"margin": 1.0, "status": "error" if spoilt(row) else "pass"} for row in two_bugs]
        record = record_of(tmp_path, rows)
        assert [region.describe(record.space) for region in error_regions(record)] == expected
