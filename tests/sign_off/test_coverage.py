"""Coverage, against pairs that are counted by hand from every scenario."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import cli, cli_json, make_space, rig, write

from hairpin import harness
from hairpin.harness.plugins.registry import generator_class
from hairpin.harness.results.coverage import Coverage, pool_digest
from hairpin.scenarios import Outcome
from hairpin.scenarios.constraints import read_constraints
from hairpin.scenarios.errors import InputError

UNIT = {"min": 0.0, "max": 1.0}


def coverage_of(space, points):
    points = np.array(points, dtype=float)
    return Coverage(space, points, np.ones(len(points), dtype=bool))


def tuples_in(space, points, size=2):
    """For variables with one bin a value."""
    active = np.column_stack([space.active(points, column) for column in range(len(space.names))])
    return {
        chosen
        for point, flags in zip(points.tolist(), active, strict=True)
        for chosen in combinations(
            [pair for pair, flag in zip(enumerate(point), flags, strict=True) if flag], size
        )
    }


def tangled_space(seed):
    rng = np.random.default_rng(seed)
    variables = {f"x{c}": {"values": [*range(rng.integers(2, 5))]} for c in range(6)}
    variables["x3"]["when"] = {"x0": [1]}
    variables["x4"]["when"] = {"x3": [0]} if seed % 2 else {"x0": [0]}
    rules = ["x{} != 1 or x{} != 1".format(*rng.choice(6, 2, replace=False)) for _ in range(seed % 4)]
    space = make_space(variables, constraints=rules + ["x1 + x2 + x5 < 6"] * (seed % 3 == 0))
    return space.with_pool(space.sample(rng, 40)) if seed % 5 == 4 else space


def cover(space, seed=0, run=lambda scenario: None, prior=(), **options):
    generator, judged = generator_class("cover")(space, seed, prior, {"effort": 0.01} | options), []
    while scenarios := generator.ask(3):
        for scenario in scenarios:
            generator.tell(Outcome(scenario, {"gap": 1.0}, error=(error := run(scenario))))
            judged += [scenario] * (error is None)
    return space.encode(judged)


@pytest.mark.parametrize("seed", range(10))
def test_the_counts_and_regions_agree_with_every_scenario_listed(seed):
    space = tangled_space(seed)
    every = space.enumerate()
    points = np.random.default_rng(seed).permutation(every)[:6]
    found = coverage_of(space, points)
    assert (found.whole.tried, found.whole.allowed) == (
        len(tuples_in(space, points)),
        len(tuples_in(space, every)),
    )
    drawn = every if space.pool is not None else space.sample(np.random.default_rng(1), 20_000)
    assert found.regions
    for region in found.regions:
        (rule,) = read_constraints([region.rule], space.variables, "the rule")
        assert not rule.holds(points).any()
        assert region.weight == pytest.approx(rule.holds(drawn).mean(), abs=0.03)
    untried = tuples_in(space, every) - tuples_in(space, points)
    active = [space.active(drawn, column) for column in range(6)]
    cells = [
        ((drawn[:, a] == u) & (drawn[:, b] == v) & active[a] & active[b]).mean() for (a, u), (b, v) in untried
    ]
    assert found.regions[0].weight > max(cells) - 0.03


@pytest.mark.parametrize(
    ("variables", "constraints", "allowed"),
    [
        ({"a": UNIT, "b": UNIT}, ["a + b <= 1"], 15),  # the bins that only touch the line do not count
        ({"a": UNIT, "b": UNIT}, ["a + b <= 1.001"], 19),
        ({"a": UNIT, "b": UNIT}, ["abs(a - b) < 0.01"], 13),
        (dict.fromkeys("abcd", UNIT), ["a < b < c < d"], 6 * 15),
        (dict.fromkeys("abcdef", UNIT), ["a + b + c + d + e + f < 1.61"], 15 * 25),
        ({"a": UNIT, "b": UNIT | {"when": {"a": {"min": 0.59999, "max": 0.60001}}}}, [], 10),
        ({"a": UNIT | {"step": 0.1}, "b": {"min": 1, "max": 3, "integer": True}}, [], 15),
        ({"a": {"min": 1, "max": 6, "integer": True, "log": True}, "b": {"values": [0, 1]}}, [], 8),
        ({"a": UNIT, "b": {"values": [7]}}, [], 5),
        ({"b": {"values": [7]}}, [], 1),
    ],
)
def test_ranges_have_the_pairs_that_geometry_gives_and_cover_tries_them(variables, constraints, allowed):
    space = make_space(variables, constraints=constraints)
    assert coverage_of(space, [space.plainest]).whole.allowed == allowed
    points = cover(space)
    assert space.allows(points).all()
    assert coverage_of(space, points).whole.tried == allowed


def test_regions_are_weighted_by_the_conditions_and_bins_follow_the_logarithm():
    speed = {"min": 0.0, "max": 40.0, "distribution": "normal", "mean": 25.0, "sd": 4.0}
    space = make_space({"speed": speed, "drift": {"min": 1e-6, "max": 0.1, "log": True}})
    drifts = [1e-6, 1e-5, 1e-4, 1e-3, 1e-2]
    points = [[v, d] for v in (8, 16, 24, 40) for d in drifts if not (v == 24 and 1e-5 <= d < 1e-3)]
    found, law = coverage_of(space, points), stats.norm(25, 4)
    assert found.whole.tried == 18
    assert found.regions[0].rule == "24 <= speed < 32 and 1e-05 <= drift < 0.001"
    assert found.regions[0].weight == pytest.approx(0.4 * (law.cdf(32) - law.cdf(24)), abs=0.001)


def test_long_lists_and_wide_spaces_are_counted_without_a_table():
    lists = make_space({name: {"values": [*range(20_000)]} for name in "ab"})
    found = coverage_of(lists, [[n, n] for n in range(100)])
    assert (found.whole.tried, found.whole.allowed) == (100, 20_000**2)
    assert (found.regions[0].weight, found.regions[0].more_values) == (pytest.approx(0.995), 19_888)
    with pytest.raises(InputError, match="the limit"):
        generator_class("cover")(lists, 0)
    wide = make_space({f"x{c}": UNIT for c in range(400)})
    found = coverage_of(wide, wide.sample(np.random.default_rng(0), 30))
    assert not found.is_exact
    assert found.whole.share == pytest.approx(1 - (24 / 25) ** 30, abs=0.01)


def test_a_large_pool_keeps_its_rare_pairs_in_the_store():
    space = make_space({"a": UNIT, "b": UNIT})
    pool = np.r_[np.random.default_rng(0).random((30_000, 2)) * 0.4, [[0.9, 0.9]]]
    digest = np.array(pool_digest(space.with_pool(pool)))
    assert len(digest) < 2100
    assert coverage_of(space.with_pool(digest), pool[:1]).whole.allowed == 5


def test_only_tests_with_a_verdict_count_in_a_session_and_its_report(tmp_path):
    space = """
        [variables]
        side = { values = ["left", "right"] }
        lanes = { values = [1, 2, 3] }
        [requirements]
        clear = { measure = "gap", above = 0.0 }
    """
    body = 'return {"status": "invalid"} if s["lanes"] == 3 and s["side"] == "left" else {"gap": 1.0}'
    ran = cli_json("run", generator="cover", out=tmp_path / "out", **rig(tmp_path, body, space))
    assert (ran["tests"], ran["coverage"], ran["last_new_mode"]) == (6, 5 / 6, None)
    assert ran["untried"] == [{"rule": "side == 'left' and lanes == 3", "weight": pytest.approx(1 / 6)}]
    assert (
        "Coverage: 83% of the allowed pairs of variable bins (5 of 6)."
        in cli("resume", tmp_path / "out").stdout
    )

    # A pool allows only its own pairs, and a table's value outside the space is in no bin.
    rows = pd.DataFrame({"side": ["left", "left", "right"], "lanes": [1, 2, 2], "gap": 1.0, "duration_s": 9})
    table = write(tmp_path / "runs.csv", rows.to_csv(index=False))
    options = {"space": tmp_path / "space.toml", "report": False}
    pooled = harness.run("random", backend=f"recorded:{table}", tests=2, out=tmp_path / "pool", **options)
    assert pooled.to_json()["coverage"] == 2 / 3
    write(table, table.read_text() + "right,9,1.0,9\n")
    assert harness.make_report(table, out=tmp_path / "table", **options).to_json()["coverage"] == 3 / 6


@pytest.mark.parametrize(("seed", "strength"), [(0, 2), (1, 3), (2, 3), (3, 2), (4, 2), (9, 3)])
def test_cover_has_every_allowed_combination_without_the_scenarios_of_its_prior(seed, strength):
    space = tangled_space(seed)
    every = space.enumerate()
    prior = [Outcome(scenario, {"gap": 1.0}) for scenario in space.decode(every[:3])]
    points = cover(space, seed, prior=prior, strength=strength)
    assert {*map(bytes, points)} <= {*map(bytes, every[3:])}
    for size in range(2, strength + 1):
        assert tuples_in(space, points, size) == tuples_in(space, every[3:], size)


@pytest.mark.parametrize(
    ("values", "columns", "strength", "fewest"), [(3, 4, 2, 9), (5, 6, 2, 25), (5, 6, 3, 125), (2, 10, 2, 6)]
)
def test_cover_reaches_the_proven_minimum(values, columns, strength, fewest):
    space = make_space({f"x{c}": {"values": [*range(values)]} for c in range(columns)})
    assert len(cover(space, strength=strength, effort=0.05)) == fewest


def test_cover_makes_up_for_errors_and_gives_up_only_what_never_runs():
    space = make_space({name: {"values": [0, 1, 2]} for name in "abcde"})
    points = cover(space, run=lambda s: "no such road" if s["a"] == 0 and s["b"] == 1 else None)
    assert tuples_in(space, space.enumerate()) - tuples_in(space, points) == {((0, 0), (1, 1))}
