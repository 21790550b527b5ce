import random

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import pdist
from support import drive, make_space

from hairpin.causal.discovery.graph import discover
from hairpin.causal.discovery.independence import RegressionTest
from hairpin.causal.effects.structural import StructuralModel
from hairpin.harness import compare
from hairpin.scenarios import Outcome, load_space
from hairpin.scenarios.history import History
from hairpin.scenarios.requirements import closeness
from hairpin.scenarios.tables import read_table
from hairpin.selectors.art import Art
from hairpin.selectors.genetic.surrogate_ga import SurrogateGa
from hairpin.selectors.random_choice import RandomChoice
from hairpin.selectors.rbst.generator import Rbst
from hairpin.selectors.rbst.paper import RbstPaper

KINDS = [{"min": 0.0, "max": 1.0}, {"values": list("abcd")}, {"min": 0, "max": 9, "integer": True}]
PLANTED = make_space(
    {f"idle{i}": KINDS[i % 3] for i in range(12)} | {"x": KINDS[0], "mode": {"values": list("pqr")}}
)


def planted(scenario):
    return {"gap": 0.8 - scenario["x"] + 0.3 * (scenario["mode"] != "q")}


def violations(outcomes):
    return sum(outcome.measures["gap"] <= 0 for outcome in outcomes)


def causes(points, outcome, space=PLANTED):
    return set(discover(space, points, outcome, "gap", 0.05).predecessors("gap"))


@pytest.mark.parametrize("method", [Rbst, SurrogateGa])
def test_learners_find_twice_what_random_does_on_a_planted_cause(method):
    tests, failure_rate = 35, 0.2 / 3
    found = [violations(drive(method(PLANTED, seed), planted, tests)) for seed in range(2)]
    assert np.mean(found) >= 2 * failure_rate * tests


def test_rbst_recovers_the_planted_cause():
    generator = Rbst(PLANTED, 0, drive(RandomChoice(PLANTED, 0), planted, 60))
    generator.ask(1)
    strongest = sorted(generator.graph.edges(data="p_value"), key=lambda edge: edge[2])
    assert {cause for cause, _, _ in strongest[:2]} == {"x", "mode"}
    assert {effect for _, effect in generator.graph.edges} == {"gap"}


def test_rbst_paper_follows_a_linear_cause():
    space = make_space({"x": KINDS[0], "idle": KINDS[2], "fixed": {"values": [1]}})
    prior = drive(RandomChoice(space, 0), lambda s: {"gap": 0.9 - s["x"] + 0.01 * np.sin(1e4 * s["x"])}, 40)
    assert all(scenario["x"] > 0.8 for scenario in RbstPaper(space, 0, prior).ask(3))


def test_discovery_sees_a_band_and_a_middle_code_behind_a_sentinel():
    points = PLANTED.sample(np.random.default_rng(0), 150)
    x, mode, present = points[:, -2], points[:, -1], points[:, 0] > 0.4
    margins = np.where(present, np.abs(x - 0.5) + 0.3 * (mode != 1), 1000.0)
    assert causes(points, closeness(margins)) >= {"x", "mode", "idle0"}


def test_discovery_keeps_idle_variables_out_at_its_level():
    rng, false = np.random.default_rng(0), 0
    for _ in range(30):
        points = PLANTED.sample(rng, 80)
        false += len(causes(points, points[:, -2] + rng.normal(0, 0.3, 80)) - {"x"})
    assert false / (30 * 13) < 0.08


def test_discovery_drops_an_idle_variable_that_follows_the_cause():
    rng, found = np.random.default_rng(1), []
    for _ in range(20):
        points = PLANTED.sample(rng, 200)
        points[:, 0] = np.clip(points[:, -2] + rng.normal(0, 0.1, 200), 0, 1)
        found.append(causes(points, points[:, -2] + rng.normal(0, 0.05, 200)))
    assert all("x" in each for each in found)
    assert sum("idle0" in each for each in found) <= 3


def test_the_independence_test_equals_scipys_where_they_overlap():
    rng = np.random.default_rng(0)
    points, outcome = PLANTED.sample(rng, 14), rng.normal(size=14)
    test = RegressionTest(PLANTED, points, outcome)
    assert test.p_value(0, []) == pytest.approx(stats.pearsonr(points[:, 0], outcome).pvalue)
    groups = [outcome[points[:, 1] == code] for code in np.unique(points[:, 1])]
    assert test.p_value(1, []) == pytest.approx(stats.f_oneway(*groups).pvalue)


def test_an_intervention_gives_the_planted_effect_and_leaves_global_state_alone():
    points = PLANTED.sample(np.random.default_rng(0), 400)
    outcome = points[:, -2] + 2.0 * (points[:, -1] == 1)
    before = random.getstate(), np.random.get_state()[1].tolist()  # noqa: NPY002
    model = StructuralModel(
        PLANTED, discover(PLANTED, points, outcome, "gap", 0.001), points, outcome, "gap", 0
    )
    _, scores = model.intervene(PLANTED.column("mode"), np.array([0.0, 1.0, 2.0]), 1000, 0)
    assert scores.reshape(3, -1).mean(axis=1) == pytest.approx([0.5, 2.5, 0.5], abs=0.05)
    assert (random.getstate(), np.random.get_state()[1].tolist()) == before  # noqa: NPY002


def test_art_spreads_its_tests():
    space = make_space({"x": KINDS[0], "y": {"min": 0, "max": 1000}})

    def smallest_gap(method, seed):
        return pdist(space.to_unit(space.encode(method(space, seed).ask(30)))).min()

    assert min(smallest_gap(Art, seed) for seed in range(5)) > max(
        smallest_gap(RandomChoice, seed) for seed in range(5)
    )


def test_no_model_learns_from_an_error():
    scenario = PLANTED.random_scenario(np.random.default_rng(0))
    assert len(History(PLANTED, [Outcome(scenario, {"gap": 0.0}, error="crashed")])) == 0


def test_discovery_on_the_recorded_runs(data_dir):
    space = load_space("driving")
    history = History(space, read_table(data_dir / "pylot" / "runs.csv", space).usable().outcomes())
    found = causes(history.points, closeness(history.margins[:, 0]), space)
    assert found >= {"vehicle_in_front", "vehicle_target_speed", "vehicle_in_front_two_wheeled", "road_type"}
    assert not found & {"weather", "presence_of_trees"}


def test_rbst_beats_art_on_the_recorded_runs(data_dir):
    pylot = data_dir / "pylot"
    results = compare(
        "art,rbst",
        6,
        backend=f"recorded:{pylot}/runs.csv",
        prior=pylot / "prior.csv",
        workers=1,
        report=False,
    )
    means = results.scores("violations").mean()
    assert means["rbst"] >= 1.5 * means["art"]
