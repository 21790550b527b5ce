import json

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel
from support import make_space

from hairpin.causal.effects.dataset import MARGIN, gather
from hairpin.causal.effects.relevance import Relevance
from hairpin.causal.explanation import explain_runs
from hairpin.harness.output.explanation_figures import draw_effects, draw_graph
from hairpin.harness.output.figures import save_figure
from hairpin.harness.output.writing import json_text

DIAL, SWITCH = {"min": 0.0, "max": 1.0}, {"values": [0, 1]}
VARIABLES = {"x": DIAL, "on": SWITCH, "kind": {"values": ["a", "b", "c"]}, "y": DIAL, "flag": SWITCH}
SPACE = make_space(VARIABLES)
X, ON, KIND, Y, FLAG = range(5)


def sample(count, seed=0, space=SPACE):
    return space.sample(np.random.default_rng(seed), count)


def explained(points, failing, space=SPACE):
    return explain_runs(space, points, 1.0 - np.reshape(failing, (len(points), -1)))


def by_name(found):
    return {cause.variable: cause for cause in found.causes}


def climbed(seed, tests=160):
    """A search that keeps most of its first failure, and so ties idle values to failing."""
    rng, points = np.random.default_rng(seed), sample(tests, seed)
    points[0] = 0.9, 1, 0, 0.9, 1
    kept = rng.random(points.shape) < 0.85
    points[70:] = np.where(kept, points[0], points)[70:]
    points[70:, [X, Y]] = np.clip(points[70:, [X, Y]] + rng.normal(0, 0.03, (tests - 70, 2)), 0, 1)
    return points, (points[:, X] > 0.6) & (points[:, ON] == 1)


@pytest.fixture(scope="module")
def searches():
    return [(points, failing, explained(points, failing)) for points, failing in map(climbed, range(6))]


def test_true_causes_come_first_and_idle_intervals_hold_zero_after_a_search(searches):
    holds_zero = []
    for points, failing, found in searches:
        assert min(np.corrcoef(points[:, column], failing)[0, 1] for column in (Y, FLAG)) > 0.1
        assert {cause.variable for cause in found.causes[:2]} == {"x", "on"}
        assert [cause.finding for cause in found.causes[:2]] == ["cause", "cause"]
        assert all(cause.low <= cause.effect <= cause.high for cause in found.causes)
        assert [c.effect for c in found.causes] == sorted((c.effect for c in found.causes), reverse=True)
        assert all((c.effect, c.to_json()["worst"]) == (c.low, None) for c in found.causes[2:])
        x, on = (by_name(found)[name] for name in ("x", "on"))
        assert x.low <= np.mean(points[:, ON] == 1) <= x.high
        assert on.low <= np.mean(points[:, X] > 0.6) <= on.high
        assert float(x.safest.split()[1]) <= 0.6 <= float(x.worst.split()[1])
        assert all(set(mode.variables) == {"x", "on"} for mode in found.modes)
        holds_zero += [cause.low <= 0 <= cause.high for cause in found.causes[2:]]
    assert np.mean(holds_zero) >= 0.9


def test_a_bystander_is_named_as_one_and_has_no_arrow_to_the_requirement(searches):
    found = searches[0][2]
    bystanders = [cause for cause in found.causes if cause.finding == "bystander"]
    assert bystanders
    assert set(found.graph.predecessors(("requirement", "clear"))) == {("variable", "x"), ("variable", "on")}
    assert all(found.graph.out_degree(("variable", cause.variable)) == 1 for cause in bystanders)


def test_an_effect_is_the_difference_in_the_chance_of_a_violation():
    points = sample(1200)
    chance = 0.1 + 0.5 * points[:, ON] + 0.3 * (points[:, KIND] == 1)
    causes = by_name(explained(points, np.random.default_rng(1).random(1200) < chance))
    for name, truth, worst in (("on", 0.5, "1"), ("kind", 0.3, "b")):
        assert causes[name].low < truth < causes[name].high < causes[name].low + 0.25
        assert causes[name].worst == worst


