"""Further runs, on systems whose effects are known by brute force."""

import numpy as np
import pytest
from support import make_space

from hairpin.causal.effects.causes import Cause
from hairpin.causal.effects.dataset import gather
from hairpin.causal.effects.experiment import RunsSpentError
from hairpin.causal.effects.settling import Settling
from hairpin.causal.explanation import explain_runs

DIAL, SWITCH = {"min": 0.0, "max": 1.0}, {"values": [0, 1]}
VARIABLES = {"x": DIAL, "on": SWITCH, "kind": {"values": ["a", "b", "c"]}, "y": DIAL, "z": DIAL}
SPACE = make_space(VARIABLES)
X, ON, KIND, Y, Z = range(5)


class Bench:
    """`margins` takes points, and standard normal noise that only a seeded bench ties to the seed."""

    frozen = ()

    def __init__(self, margins, most=500, seeded=True):
        self.margins, self.most, self.seeded = margins, most, seeded
        self.made, self.rng = {}, np.random.default_rng(0)

    def __len__(self):
        return len(self.made)

    def run(self, points, seed):
        for point in points:
            if (point.tobytes(), seed) not in self.made:
                if len(self) == self.most:
                    raise RunsSpentError
                noise = (np.random.default_rng(seed) if self.seeded else self.rng).standard_normal(1)
                self.made[point.tobytes(), seed] = np.ravel(self.margins(point[np.newaxis], noise))
        return np.array([self.made[point.tobytes(), seed] for point in points])

    def even_sample(self):
        return np.empty((0, len(SPACE.names))), np.empty((0, 1))


def measured(bench, points, space=SPACE, seed=0, targets=(0,)):
    """By the experiment alone."""
    noise = np.random.default_rng(seed).standard_normal(len(points))
    data = gather(points, bench.margins(points, noise).reshape(len(points), -1), seed)
    return {cause.variable: cause for cause in Settling(space, data, [], bench, seed).causes([], targets)}


def true_effect(margins, points, column):
    variable, rows = SPACE.variables[column], np.repeat(points, 200, axis=0)
    noise, chances = np.random.default_rng(0).standard_normal(len(rows)), []
    for rows[:, column] in np.linspace(variable.low, variable.high, int(min(variable.size, 21))):
        chances.append((margins(rows, noise) <= 0).reshape(len(points), -1).mean(axis=1))
    return np.ptp(chances, axis=0).mean()


def cornered(seed, count=60):
    """As a search leaves them: most tests at one corner, and one variable never varied."""
    points = SPACE.sample(np.random.default_rng(seed), count)
    points[10:, X], points[:, ON] = 1.0, 1
    return points


def slanted(points, noise):
    return 1.7 - points[:, X] - points[:, Y] - 0.4 * points[:, ON] + 0.1 * noise


@pytest.mark.parametrize("seeded", [True, False])
def test_true_causes_are_named_with_intervals_that_hold_their_effects(seeded):
    held, widths = [], []
    for seed in range(5):
        causes = measured(Bench(slanted, seeded=seeded), points := cornered(seed), seed=seed)
        assert {name for name, cause in causes.items() if cause.finding == "cause"} == {"x", "y", "on"}
        assert (causes["x"].worst, causes["x"].safest, causes["on"].worst) == ("about 1", "about 0", "1")
        assert all(causes[name].effect == 0 and not causes[name].has_direction for name in ("kind", "z"))
        for column in (X, ON, Y):
            cause = causes[SPACE.names[column]]
            held.append(cause.low <= true_effect(slanted, points, column) <= cause.high)
            widths.append(cause.high - cause.low)
    assert np.mean(held) >= 0.9
    assert np.mean(widths) < (0.35 if seeded else 0.5)


def test_a_rig_that_fails_at_random_has_no_cause():
    found = [
        cause
        for seed in range(10)
        for cause in measured(Bench(lambda _, noise: noise, 300, False), cornered(seed), seed=seed).values()
    ]
    assert sum(cause.finding == "cause" for cause in found) <= 1


