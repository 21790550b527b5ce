import numpy as np
import pytest

from hairpin.harness.backends.sim import SimBackend
from hairpin.harness.simulator.profile import (
    ROUTE,
    ROUTE_NAMES,
    SHARED,
    SHIPPED,
    Profile,
    load_profile,
    uncalibrated_profile,
)
from hairpin.scenarios.errors import InputError
from hairpin.scenarios.plugin import BackendSetup
from hairpin.scenarios.sources.toml import load_space


def test_a_profile_survives_its_file(tmp_path):
    path = tmp_path / "profile.toml"
    path.write_text(uncalibrated_profile().to_toml("two\nlines"))
    assert load_profile(path) == uncalibrated_profile() != load_profile()


def test_the_shipped_file_sets_every_parameter():
    assert SHIPPED.read_text().endswith(load_profile().to_toml())


def test_a_file_changes_only_what_it_names(tmp_path):
    path = tmp_path / "profile.toml"
    path.write_text("[vehicle]\nbrakes_mps2 = 3\n\n[routes.straight-0]\ngap_m = 61\n")
    backend = SimBackend(BackendSetup(load_space("driving"), str(path)))
    assert backend.profile.shared == {**load_profile().shared, "brakes_mps2": 3}
    assert backend.profile.routes["straight-1"] == load_profile().routes["straight-1"]
    assert backend.run_traced({"vehicle_in_front": 1}, 0).trace.actors[0].x[0] == 61


@pytest.mark.parametrize("space", ["driving", "crossing"])
def test_the_corners_of_what_a_profile_may_say_give_finite_measures(sim, scenarios, space):
    rng, backend = np.random.default_rng(0), sim(space, "careful")

    def corner(parameters):
        return {name: float(rng.choice([p.low, p.usual, p.high])) for name, p in parameters.items()}

    for _ in range(20):
        shared = corner(SHARED)
        shared["time_limit_s"] = shared["startup_s"] + rng.choice([1, 600])
        backend.profile = Profile(shared, {name: corner(ROUTE) for name in ROUTE_NAMES})
        for run in backend.run_many(scenarios(backend, 64), range(64)):
            assert np.isfinite([*run.measures.values(), run.duration_s]).all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[vehicle]\nbrake_mps2 = 3", r"\[vehicle\].*Did you mean 'brakes_mps2'"),
        ("[vehicle]\ndelay_s = 0.1", r"belongs under \[perception\]"),
        ("delay_s = 0.1", r"belongs under \[perception\]"),
        ("[percepton]\ndelay_s = 0.1", "Did you mean 'perception'"),
        ("[perception]\ndelay_s = 9", "delay_s is 9. It must be a number from 0 to 3"),
        (f"[rig]\nstartup_s = {10**400}", "(must be a number|not valid TOML)"),
        ("[perception]\ndelay_s = nan", "delay_s is nan"),
        ('[perception]\ndelay_s = "0.1"', "must be a number"),
        ("[perception]\ndelay_s = true", "must be a number"),
        ("vehicle = 3", "expected a section"),
        ("[routes.left-9]\ngap_m = 9", "unknown route 'left-9'"),
        ("[routes.left-1]\nlanes = 1.5", "1 or 2"),
        ("[rig]\nstartup_s = 900", "leaves no time"),
        ("# nothing", "sets no parameter"),
        ("[rig", "not valid TOML"),
    ],
)
def test_a_wrong_file_is_explained(tmp_path, text, message):
    path = tmp_path / "profile.toml"
    path.write_text(text)
    with pytest.raises(InputError, match=f"profile.toml.*{message}"):
        load_profile(path)