def test_causes_that_act_only_together_are_found_with_their_modes():
    points = sample(200)
    failing = (points[:, X] > 0.5) ^ (points[:, ON] == 1)
    found = explained(points, failing)
    assert {cause.variable for cause in found.causes if cause.matters} == {"x", "on"}
    assert not any(cause.has_direction for cause in found.causes)  # either value is as often the worse
    assert [mode.hits == mode.tests for mode in found.modes] == [True, True]
    assert sum(mode.hits for mode in found.modes) == failing.sum()


def test_a_copy_of_a_cause_is_not_told_from_it():
    points = sample(150)
    points[:, FLAG] = points[:, ON]
    causes = by_name(explained(points, (points[:, ON] == 1) & (points[:, X] > 0.3)))
    for name, twin in (("on", "flag"), ("flag", "on")):
        assert (causes[name].finding, causes[name].goes_with) == ("entangled", (twin,))
        assert causes[name].low <= 0 < 0.4 < causes[name].effect


@pytest.mark.parametrize(
    "logged",
    [
        {"speed_mps": lambda speed: speed / 3.6},
        {"energy": lambda speed: speed**2},
        {"knots": lambda speed: speed / 1.852, "mph": lambda speed: speed / 1.609, "pace": np.negative},
    ],
)
def test_the_headline_names_a_cause_that_is_logged_in_several_ways(logged):
    rng = np.random.default_rng(0)
    speed, gap = rng.uniform(30, 110, 200), rng.uniform(10, 60, 200)
    columns = {"speed_kmh": speed, "fog": rng.random(200), "gap_m": gap}
    columns |= {name: convert(speed) for name, convert in logged.items()}
    space = make_space({name: {"min": min(own), "max": max(own)} for name, own in columns.items()})
    found = explain_runs(space, np.column_stack([*columns.values()]), (gap - speed**2 / 200)[:, np.newaxis])
    twins = " or ".join(sorted(["speed_kmh", *logged]))
    assert found.headline().endswith(f"The causes are gap_m, and {twins}.")
    assert "Too few data" not in " ".join(found.notes)


def test_copies_of_a_run_are_no_more_evidence():
    points, failing = sample(30), np.random.default_rng(0).random(30) < 0.5
    many = explained(np.tile(points, (40, 1)), np.tile(failing, 40))
    assert many.causes == explained(points, failing).causes
    assert many.tests == 1200
    assert not any(cause.finding == "cause" for cause in many.causes)


def test_each_requirement_has_its_own_causes_with_conditions_and_sentinels():
    space = make_space(
        VARIABLES | {"exit": {"values": [0, 1, 2], "when": {"kind": ["c"]}}},
        {"clear": {"measure": "gap", "above": 0.0}, "smooth": {"measure": "jerk", "above": 0.0}},
    )
    points = sample(240, space=space)
    gap = np.where(points[:, ON] == 1, np.maximum(0.6 - points[:, X], 0), 1000.0)
    found = explain_runs(space, points, np.column_stack([gap, 1.0 - (points[:, 5] == 2)]))
    assert {cause.variable for cause in found.by_requirement["clear"]} == {"x", "on"}
    assert {cause.variable for cause in found.by_requirement["smooth"]} == {"exit", "kind"}
    assert [mode.rule for mode in found.modes if mode.requirement == "smooth"] == [
        "kind == 'c' and exit == 2"
    ]


def test_a_variable_that_wakes_a_cause_is_a_cause():
    space = make_space(VARIABLES | {"speed": DIAL | {"when": {"on": [1]}}})
    points = sample(150, space=space)
    causes = by_name(explained(points, points[:, 5] > 0.4, space))
    assert {name for name, cause in causes.items() if cause.matters} == {"on", "speed"}
    assert causes["on"].low < 0.6 < causes["on"].high


def test_a_cause_that_the_search_left_after_five_tests_is_found_by_its_margins():
    points = sample(120)
    points[:5, ON], points[5:, ON] = 0, 1
    margins = 1.2 - points[:, X] - 0.6 * points[:, ON] + np.random.default_rng(0).normal(0, 0.03, 120)
    first, second = explain_runs(SPACE, points, margins[:, np.newaxis]).causes[:2]
    assert (first.variable, second.variable, second.worst) == ("x", "on", "1")
    assert 0 < second.low < np.mean(points[:, X] > 0.6) < second.high < 0.8


def test_a_few_flukes_have_no_cause():
    for seed in range(3):
        flukes = np.random.default_rng(seed + 10).random(120) < 0.07
        assert not any(cause.is_shown for cause in explained(sample(120, seed), flukes).causes)


