from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support import cli, cli_json

from hairpin.harness.jobs.calibrate import calibrate
from hairpin.harness.simulator.agreement import (
    Agreement,
    cross_validate,
    looked_up,
    simulate_again,
    split,
    split_by_speed,
)
from hairpin.harness.simulator.fitting import fit_profile
from hairpin.harness.simulator.profile import load_profile, uncalibrated_profile
from hairpin.harness.simulator.recordings import DISTANCE, recordings_from
from hairpin.scenarios.sources.toml import load_space
from hairpin.scenarios.tables import read_table

DRIVING = load_space("driving")
PLANTED = {"gap_m": 24, "car_wait_s": 4.5, "two_wheeler_wait_s": 1, "pace": 25, "pavement_m": 7, "sign_m": 3}


@pytest.fixture
def record(sim, scenarios, tmp_path):
    """Writes runs of a rig whose first route is planted, in four sessions."""

    def write(count, name="runs.csv"):
        backend, usual = sim(), uncalibrated_profile()
        backend.profile = replace(
            usual, routes={**usual.routes, "straight-0": usual.routes["straight-0"] | PLANTED}
        )
        batch = scenarios(backend, count, road_type=0, road_ID=0, driving_task=0)
        runs = backend.run_many(batch, range(count))
        rows = [s | dict(r.measures) | {"duration_s": r.duration_s} for s, r in zip(batch, runs, strict=True)]
        pd.DataFrame(rows).assign(session=np.arange(count) % 4).to_csv(tmp_path / name, index=False)
        return tmp_path / name

    return write


def recordings(*paths):
    return recordings_from([read_table(path, DRIVING) for path in paths])


def test_a_fit_predicts_new_runs_of_a_planted_rig(record, tmp_path):
    result = calibrate(record(90), tmp_path / "fit.toml", folds=0, effort=0.4)
    fitted, new = load_profile(result.profile), recordings(record(200, "new.csv"))
    assert fitted.routes["straight-0"]["pavement_m"] == pytest.approx(7, abs=0.05)
    assert fitted.routes["left-1"] == uncalibrated_profile().routes["left-1"]

    before, after = (
        Agreement(DRIVING, new, simulate_again(p, new)) for p in (uncalibrated_profile(), fitted)
    )
    scores = [a.requirements().set_index("requirement").loc["no_collision"] for a in (before, after)]
    assert scores[0]["balanced_accuracy"] < 0.75 < 0.9 < scores[1]["balanced_accuracy"]
    assert scores[1]["median_error"] < min(1, scores[0]["median_error"] / 2)
    assert after.duration_error() < 0.06 < 0.15 < before.duration_error()


def test_no_fold_is_fitted_to_a_session_that_it_is_scored_on(record):
    runs, fitted_to = recordings(record(40)), []

    def fit(chosen):
        fitted_to.append(set(chosen.session))
        return load_profile()

    trials, unit = split(runs, 3)
    agreement = cross_validate(DRIVING, runs, trials, fit)
    assert (unit, fitted_to) == ("session", [{1, 2}, {0, 2, 3}, {0, 1, 3}])
    assert agreement.real.session.tolist() == [0, 3] * 10 + [1] * 10 + [2] * 10


def test_without_sessions_repeats_of_a_scenario_stay_together(record):
    path = record(20)
    pd.concat([pd.read_csv(path)] * 2).drop(columns="session").to_csv(path, index=False)
    trials, unit = split(recordings(path), 4)
    fold = np.argmax([scored for _, scored in trials], axis=0)
    assert (unit, fold[:20].tolist(), set(fold)) == ("scenario", fold[20:].tolist(), {0, 1, 2, 3})


def test_no_fit_sees_a_speed_near_the_one_that_it_is_scored_on(record):
    runs = recordings(record(40))
    runs.speed[:] = [20, 30, 37, 40] * 10
    seen = [
        (set(runs.speed[fitted]), set(runs.speed[scored]))
        for fitted, scored in split_by_speed(runs, (20, 40, 50))
    ]
    assert seen == [({30, 37, 40}, {20}), ({20, 30}, {40})]


def test_the_lookup_table_matches_a_case_worked_out_by_hand(record):
    known, asked = (recordings(record(12)).take(np.arange(4)) for _ in range(2))
    for runs, speeds, roads in (
        (known, [20, 40, 40, 40], [0, 0, 0, 1]),
        (asked, [40, 30, 50, 40], [0, 0, 1, 2]),
    ):
        runs.speed[:], runs.values["road_ID"][:] = speeds, roads
        runs.values["vehicle_in_front"][:], runs.values["vehicle_in_front_two_wheeled"][:] = 1, 0
    known.measured[DISTANCE][:] = [5, 0, 0, 5]
    # All roads together collide at 0, 1/3 and 2/3 for 20, 30 and 40 km/h, which counts as one more run.
    expected = [(2 + 2 / 3) / 3, (0.5 * 1.5 + 1 / 3) / 2.5, (0 + 2 / 3) / 2, 2 / 3]
    assert looked_up(known, asked) == pytest.approx(expected)


