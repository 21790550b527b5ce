import json

import numpy as np
import pytest
from scipy import stats
from support import make_space, write

from hairpin.scenarios import InputError, load_space
from hairpin.scenarios.operating_conditions import OperatingConditions
from hairpin.scenarios.sources.toml import space_from_dict, space_to_dict

DRAWS = 20_000


def drawn(variable):
    space = make_space({"x": variable})
    assert space_from_dict(json.loads(json.dumps(space_to_dict(space))), "stored") == space
    points = OperatingConditions(space).sample(np.random.default_rng(0), DRAWS)
    return np.array([scenario["x"] for scenario in space.decode(points)])


@pytest.mark.parametrize(
    ("keys", "draw"),
    [
        ({"distribution": "normal", "mean": 8, "sd": 3}, lambda r, n: r.normal(8, 3, n)),
        ({"distribution": "Log-Normal", "mean": 1.5, "sd": 0.5}, lambda r, n: r.lognormal(1.5, 0.5, n)),
        ({"distribution": "uniform"}, lambda r, n: r.uniform(1, 10, n)),
        ({}, lambda r, n: r.uniform(1, 10, n)),
        ({"distribution": "exponential", "mean": 0.9}, lambda r, n: r.exponential(0.9, n)),
        ({"distribution": "weibull", "shape": 2, "scale": 5}, lambda r, n: 5 * r.weibull(2, n)),
        ({"distribution": "gamma", "shape": 2, "scale": 3}, lambda r, n: r.gamma(2, 3, n)),
        ({"distribution": "gumbel", "mode": 4, "scale": 2}, lambda r, n: r.gumbel(4, 2, n)),
        ({"distribution": "beta", "alpha": 2, "beta": 5}, lambda r, n: 1 + 9 * r.beta(2, 5, n)),
        ({"distribution": "triangular", "mode": 3}, lambda r, n: r.triangular(1, 3, 10, n)),
        (
            {"distribution": "histogram", "edges": [1, 2, 4, 10], "weights": [3, 0, 1]},
            lambda r, n: np.where(r.random(n) < 0.75, r.uniform(1, 2, n), r.uniform(4, 10, n)),
        ),
    ],
)
def test_a_range_follows_its_distribution_between_its_ends(keys, draw):
    theirs = draw(np.random.default_rng(1), 4 * DRAWS)
    ours = drawn({"min": 1, "max": 10, **keys})
    assert stats.ks_2samp(ours, theirs[(theirs >= 1) & (theirs <= 10)]).pvalue > 0.001


def test_a_range_far_out_in_the_tail_keeps_its_shape():
    ours = drawn({"min": 5.5, "max": 9, "distribution": "normal", "mean": 0, "sd": 1})
    assert stats.kstest(ours, stats.truncnorm(5.5, 9).cdf).pvalue > 0.001


@pytest.mark.parametrize(
    ("variable", "masses"),
    [
        ({"values": ["a", "b", "c", "d"], "weights": [8, 0, 2, 0]}, {"a": 8, "c": 2}),
        ({"min": 2, "max": 4, "integer": True, "weights": [1, 2, 1]}, {2: 1, 3: 2, 4: 1}),
        (
            {"min": 1, "max": 3, "integer": True, "distribution": "poisson", "mean": 3},
            {1: 3, 2: 9 / 2, 3: 27 / 6},
        ),
        (
            {"min": -1, "max": 1, "integer": True, "distribution": "normal", "mean": 0, "sd": 1},
            {-1: 0.2417, 0: 0.3829, 1: 0.2417},
        ),
        (
            {"values": [30, 10, 20], "distribution": "normal", "mean": 30, "sd": 10},
            {30: 0.3829, 20: 0.2417, 10: 0.0606},
        ),
    ],
)
def test_separate_values_get_their_share(variable, masses):
    ours = drawn(variable).tolist()
    assert set(ours) == set(masses)
    for value, mass in masses.items():
        assert ours.count(value) / DRAWS == pytest.approx(mass / sum(masses.values()), abs=0.012)


