from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from support import cli_json

from hairpin.harness import import_sessions
from hairpin.scenarios import load_space
from hairpin.scenarios.tables import read_table

SPACE = load_space("driving")


def publish(table, root):
    """Lay a table out as the RBST authors do: logs under other numbers, in tens of km/h, with stray tasks."""
    scripts = root / "data_for_scripts"
    for (technique, session), runs in table.groupby(["technique", "session"]):
        for folder in (scripts / "_csv" / technique, scripts / technique):
            folder.mkdir(parents=True, exist_ok=True)
        published = runs.drop(columns=["red_light", "duration_s", "technique", "session"])
        published = published.rename(columns={"vehicle_in_adjacent_lane": "vehicle_in_adjcent_lane"})
        published.to_csv(scripts / "_csv" / technique / f"results_{session}.csv", index=False)

        now, lines = datetime(2022, 9, 23, 23), []
        for position, run in enumerate(runs.to_dict("records")):
            if technique != "SBST-ML" or not position:
                now += timedelta(seconds=7)
                lines.append(f"{now:%Y-%m-%d %H:%M:%S,%f}"[:-3] + " Started")
            now += timedelta(seconds=run["duration_s"])
            if run["vehicle_target_speed"] % 10 == 0:
                run["vehicle_target_speed"] //= 10
            run["driving_task"] += run["road_type"] != 3
            values = [run[name] for name in published.columns[:16].str.replace("adjcent", "adjacent")]
            lines.append(
                f"{now:%Y-%m-%d %H:%M:%S,%f}"[:-3] + f" {values}:0.75,1,1,1,1,{1 - run['red_light']}"
            )
        (scripts / technique / f"run{session * 7 % 13}.log").write_text("\n".join(lines))
    table.to_csv(scripts / "_csv" / "combined_all.csv")


def made_up():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(SPACE.decode(SPACE.sample(rng, 36)))
    table.iloc[1] = table.iloc[0]
    for name in SPACE.measures:
        table[name] = rng.integers(2, size=36) if name == "red_light" else rng.random(36).round(2)
    table["duration_s"] = rng.uniform(100, 700, 36).round(1)
    return table.assign(
        technique=np.repeat(["ART", "SBST-ML"], 18), session=np.tile(np.repeat([1, 2, 10], 6), 2)
    )


def test_import_rebuilds_the_table(tmp_path):
    publish(made_up(), tmp_path / "package")
    assert cli_json("import", "package", out="runs.csv")["sessions"] == 6
    pd.testing.assert_frame_equal(pd.read_csv("runs.csv"), made_up())


def test_a_table_whose_log_is_lost_keeps_its_rows(tmp_path, caplog):
    publish(made_up(), tmp_path)
    (tmp_path / "data_for_scripts" / "ART" / "run7.log").unlink()
    table = import_sessions(tmp_path / "data_for_scripts" / "_csv")
    assert table["duration_s"].isna().tolist() == [True] * 6 + [False] * 30
    assert "6 rows" in caplog.text


@pytest.mark.parametrize(("lost", "heir"), [(2, 3), (5, 4)])
def test_a_logged_run_without_a_row_keeps_its_time(tmp_path, caplog, lost, heir):
    publish(made_up(), tmp_path)
    path = tmp_path / "data_for_scripts" / "_csv" / "ART" / "results_1.csv"
    pd.read_csv(path).drop(lost).to_csv(path, index=False)
    expected = made_up()["duration_s"].copy()
    expected[heir] += expected[lost]
    assert import_sessions(tmp_path)["duration_s"].tolist() == pytest.approx(expected.drop(lost).tolist())
    assert "results_1.csv: has no row for 1 logged run" in caplog.text


def test_a_log_without_a_table_is_named_and_an_error_stays_one(tmp_path, caplog):
    publish(made_up(), tmp_path)
    tables = tmp_path / "data_for_scripts" / "_csv" / "ART"
    (tables / "results_2.csv").unlink()
    pd.read_csv(tables / "results_1.csv").assign(status="error").to_csv(tables / "results_1.csv")
    assert (import_sessions(tmp_path)["status"] == "error").tolist() == [True] * 6 + [False] * 24
    assert "run1.log is left out" in caplog.text


def test_import_rebuilds_the_recorded_runs(tmp_path, data_dir):
    runs = data_dir / "pylot" / "runs.csv"
    publish(
        pd.read_csv(runs).rename(columns={"vehicle_in_adjcent_lane": "vehicle_in_adjacent_lane"}), tmp_path
    )
    import_sessions(tmp_path, "again.csv")
    original, again = (
        read_table(path, SPACE)
        .frame.sort_values(["generator", "repetition"], kind="stable")
        .reset_index(drop=True)
        for path in (runs, "again.csv")
    )
    pd.testing.assert_frame_equal(again, original)