def test_the_scores_match_a_case_worked_out_by_hand(record):
    real = recordings(record(12)).take(np.arange(4))
    real.measured[DISTANCE] = np.array([0.0, 0.0, 5.0, 9.0])
    real.measured["duration_s"] = np.array([100, 200, np.nan, 400])
    simulated = {name: np.ones((4, 2)) for name in DRIVING.measures}
    simulated[DISTANCE] = np.array([[0.0, 0.0], [3.0, 3.0], [2.0, 2.0], [8.0, 8.0]])
    simulated["duration_s"] = np.array([[110.0] * 2, [160.0] * 2, [1.0] * 2, [600.0] * 2])
    agreement = Agreement(DRIVING, real, simulated)
    score = agreement.requirements().set_index("requirement").loc["no_collision"]
    assert score.tolist() == [4, 2, 1, 0.75, 0.75, 2]
    assert agreement.duration_error() == pytest.approx(0.2)


def test_the_command_writes_a_profile_that_sim_loads_and_a_figure(record, tmp_path):
    table = record(24)
    pd.read_csv(table).drop(columns=["red_light", "duration_s"]).to_csv(table, index=False)
    printed = cli_json("calibrate", table, out=tmp_path / "first", folds=2, effort=0.02)
    assert (printed["runs"], printed["held_out"], printed["folds"], printed["duration_error"]) == (
        24,
        "session",
        2,
        None,
    )
    assert [row["requirement"] for row in printed["requirements"]] == [r.name for r in DRIVING.requirements]
    assert [(row["held_out"], row["predictor"]) for row in printed["predictors"]] == [
        (unit, name)
        for unit in ("speed", "session")
        for name in ("simulator", "lookup table", "simulator, routes reset")
    ]
    assert (tmp_path / "first" / "agreement.png").read_bytes().startswith(b"\x89PNG")
    assert cli_json("census", backend=f"sim:{printed['profile']}", sample=50)["scenarios"] == 50

    result = cli("calibrate", table, out=tmp_path / "second.toml", folds=0, effort=0.02)
    assert "flatters" in result.stdout
    assert "No run took 23 routes" in result.stderr
    assert (tmp_path / "second.toml").read_text() == (tmp_path / "first" / "profile.toml").read_text()
    again = cli("calibrate", table, out=tmp_path / "second.toml")
    assert (again.exit_code, "never overwritten" in again.stderr) == (2, True)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda runs: runs.drop(columns=DISTANCE), {}, f"has no column '{DISTANCE}'"),
        (lambda runs: runs.head(3), {}, "only 3 usable runs"),
        (lambda runs: runs.assign(dist_traveled=1e308), {}, "line 2: dist_traveled is 1e+308"),
        (lambda runs: runs.assign(road_ID=7), {}, "line 2: road_ID is 7"),
        (lambda runs: runs, {"folds": 1}, "--folds 1"),
        (lambda runs: runs, {"effort": "nan"}, "--effort nan"),
    ],
)
def test_bad_input_is_refused_before_any_fit(record, tmp_path, change, options, message):
    table = record(12)
    change(pd.read_csv(table)).to_csv(table, index=False)
    result = cli("calibrate", table, out=tmp_path / "out", **options)
    assert (result.exit_code, message in result.stderr) == (2, True), result.stderr
    assert not (tmp_path / "out").exists()


def test_a_fit_to_real_runs_predicts_a_speed_that_it_never_saw_and_the_shipped_profile_is_such_a_fit(
    data_dir,
):
    """The shipped profile has seen every real run, so it is the way of fitting that is scored on them."""
    real, fits = recordings(data_dir / "pylot" / "runs.csv", data_dir / "pylot" / "prior.csv"), []
    assert len(real) == 670

    def fit(known):
        fits.append(fit_profile(known, effort=0.15))
        return fits[-1]

    unseen = cross_validate(DRIVING, real, split_by_speed(real, [30]), fit)
    scores = unseen.predictors().set_index("predictor")["auc_behind_a_lead"]
    assert scores["simulator"] > 0.8 > scores["simulator, routes reset"]
    assert unseen.duration_error() < 0.15

    new = real.take(real.has_lead)
    new.speed[:] = np.random.default_rng(0).uniform(20, 40, len(new))
    ours, shipped, unfitted = (
        (simulate_again(profile, new)[DISTANCE] <= 0).mean(axis=1) > 0.5
        for profile in (fits[0], load_profile(), uncalibrated_profile())
    )
    assert np.mean(shipped == ours) > 0.8 > np.mean(unfitted == ours)