def test_a_few_violations_rule_out_no_large_effect():
    points = sample(60)
    failing = points[:, X] == points[:, X].max()
    assert all(cause.undecided for cause in explained(points, failing).causes if cause.variable in "xy")


def test_the_likelihoods_gradient_equals_its_finite_differences():
    points = sample(30)
    model = Relevance(SPACE, gather(points, points[:, [X]] - 0.5, 0), range(5))
    logs = np.linspace(-2, 0, 6)
    numeric = approx_fprime(logs, lambda logs: model._loss_and_gradient(logs, range(5))[0])
    assert model._loss_and_gradient(logs, range(5))[1] == pytest.approx(numeric, abs=1e-4)
    assert list(model.strengths) == [X]


def test_the_likelihood_is_scikit_learns_at_its_best_scale():
    points, relevance, noise = sample(30), np.array([2.0, 0.5]), 0.05
    data = gather(points, np.sin(5 * points[:, [X]]) + points[:, [Y]], 0)
    kernel = Matern(relevance**-0.5, "fixed", nu=2.5) + ConstantKernel(1.0, "fixed")
    kernel = ConstantKernel() * (kernel + WhiteKernel(noise + 1e-4, "fixed"))
    reference = GaussianProcessRegressor(kernel, normalize_y=True)
    reference.fit(data.points[:, [X, Y]], data.outcomes[:, MARGIN])
    loss, _ = Relevance(SPACE, data, [X, Y])._loss_and_gradient(np.log([*relevance, noise]), [X, Y])
    assert -loss - 15 * np.log(2 * np.pi * np.e) == pytest.approx(reference.log_marginal_likelihood_value_)


def test_among_hundreds_of_variables_a_shortlist_is_judged_on_other_runs():
    space = make_space({f"v{number}": SWITCH for number in range(300)})
    points = sample(600, space=space)
    found = explained(points, (points[:, 77] == 1) & (points[:, 250] == 0), space)
    assert {cause.variable for cause in found.causes[:2]} == {"v77", "v250"}
    assert np.mean([cause.low <= 0 for cause in found.causes[2:]]) >= 0.9
    assert "the 30 likeliest" in " ".join(found.notes)


def test_rare_failures_among_many_tests_survive_the_sampling():
    points = sample(60_000)
    failing = (points[:, X] > 0.99) & (points[:, ON] == 1)
    found = explained(points, failing)
    assert {cause.variable for cause in found.causes[:2]} == {"x", "on"}
    assert by_name(found)["on"].high < 0.05
    assert found.modes[0].hits == failing.sum()
    assert any("sample" in note for note in found.notes)


@pytest.mark.parametrize(
    ("count", "margin", "says"),
    [
        (0, lambda x: x, "Too few data"),
        (8, lambda x: x - 0.5, "Too few data"),
        (30, lambda x: x - np.sort(x)[2], "Too few data"),
        (30, lambda x: x * 0 + 1, "no violation"),
        (30, lambda x: x * 0, "passing"),
        (30, lambda x: x * np.nan, "no verdict"),
        (30, lambda x: np.where(x > 0.1, np.inf, -np.inf), "Too few data"),
    ],
)
def test_thin_data_are_called_so(count, margin, says):
    points = sample(count)
    found = explain_runs(SPACE, points, margin(points[:, [X]].ravel())[:, np.newaxis])
    assert not found.enough_data
    assert says in " ".join(found.notes)
    assert not any(cause.finding == "cause" for cause in found.causes)
    assert all(cause["low"] <= cause["high"] for cause in json.loads(json_text(found.to_json()))["causes"])


def test_names_stay_text_in_the_pictures(tmp_path):
    name = "</text><b>$\\frac$"
    space = make_space({name: SWITCH, "y": DIAL})
    points = sample(60, space=space)
    found = explained(points, points[:, 0] == 1, space)
    for draw in (draw_graph, draw_effects):
        figure = draw(found)
        save_figure(figure, tmp_path / "picture.svg")
        assert name in [text.get_text() for text in figure.findobj(lambda part: hasattr(part, "get_text"))]
        assert "<b>" not in (tmp_path / "picture.svg").read_text()
