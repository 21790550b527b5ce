"""The finder against planted truths."""

import subprocess
import sys

import numpy as np
import pytest
from modes_planted import scores, session
from subjects.planted_bugs import PlantedSystem
from support import make_space

from hairpin.causal.modes import failure_modes, split_into_modes

DIAL = {"min": 0.0, "max": 1.0}
SPACE = make_space({f"x{i}": DIAL for i in range(6)} | {"kind": {"values": list("abcd")}})


def sample(count, seed=0, space=SPACE):
    return space.sample(np.random.default_rng(seed), count)


def modes_of(points, margins, space=SPACE):
    """The modes, which must share out the failures between them."""
    modes = split_into_modes(space, points, margins <= 0, margins)
    assert sorted(row for mode in modes for row in mode.members) == np.flatnonzero(margins <= 0).tolist()
    return modes


def columns(mode):
    return {clause.column for clause in mode.clauses}


def box(points, centre, reach):
    return np.abs(points[:, list(centre)] - list(centre.values())).max(axis=1) - reach


@pytest.mark.parametrize(
    ("margin", "variables"),
    [
        pytest.param(lambda x: np.abs(x[0] - x[1]) - 0.05, {0, 1}, id="band"),
        pytest.param(lambda x: np.abs(np.hypot(x[2] - 0.5, x[3] - 0.5) - 0.33) - 0.06, {2, 3}, id="ring"),
        pytest.param(lambda x: 2.2 - x[0] - x[2] - x[4], {0, 2, 4}, id="plane"),
        pytest.param(lambda x: 0.8 + 0.03 * x[6] - x[1], {1}, id="threshold by kind"),
    ],
)
def test_a_curved_or_slanted_region_is_one_mode(margin, variables):
    points = sample(700)
    (mode,) = modes_of(points, margin(points.T))
    assert columns(mode) == variables


def test_two_islands_in_the_same_variables_are_two_modes():
    points = sample(300)
    margins = np.minimum(box(points, {0: 0.2, 1: 0.2}, 0.12), box(points, {0: 0.8, 1: 0.6}, 0.12))
    assert [(columns(mode), mode.hits == mode.tests) for mode in modes_of(points, margins)] == [
        ({0, 1}, True)
    ] * 2


def test_overlapping_regions_in_other_variables_stay_apart():
    points = sample(500)
    first, second = box(points, {0: 0.8, 1: 0.2}, 0.2), box(points, {2: 0.5}, 0.15) + (points[:, 6] != 1)
    assert ((first <= 0) & (second <= 0)).any()
    modes = modes_of(points, np.minimum(first, second))
    assert [columns(mode) for mode in modes] == [{0, 1}, {2, 6}]
    assert [mode.hits for mode in modes] == pytest.approx([(first <= 0).sum(), (second <= 0).sum()], abs=1)


def test_a_lone_failure_beside_a_pile_is_a_mode_and_its_rule_a_guess():
    points = sample(200)
    points[60:, :2] = 0.9 + points[60:, :2] / 10
    points[7, :4] = 0.1, 0.2, 0.5, 0.5
    pile, lone = modes_of(
        points, np.minimum(box(points, {0: 1, 1: 1}, 0.15), box(points, {2: 0.5, 3: 0.5}, 0.02))
    )
    assert (columns(pile), pile.is_firm) == ({0, 1}, True)
    assert (lone.members.tolist(), lone.is_firm, lone.is_scattered) == ([7], False, False)


def test_probes_around_each_failure_give_each_bug_with_its_variables():
    bugs = [{0: 0.2, 1: 0.7}, {1: 0.3, 4: 0.8}, {2: 0.9, 3: 0.1}, {0: 0.6, 5: 0.4}]
    points = sample(120)
    for start, bug in zip(points[:4].copy(), bugs, strict=True):
        start[list(bug)] = list(bug.values())
        probes = np.tile(start, (7, 1))
        probes[range(6), range(6)] = (start[:6] + 0.5) % 1
        points = np.vstack([points, probes])
    modes = modes_of(points, np.min([box(points, bug, 0.02) for bug in bugs], axis=0))
    assert sorted(map(sorted, map(columns, modes))) == sorted(map(sorted, bugs))


