import itertools
import math
import tomllib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support import CUT_IN, make_space, write

from hairpin.scenarios import InputError, Outcome, load_space
from hairpin.scenarios.geometry import distances
from hairpin.scenarios.requirements import closeness
from hairpin.scenarios.sources.toml import built_in_spaces, space_from_dict, space_to_dict
from hairpin.scenarios.untried import Untried

SPACE = space_from_dict(tomllib.loads(CUT_IN), "cut-in")


@st.composite
def finite_spaces(draw):
    variables = {}
    for index in range(draw(st.integers(1, 5))):
        size = draw(st.integers(1, 4))
        kind = (
            {"values": list(range(size))}
            if draw(st.booleans())
            else {"min": 0, "max": size - 1, "integer": True}
        )
        if variables and draw(st.booleans()):
            parent = draw(st.sampled_from(sorted(variables)))
            kind["when"] = {parent: [draw(st.integers(0, variables[parent][1] - 1))]}
        variables[f"v{index}"] = kind, size
    return dict(draw(st.permutations(list(variables.items()))))


@given(finite_spaces())
def test_size_and_listing_agree_with_brute_force(variables):
    space = make_space({name: kind for name, (kind, _) in variables.items()})
    expected = set()
    for values in itertools.product(*(range(size) for _, size in variables.values())):
        scenario = dict(zip(variables, values, strict=True))
        if all(
            scenario[name] == 0
            or all(scenario[parent] in allowed for parent, allowed in kind.get("when", {}).items())
            for name, (kind, _) in variables.items()
        ):
            expected.add(values)
    assert space.size == len(space.enumerate()) == len(expected)
    assert {tuple(scenario.values()) for scenario in space.decode(space.enumerate())} == expected
    assert space_from_dict(space_to_dict(space), "again") == space

    untried, rng, drawn = Untried(space), np.random.default_rng(0), []
    while not untried.exhausted:
        drawn.append(untried.sample(rng, 1)[0])
        untried.remove(drawn[-1])
    assert sorted(tuple(scenario.values()) for scenario in space.decode(np.array(drawn))) == sorted(expected)


def test_driving_space_has_the_published_shape():
    space = load_space("driving")
    assert (space.size, len(space.variables), len(space.requirements)) == (774_144, 16, 6)
    assert space.target == ("no_collision",)


@pytest.mark.parametrize("name", built_in_spaces())
def test_built_in_spaces_survive_the_store(name):
    assert space_from_dict(space_to_dict(load_space(name)), "stored") == load_space(name)


def test_sampling_is_even_and_obeys_conditions():
    points = SPACE.sample(np.random.default_rng(0), 7000)
    assert stats.kstest(points[:, 1], "uniform", (5, 55)).pvalue > 0.01
    assert stats.chisquare(np.bincount(points[:, 2].astype(int), minlength=7)).pvalue > 0.01
    assert set(points[points[:, 3] == 0, 4]) == {0}
    assert set(points[points[:, 3] == 1, 4]) == {0, 1, 2}
    assert np.array_equal(SPACE.encode(SPACE.decode(points[:200])), points[:200])


def test_a_range_counts_in_five_equal_bins():
    gaps = [5, 15.99, 16, 27, 48.99, 49, 60]
    points = SPACE.encode({"side": "left", "gap_m": gap, "cars": 0, "road": 0, "exit": 0} for gap in gaps)
    assert SPACE.cells(points)[:, 1].tolist() == [0, 0, 1, 2, 3, 4, 4]


def test_requirements_are_strict():
    space = make_space(
        {"x": {"values": [0]}}, {"a": {"measure": "m", "above": 1}, "b": {"measure": "m", "below": 3}}
    )
    assert [space.broken({"m": m}) for m in (1, 1.001, 2.999, 3)] == [["a"], [], [], ["b"]]
    assert space.status(Outcome({"x": 0}, {"m": 2}, error="crashed")) == "error"
    assert space.status(Outcome({"x": 0}, {"m": 0}, error="crashed")) == "violation"
    assert space.targeting(["b"]).status(Outcome({"x": 0}, {"m": 0})) == "pass"


def test_distance_suits_each_kind_of_variable():
    space = make_space(
        {
            "name": {"values": [0, 1, 9]},
            "level": {"values": [1, 2, 3], "ordered": True},
            "x": {"min": 0, "max": 10},
        }
    )
    origin = space.encode([{"name": 0, "level": 1, "x": 0}])
    others = space.encode(
        {"name": n, "level": level, "x": x} for n, level, x in [(1, 1, 0), (9, 1, 0), (0, 2, 0), (9, 3, 5)]
    )
    assert distances(space, origin, others)[0] == pytest.approx([1, 1, 0.5, 1.5])


def test_closeness_ignores_units_and_how_far_nothing_is():
    margins = np.array([-1, 0, 1, 2, 3, 4, 5, 6, *[1000.0] * 50])
    near = closeness(margins)
    assert near[:2].tolist() == [1, 1]
    assert np.all(np.diff(near[1:9]) < 0)
    assert closeness(margins * 3.28) == pytest.approx(near)
    assert closeness(np.where(margins == 1000, math.inf, margins)) == pytest.approx(near, abs=0.05)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("min = 5.0", "min = 70.0", "variable 'gap_m': min 70 is above max 60"),
        ("min = 5.0", "minn = 5.0", "Did you mean 'min'"),
        ("min = 5.0", 'min = "five"', "should be a valid number"),
        ("min = 5.0", "min = nan", "finite"),
        ("min = 5.0, ", "", "both 'min' and 'max'"),
        ("max = 6,", "max = 6.5,", "whole numbers"),
        ('["left", "right"]', "[]", "'values' is empty"),
        ('["left", "right"]', '["left", "left"]', "twice"),
        ('["left", "right"]', "[[1], [2]]", "not a finite number"),
        ('"straight", ', "", "2 values but 1 labels"),
        ("road = [1]", "raod = [1]", "Did you mean 'road'"),
        ("road = [1]", "road = [5]", "one of 0 \\(straight\\)"),
        ("road = [1]", "exit = [1]", "circle"),
        ("road = [1]", "gap_m = [7.0]", "is continuous"),
        ("above = 0.0", "above = 0.0, below = 9", "either 'above' or 'below'"),
        ('measure = "min_distance_m", ', "", "'measure' is missing"),
        ('"side", "gap_m"', '"side", "gap"', "Did you mean 'gap_m'"),
        ('name = "cut-in"', 'target = ["no_colision"]', "Did you mean 'no_collision'"),
        ("[requirements]", "[requirement]", "Did you mean 'requirements'"),
        ("cars =", "status =", "clash"),
        ("cars =", "Side =", "clash"),
        ("cars =", "cars", "line 8"),
    ],
)
def test_a_wrong_space_file_names_file_and_cause(tmp_path, old, new, expected):
    path = write(tmp_path / "wrong.toml", CUT_IN.replace(old, new))
    with pytest.raises(InputError, match=rf"wrong\.toml.*{expected}"):
        load_space(path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_space_file_saved_on_windows(tmp_path, encoding):
    path = tmp_path / "space.toml"
    path.write_bytes(
        f"# Müller\n{CUT_IN}".replace("\n", "\r\n")
        .replace("road = [1]", 'road = "junction"')
        .encode(encoding)
    )
    assert load_space(path) == SPACE
