from typing import ClassVar

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from dowhy import CausalModel
from support import drive, make_space

from hairpin.causal.discovery.graph import discover
from hairpin.causal.discovery.refutation import refutations
from hairpin.causal.effects.structural import Query, StructuralModel, analytic_effects, simulated_effects
from hairpin.harness.contract import GeneratorContract
from hairpin.scenarios.errors import InputError
from hairpin.selectors.random_choice import RandomChoice
from hairpin.selectors.rbst.generator import Rbst
from hairpin.selectors.rbst.paper import RbstPaper

DIAL, SWITCH = {"min": 0.0, "max": 1.0}, {"values": [0, 1]}
SPACE = make_space({"load": DIAL, "mode": {"values": ["p", "q", "r"]}, "on": SWITCH, "y": DIAL, "z": SWITCH})
LOAD, MODE, ON, Y, Z = range(5)


def planted(s):
    return {"gap": 0.8 - s["load"] + 0.3 * (s["mode"] != "q")}


PRIOR = drive(RandomChoice(SPACE, 0), planted, 50)


def rbst(prior=PRIOR, **options):
    return Rbst(SPACE, 0, prior, {"samples": 60, **options})


@pytest.mark.parametrize("method", ["fci", "pc", "ges", "lingam"])
def test_each_method_finds_a_bent_and_an_unordered_cause(method):
    rng = np.random.default_rng(0)
    points = SPACE.sample(rng, 150)
    outcome = 4 * (points[:, LOAD] - 0.5) ** 2 + (points[:, MODE] == 1) + rng.uniform(-0.2, 0.2, 150)
    assert set(discover(SPACE, points, outcome, "gap", 0.01, method).edges) == {
        ("load", "gap"),
        ("mode", "gap"),
    }


@pytest.mark.parametrize(
    "options",
    [
        {"intervention": "objective"},
        {"intervention": "adaptive"},
        {"effect": "ate"},
        {"effect": "att", "estimation": "analytic"},
        {"effect": "cate"},
        {"estimation": "analytic", "rank_by": "low"},
    ],
    ids=str,
)
def test_each_alternative_fails_far_more_often_than_chance(options):
    outcomes = drive(rbst(**options), planted, 8)  # one random test in fifteen fails
    assert sum(outcome.measures["gap"] <= 0 for outcome in outcomes) >= 4


def test_uncertainty_tries_what_has_never_varied():
    prior = [outcome for outcome in PRIOR if outcome.scenario["z"] == 0]
    assert sum(scenario["z"] for scenario in rbst(prior, intervention="uncertainty").ask(20)) >= 15


def test_diversity_turns_to_the_value_that_has_failed_least():
    prior = drive(RandomChoice(SPACE, 1), lambda s: {"gap": 5.0 * (s["mode"] == "p" or not s["on"])}, 90)
    dropped = [o for o in prior if o.scenario["mode"] == "r" and o.measures["gap"] <= 0][4:]
    prior = [outcome for outcome in prior if outcome not in dropped]
    rare = {
        name: sum(
            (s["mode"], s["on"]) == ("r", 1) for s in rbst(prior, intervention=name, alpha=0.001).ask(16)
        )
        for name in ("random", "diversity")
    }
    assert rare["random"] <= 12 < rare["diversity"]


def test_the_users_edges_stand_and_are_checked_against_the_runs(caplog):
    edges = {"required": ["z -> clear"], "forbidden": "mode", "alpha": 0.01}
    for overrule, causes in ((False, {"load", "z"}), (True, {"load", "mode"})):
        generator = rbst(**edges, overrule=overrule)
        generator.ask(1)
        assert set(generator.graph.predecessors("gap")) == causes
        assert {(c.edge.variable, c.required) for c in generator.conflicts} == {("z", True), ("mode", False)}
    assert "mode -> gap is forbidden, but the runs show a clear effect" in caplog.text


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"required": ["lod"]}, "Did you mean 'load'"),
        ({"required": ["gap -> load"]}, "The tester sets the variables"),
        ({"forbidden": ["load -> gaps"]}, "unknown measure"),
        ({"required": "load", "forbidden": "load -> gap"}, "both required and forbidden"),
        ({"discovery": "magic"}, "'fci', 'pc', 'ges' or 'lingam'"),
    ],
)
def test_bad_options(options, says):
    with pytest.raises(InputError, match=says):
        rbst(**options)


def test_the_published_loop_takes_none_of_them():
    with pytest.raises(InputError, match="unknown key 'discovery'"):
        RbstPaper(SPACE, 0, (), {"discovery": "pc"})


