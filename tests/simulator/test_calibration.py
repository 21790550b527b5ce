from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support import cli, cli_json

from hairpin.harness.jobs.calibrate import calibrate
from hairpin.harness.simulator.agreement import Agreement, cross_validate, simulate_again, split
from hairpin.harness.simulator.profile import load_profile, uncalibrated_profile
from hairpin.harness.simulator.recordings import DISTANCE, recordings_from
from hairpin.scenarios.io.tables import read_table
from hairpin.scenarios.sources.toml import load_space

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

    fold, unit = split(runs, 3)
    agreement = cross_validate(DRIVING, runs, fold, fit)
    assert (unit, fitted_to) == ("session", [{1, 2}, {0, 2, 3}, {0, 1, 3}])
    assert agreement.real.session.tolist() == [0, 3] * 10 + [1] * 10 + [2] * 10


def test_without_sessions_repeats_of_a_scenario_stay_together(record):
    path = record(20)
    pd.concat([pd.read_csv(path)] * 2).drop(columns="session").to_csv(path, index=False)
    fold, unit = split(recordings(path), 4)
    assert (unit, fold[:20].tolist(), set(fold)) == ("scenario", fold[20:].tolist(), {0, 1, 2, 3})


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


def test_the_shipped_profile_reproduces_the_runs_that_it_was_fitted_to(data_dir):
    real = recordings(data_dir / "pylot" / "runs.csv", data_dir / "pylot" / "prior.csv")
    agreement = Agreement(DRIVING, real, simulate_again(load_profile(), real))
    scores = agreement.requirements().set_index("requirement")
    assert len(real) == 670
    assert (scores.loc[["no_collision", "arrives"], ["auc", "balanced_accuracy"]] > 0.95).all(axis=None)
    assert agreement.duration_error() < 0.1
    rates = agreement.collision_rates().query("runs > 20")
    assert rates["simulated"].tolist() == pytest.approx(rates["real"].tolist(), abs=0.08)
