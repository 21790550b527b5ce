"""`sim` as a backend: repeatable, and strict about what it is asked to stage."""

import subprocess
import sys

import numpy as np
import pytest
from support import ROOT, make_space

from hairpin.harness.backends.sim import SimBackend
from hairpin.harness.simulator import batches as simulator
from hairpin.harness.simulator.matching import SCENES
from hairpin.harness.simulator.scene import luck
from hairpin.scenarios.errors import InputError
from hairpin.scenarios.plugin import BackendSetup
from hairpin.scenarios.sources.toml import load_space

SPACES = ["driving", "lead-braking", "cut-in", "crossing"]
CLEAR = {"clear": {"measure": "min_distance_m", "above": 0.0}}


@pytest.mark.parametrize("space", SPACES)
def test_a_result_depends_on_the_scenario_and_seed_alone(sim, scenarios, space, monkeypatch):
    backend = sim(space, threads=1)
    batch = scenarios(backend, 5000)
    runs = backend.run_many(batch, range(5000))
    order = np.random.default_rng(0).permutation(5000).tolist()
    monkeypatch.setattr(simulator, "_WORLDS_AT_ONCE", 3000)
    monkeypatch.setattr(simulator, "_WORLDS_PER_TASK", 700)
    assert sim(space, threads=3).run_many([batch[n] for n in order], order) == [runs[n] for n in order]
    assert [backend.run(batch[n], n) for n in range(40)] == runs[:40]
    assert backend.run_traced(batch[7], 7).measures == runs[7].measures
    assert backend.run(batch[7], 8) != runs[7]
    assert backend.run_many([], []) == []


@pytest.mark.parametrize("space", SPACES)
@pytest.mark.parametrize("name", ["pylot", "careful"])
def test_the_corners_of_what_a_scene_accepts_give_finite_measures(sim, space, name):
    backend, rng = sim(space, name), np.random.default_rng(0)
    ends = {
        key: known.values if hasattr(known, "values") else (known.low, known.default, known.high)
        for key, known in backend.simulator.scene.variables.items()
    }
    batch = [{key: values[rng.integers(len(values))] for key, values in ends.items()} for _ in range(1500)]
    for run in backend.run_many(batch, rng.integers(2**31, size=len(batch)).tolist()):
        assert run.error is None
        assert np.isfinite([*run.measures.values(), run.duration_s]).all()


@pytest.mark.parametrize("space", SPACES[1:])
def test_every_variable_of_a_continuous_space_matters_and_failures_are_rare(sim, scenarios, space):
    backend = sim(space)
    batch = scenarios(backend, 1000)
    runs = backend.run_many(batch, range(1000))
    assert 0.01 < np.mean([run.measures["min_distance_m"] == 0 for run in runs]) < 0.2
    for variable in backend.space.variables:
        if variable.name != "side":  # the road and the built-in drivers are symmetric
            changed = [scenario | {variable.name: variable.low} for scenario in batch]
            others = backend.run_many(changed, range(1000))
            assert [run.measures for run in others] != [run.measures for run in runs], variable.name


@pytest.mark.parametrize("space", ["cut-in", "crossing"])
def test_the_other_comes_from_the_named_side(sim, space):
    left, right = (sim(space).run_traced({"side": side}, 0).trace.actors[0] for side in ("left", "right"))
    assert left.y[0] == -right.y[0] > 0
    assert left.y[-1] <= 0 <= right.y[-1]


def test_two_hours_buy_about_sixteen_tests(sim, scenarios):
    backend = sim()
    durations = [run.duration_s for run in backend.run_many(scenarios(backend, 2000), range(2000))]
    assert 15 < 7200 / np.mean(durations) < 19
    assert min(durations) > 120


def test_some_scenarios_are_flaky(sim, scenarios):
    backend = sim()
    batch = scenarios(backend, 400, vehicle_in_front=1)
    runs = backend.run_many(batch * 10, range(4000))
    hits = np.reshape([run.measures["min_dist_with_other_vehicles"] <= 0 for run in runs], (10, -1))
    assert 0.02 < np.mean(hits.any(axis=0) != hits.all(axis=0)) < 0.3


def test_neighbouring_seeds_draw_independent_normal_luck():
    draws = luck(np.arange(50_000, dtype=np.uint64), 3)
    assert np.cov([*draws[:, 1:], *draws[:, :-1]]) == pytest.approx(np.eye(6), abs=0.02)
    assert draws.mean(axis=1) == pytest.approx(0, abs=0.02)