@pytest.mark.parametrize(
    ("variable", "message"),
    [
        ({"min": 0, "max": 9, "distribution": "normall"}, "Did you mean 'normal'"),
        ({"min": 0, "max": 9, "mean": 3, "sd": 1}, "but no distribution"),
        ({"min": 0, "max": 9, "distribution": "normal", "mean": 3}, "takes 'mean' and 'sd'"),
        ({"min": 0, "max": 9, "distribution": "normal", "mean": 3, "sd": 0}, "above 0"),
        ({"min": 0, "max": 9, "distribution": "normal", "mean": 90, "sd": 2}, "Check its units"),
        ({"min": 1, "max": 200, "distribution": "lognormal", "mean": 30, "sd": 10}, "write mean = 3.4"),
        ({"min": 0, "max": 9, "distribution": "poisson", "mean": 3}, "integer = true"),
        ({"min": 0, "max": 9, "weights": [1, 2]}, "histogram"),
        ({"min": 0, "max": 9, "distribution": "histogram", "edges": [0, 9], "weights": [1, 2]}, "one more"),
        ({"values": ["a", "b"], "weights": [1]}, "2 values but 1 weights"),
        ({"values": ["a", "b"], "weights": [1, -1]}, "negative"),
        ({"values": ["a", "b"], "distribution": "normal", "mean": 0, "sd": 1}, "is for numbers"),
    ],
)
def test_a_wrong_distribution_is_named(variable, message):
    with pytest.raises(InputError, match=message):
        make_space({"x": variable})


SAMPLED = """
sample = "drives.csv"
[variables]
speed = { min = 0, max = 40 }
side = { values = ["left", "right"] }
rain = { values = [0, 1], weights = [3, 1] }
depth = { min = 1, max = 2, when = { rain = [1] } }
[requirements]
clear = { measure = "gap", above = 0 }
"""


def test_a_sample_keeps_its_rows_whole_and_outlasts_its_file(tmp_path, caplog):
    rows = "Speed;driver;side;status\n10,5;a;left;error\n30;b;right;ok\n30;c;right;ok\n55;d;left;ok\n"
    table = write(tmp_path / "drives.csv", rows)
    stored = json.dumps(space_to_dict(load_space(write(tmp_path / "space.toml", SAMPLED))))
    assert "1 of 4 rows lie outside" in caplog.text
    table.unlink()
    conditions = OperatingConditions(space_from_dict(json.loads(stored), "stored"))
    speed, side, rain, depth = conditions.sample(np.random.default_rng(0), DRAWS).T
    assert set(zip(speed, side, strict=True)) == {(10.5, 0), (30, 1)}
    assert (side.mean(), rain.mean()) == pytest.approx((2 / 3, 1 / 4), abs=0.012)
    assert ((depth > 1) == (rain == 1)).all()
    assert conditions.describe() == [
        "speed, side: as in the 3 rows of drives.csv, without 1 more that lie outside the space.",
        "rain: 0 75%, 1 25%.",
        "depth: drawn evenly.",
    ]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,b\n1,2\n", "no column named after a variable"),
        ("speed,rain\n1,0\n", "rain has a distribution, and also a column"),
        ("speed,side\n90,left\n", "no row lies in the space"),
        ("speeed,side\n9,left\n", "nearly the variable 'speed'"),
    ],
)
def test_a_wrong_sample_is_named(tmp_path, rows, message):
    write(tmp_path / "drives.csv", rows)
    with pytest.raises(InputError, match=message):
        load_space(write(tmp_path / "space.toml", SAMPLED))


def test_constraints_leave_the_rest_in_proportion():
    normal = {"min": -9, "max": 9, "distribution": "normal", "mean": 0, "sd": 1}
    space = make_space({"a": normal, "b": normal}, constraints=["a > b"])
    a, b = OperatingConditions(space).sample(np.random.default_rng(0), DRAWS).T
    assert stats.kstest(a - b, stats.halfnorm(scale=2**0.5).cdf).pvalue > 0.001