def test_a_searchs_small_groups_are_not_taken_for_flukes():
    system = PlantedSystem("categories", 502)
    found = scores(system, session(system, "scout", 2))
    assert found["Bugs hit"] >= 5
    assert found["Within 1: modes"]


def test_margins_name_the_variables_of_a_lone_failure_where_verdicts_cannot():
    named = []
    for seed in range(10):
        points = sample(150, seed)
        margins = box(points, {1: points[0, 1], 4: points[0, 4]}, 0.001)
        named.append([columns(modes_of(points, own)[0]) == {1, 4} for own in (margins, np.sign(margins))])
    with_margins, without = np.sum(named, axis=0)
    assert with_margins >= 8 > 4 >= without


@pytest.mark.parametrize("seed", range(3))
def test_flukes_are_one_scattered_mode_beside_the_region(seed):
    points = sample(800, seed)
    region = box(points, {0: 0.85, 1: 0.85}, 0.15)
    modes = modes_of(points, np.where(np.random.default_rng(seed + 9).random(800) < 0.04, -0.1, region))
    assert columns(modes[0]) == {0, 1}
    assert len(modes) <= 3
    assert modes[-1].is_scattered


def test_among_thousands_of_tests_flukes_neither_make_a_region_nor_hide_a_rare_one():
    points, rng = sample(5000), np.random.default_rng(1)
    margins = np.minimum(box(points, {0: 0.5, 1: 0.5}, 0.12), box(points, {2: 0.1, 3: 0.9}, 0.04))
    margins = np.where(
        rng.random(5000) < 0.02, -0.01, np.where(rng.random(5000) < 0.4, abs(margins), margins)
    )
    modes = modes_of(points, margins)
    assert [columns(mode) for mode in modes] == [{0, 1}, {2, 3}, set()]
    assert modes[-1].is_scattered


def test_rare_regions_among_many_tests_are_all_found():
    points = sample(30_000)
    bugs = [({0: 0.5, 1: 0.5}, 0.12), ({2: 0.1, 3: 0.9}, 0.025), ({1: 0.9, 4: 0.3, 5: 0.6}, 0.06)]
    modes = modes_of(points, np.min([box(points, *bug) for bug in bugs], axis=0))
    assert [columns(mode) for mode in modes] == [set(centre) for centre, _ in bugs]
    assert all(mode.hits > 0.95 * mode.tests for mode in modes)


def test_the_same_tests_give_the_same_modes():
    points = sample(1500)
    margins = box(points, {0: 0.5, 1: 0.5}, 0.2)
    assert modes_of(points, margins) == modes_of(points, margins)


@pytest.mark.parametrize("margins", [[-1], [-1, -1, -1], [-1, 1], [1, 1], []])
@pytest.mark.parametrize("alike", [False, True])
def test_the_fewest_tests(margins, alike):
    points = sample(len(margins))
    modes = modes_of(np.zeros_like(points) if alike else points, np.array(margins, float))
    assert len(modes) == (-1 in margins)


def test_a_violation_goes_to_its_rarest_requirement_and_signatures_keep_modes_apart():
    requirements = {"margin": {"measure": "ttc", "above": 0.0}, "clear": {"measure": "gap", "above": 0.0}}
    space = make_space({"x": DIAL, "y": DIAL, "z": DIAL}, requirements)
    points = sample(300, space=space)
    x, y, _ = points.T
    signatures = np.where(x >= 0.8, np.where(y > 0.5, "van", "bike"), "")
    modes = failure_modes(space, points, np.column_stack([0.6 - x, 0.8 - x]), np.ones(300, bool), signatures)
    assert {(mode.requirement, mode.signature): set(mode.members) for mode in modes} == {
        ("margin", None): set(np.flatnonzero((x >= 0.6) & (x < 0.8))),
        ("clear", "van"): set(np.flatnonzero(signatures == "van")),
        ("clear", "bike"): set(np.flatnonzero(signatures == "bike")),
    }
    assert all(mode.hits == mode.tests for mode in modes if mode.signature)


def test_the_finder_imports_nothing_slow():
    code = "import sys, hairpin.causal.modes; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"scipy", "sklearn", "networkx", "numba", "pandas"} & set(loaded)