def test_a_narrowed_space_finds_its_scene_and_takes_defaults(sim):
    variables = {"lateral_speed_mps": {"values": [1.5]}, "gap_m": {"min": 8.0, "max": 9.0}}
    narrowed = make_space(variables, CLEAR | {"moves": {"measure": "dawdling_s", "below": 3.0}})
    full = {name: known.default for name, known in SCENES[2].variables.items()} | {
        "side": "left",
        "gap_m": 8.5,
    }
    assert sim(narrowed).run({"lateral_speed_mps": 1.5, "gap_m": 8.5}, 1) == sim("cut-in").run(full, 1)
    named = make_space({"friction": {"min": 0.2, "max": 0.5}}, CLEAR, name="crossing")
    assert sim(named).simulator.scene.name == "crossing"


@pytest.mark.parametrize(
    ("variables", "requirements", "message"),
    [
        (
            {"walking_speed_mps": {"values": [1]}, "fricton": {"values": [1]}},
            CLEAR,
            "'fricton'.*mean 'friction'",
        ),
        ({"moon": {"values": [1]}}, CLEAR, "'moon', which sim does not know"),
        (
            {
                "lead_speed_kmh": {"values": [1]},
                "brake_after_s": {"values": [1]},
                "side": {"values": ["left"]},
            },
            CLEAR,
            "'side'",
        ),
        ({"friction": {"values": [1]}}, CLEAR, 'fits several.*name = "crossing"'),
        ({"lead_time_s": {"min": -1.0, "max": 2.0}}, CLEAR, "lead_time_s can be -1.0.*from 0 to 12"),
        ({"lead_time_s": {"values": ["soon"]}}, CLEAR, "lead_time_s can be 'soon'"),
        ({"weather": {"min": 0.0, "max": 2.0}}, CLEAR, "weather is continuous"),
        ({"weather": {"values": [0, 9]}}, CLEAR, "weather can be 9"),
        (
            {"lead_time_s": {"values": [1]}},
            {"x": {"measure": "min_ttc", "above": 0.0}},
            "'min_ttc'.*'min_ttc_s'",
        ),
    ],
)
def test_a_space_that_sim_cannot_honour_is_refused_by_name(sim, variables, requirements, message):
    with pytest.raises(InputError, match=message):
        sim(make_space(variables, requirements))


def test_a_scenario_that_cannot_be_staged_is_invalid(sim):
    wrong = [{"vehicle_target_speed": -5}, {"vehicle_target_speed": float("nan")}, {"wether": 1}]
    *refused, fine = sim().run_many([*wrong, {"vehicle_target_speed": 36}], [0] * 4)
    assert [run.error.split()[0] for run in refused] == [
        "vehicle_target_speed",
        "vehicle_target_speed",
        "sim",
    ]
    assert all(run.invalid for run in refused)
    assert fine == sim().run({"vehicle_target_speed": 36}, 0)


@pytest.mark.parametrize(
    ("setup", "message"),
    [
        ({"driver": "carful"}, "Did you mean 'careful'"),
        ({"driver": "command:./stack"}, "cannot run a command"),
        ({"driver": "python:x.py:drive", "options": {"device": "cuda"}}, "built-in drivers only"),
        ({"options": {"device": "tpu"}}, "device"),
        ({"options": {"threads": 0}}, "threads"),
        ({"argument": "no-such-profile.toml"}, "no such file"),
    ],
)
def test_a_wrong_set_up_is_refused(setup, message):
    with pytest.raises(InputError, match=message):
        SimBackend(BackendSetup(load_space("driving"), **setup))


def test_a_second_process_compiles_nothing(sim):
    sim().run({}, 0)
    code = (
        "import numpy as np; from hairpin.harness.simulator import cpu, layout as l;"
        "cpu.run(np.zeros(1, l.BLOCK), l.Rules(np.float32(0), 0, False)); print(len(cpu._kernel().stats.cache_hits))"
    )
    assert subprocess.check_output([sys.executable, "-P", "-c", code], text=True).strip() == "1"


def test_the_cache_key_covers_every_file_of_the_physics():
    from hairpin.harness.simulator import cpu

    folder = ROOT / "harness" / "simulator"
    compiled = {path.stem for path in folder.glob("*.py") if "\n@physics" in path.read_text()}
    assert len(compiled) > 3
    assert compiled | {"layout", "observation"} <= set(cpu._PHYSICS.split())


def test_a_real_rigs_space_may_ask_whether_the_stack_failed(sim):
    space = make_space({"weather": {"values": [0]}}, {"survives": {"measure": "stack_failed", "below": 1.0}})
    assert sim(space).run({}, 0).measures == {**sim().run({}, 0).measures, "stack_failed": 0}