def test_experiments_change_one_variable_each_and_give_the_graph():
    generator = rbst((), experiments=6, alpha=1e-12)  # no test passes that level
    points = SPACE.encode(o.scenario for o in drive(generator, lambda s: {"gap": 3 - s["on"] - s["load"]}, 6))
    assert all(((points[:test] != points[test]).sum(axis=1) == 1).any() for test in range(1, 6))
    assert np.ptp(points, axis=0).all()
    generator.ask(1)
    assert set(generator.graph.predecessors("gap")) == {"on", "load"}


@pytest.fixture(scope="module")
def confounded():
    """`on` adds 1 + 2 × load, and goes with a high load: its mean there is 2/3."""
    rng = np.random.default_rng(0)
    points = SPACE.sample(rng, 800)
    points[:, ON] = rng.random(800) < points[:, LOAD]
    return points, points[:, ON] * (1 + 2 * points[:, LOAD]) + 3 * points[:, LOAD] + rng.normal(0, 0.1, 800)


@pytest.mark.parametrize(("estimand", "truth"), [("ate", 2.0), ("att", 7 / 3), ("cate", 1.6)])
def test_both_estimations_give_the_closed_form(confounded, estimand, truth):
    points, outcome = confounded
    query = Query.of(estimand, ON, np.array([0.0, 1.0]), points, np.array([0.3, 0, 0, 0, 0]))
    model = StructuralModel(SPACE, nx.DiGraph([("load", "gap"), ("on", "gap")]), points, outcome, "gap", 0)
    analytic = analytic_effects(SPACE, points, outcome, [LOAD, ON], query)[1]
    assert analytic.value == pytest.approx(truth, abs=0.05)
    simulated = simulated_effects(model, query, 800, 0, intervals=False)[1]
    assert simulated.value == pytest.approx(truth, abs=0.3 if estimand == "cate" else 0.08)


def test_simulated_intervals_mostly_hold_the_truth_and_leave_out_zero():
    held = []
    for rng in map(np.random.default_rng, range(10)):
        points = SPACE.sample(rng, 50)
        outcome = points[:, ON] + rng.normal(0, 0.3, 50)
        model = StructuralModel(SPACE, nx.DiGraph([("on", "gap")]), points, outcome, "gap", 0)
        query = Query.of("ate", ON, np.array([0.0, 1.0]), points, points[0])
        effect = simulated_effects(model, query, 50, 0, intervals=True)[1]
        held.append(0 < effect.low < 1 < effect.high)
    assert sum(held) >= 8


def test_analytic_intervals_hold_the_truth_nineteen_times_in_twenty():
    held = []
    for rng in map(np.random.default_rng, range(200)):
        points = SPACE.sample(rng, 80)
        outcome = points[:, ON] + points[:, LOAD] + rng.normal(0, 0.2 + 0.4 * points[:, ON])
        query = Query.of("ate", ON, np.array([0.0, 1.0]), points, points[0])
        effect = analytic_effects(SPACE, points, outcome, [LOAD, ON], query)[1]
        held.append(effect.low < 1 < effect.high)
    assert 0.9 <= np.mean(held) <= 0.99


@pytest.mark.filterwarnings("ignore:The copy keyword")
def test_refutation_keeps_a_cause_and_drops_an_effect_that_rests_on_one_run():
    rng = np.random.default_rng(0)
    points = SPACE.sample(rng, 60)
    outcome = 3 * points[:, ON] + rng.normal(0, 0.05, 60)
    outcome[np.flatnonzero(points[:, Z])[0]] += 8
    cause, fluke = (
        refutations(SPACE, points, outcome, column, [ON, Z], ["placebo", "subset", "random-cause"], 0)
        for column in (ON, Z)
    )
    assert [test.refuted for test in cause] == [False] * 3
    assert [test.refuted for test in fluke[:2]] == [True, True]
    assert np.ptp(cause[2].new_estimates) > 0
    data = pd.DataFrame({"on": points[:, ON], "z": points[:, Z], "gap": outcome})
    model = CausalModel(data, "on", "gap", common_causes=["z"])
    estimate = model.estimate_effect(model.identify_effect(), "backdoor.linear_regression")
    assert cause[0].estimate == pytest.approx(estimate.value)


def test_a_refuted_edge_leaves_the_graph():
    graphs = []
    for refute in ([], ["placebo", "subset"]):
        generator = rbst(alpha=0.999, refute=refute)
        generator.ask(1)
        graphs.append(set(generator.graph.predecessors("gap")))
    assert {"load", "mode"} <= graphs[1] < graphs[0]


class TestManyOptionsAtOnce(GeneratorContract):
    generator = "rbst"
    tests = 12
    options: ClassVar = {
        "samples": 20,
        "discovery": "ges",
        "experiments": 4,
        "intervention": "adaptive",
        "effect": "cate",
        "estimation": "analytic",
    }