def test_a_cause_that_the_tests_named_by_chance_is_withdrawn():
    points, bench = cornered(0), Bench(slanted)
    named = [Cause("z", 0.2, 0.1, 0.3, "cause", worst="about 1", safest="about 0")]
    data = gather(points, slanted(points, 0)[:, np.newaxis], 0)
    (z,) = (c for c in Settling(SPACE, data, named, bench, 0).causes(named, (0,)) if c.variable == "z")
    assert (z.finding, z.effect, z.has_direction) == ("none", 0, False)


def test_the_cause_of_one_rare_failure_is_found_beside_a_common_one():
    def two_bugs(points, _):
        rare = np.maximum(np.abs(points[:, Z] - 0.5) - 0.002, 0.5 - (points[:, KIND] == 2))
        return np.minimum(0.7 - points[:, X], rare)

    points = SPACE.sample(np.random.default_rng(0), 300)
    points[0] = 0.1, 0, 2, 0.5, 0.5
    causes = measured(Bench(two_bugs), points)
    assert {name for name, cause in causes.items() if cause.matters} == {"x", "z", "kind"}
    assert 0 < causes["kind"].low < true_effect(two_bugs, points, KIND) < causes["kind"].high


def test_no_value_is_called_the_worst_where_that_depends_on_another_variable():
    points = SPACE.sample(np.random.default_rng(0), 60)
    causes = measured(Bench(lambda p, _: 1.0 - ((p[:, X] > 0.5) ^ (p[:, ON] == 1))), points)
    for name in ("x", "on"):
        assert (causes[name].finding, causes[name].high, causes[name].has_direction) == ("cause", 1, False)


def test_the_worst_value_may_lie_inside_the_range():
    points = SPACE.sample(np.random.default_rng(0), 60)
    cause = measured(Bench(lambda p, _: np.abs(p[:, X] - 0.5) - 0.1), points)["x"]
    assert 0.4 <= float(cause.worst.split()[1]) <= 0.6
    assert cause.low > 0.7


def test_each_requirement_gets_its_own_causes_with_conditions_and_errors():
    space = make_space(
        VARIABLES | {"speed": DIAL | {"when": {"on": [1]}}},
        {"clear": {"measure": "gap", "above": 0.0}, "smooth": {"measure": "jerk", "above": 0.0}},
    )

    def margins(points, _):
        assert (space.repair(points) == points).all()
        both = np.column_stack([0.6 - points[:, X], 0.5 - points[:, 5]])
        return np.where(points[:, [Z]] == 1, np.nan, both)

    points = space.sample(np.random.default_rng(0), 40)
    for target, expected in enumerate([{"x"}, {"on", "speed"}]):
        causes = measured(Bench(margins), points, space, targets=(target,))
        assert {name for name, cause in causes.items() if cause.matters} == expected


def test_a_longer_experiment_begins_with_a_shorter_one_and_leaves_frozen_variables_alone():
    short, long = Bench(slanted, 70), Bench(slanted, 200)
    for bench in (short, long):
        bench.frozen = ["on"]
        assert "on" not in measured(bench, cornered(0))
    assert list(short.made) == list(long.made)[:70]
    assert {np.frombuffer(point)[ON] for point, _ in long.made} == {1}


def test_further_runs_tell_a_cause_from_its_copy_and_are_in_no_count():
    points, bench = SPACE.sample(np.random.default_rng(0), 80), Bench(lambda p, _: 0.6 - p[:, X])
    points[:, Y] = points[:, X]
    margins = bench.margins(points, None)[:, np.newaxis]
    assert explain_runs(SPACE, points, margins).headline().endswith("The cause is x or y.")
    found = explain_runs(SPACE, points, margins, further=bench)
    assert found.headline() == f"{(margins <= 0).sum()} of 80 tests violate. The cause is x."
    assert 0 < found.further_runs == len(bench) < bench.most


def test_a_single_failure_is_enough_to_start_from_and_none_is_no_reason_to_run():
    for x, expected in ((0.9, "The cause is x."), (0.1, "The one test passes.")):
        bench = Bench(lambda p, _: 0.6 - p[:, X])
        found = explain_runs(SPACE, np.array([[x, 0, 0, 0.5, 0.5]]), np.array([[0.6 - x]]), further=bench)
        assert found.headline().endswith(expected)
        assert bool(len(bench)) == (x > 0.6)
