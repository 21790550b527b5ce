"""Films, the GIF, the page of `replay`, and which runs a report plays."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageColor
from support import cli, cli_json, rig, write

from hairpin.causal.fixes.find import Change
from hairpin.harness import regress, replay, run
from hairpin.harness.jobs.report import results_of
from hairpin.harness.output.viewer.film import film_of
from hairpin.harness.output.viewer.gif import write_gif
from hairpin.harness.output.viewer.shapes import PAINT
from hairpin.harness.results.fixes import store_fixes
from hairpin.harness.results.record import load_record
from hairpin.harness.store.store import Store
from hairpin.scenarios import InputError
from hairpin.scenarios.requirements import Requirement
from hairpin.scenarios.trace import Event, Landmark, Lane, Light, Road, Segment, Trace, Track

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def approach(heading=0.0, frames=21):
    """The ego drives at 10 m/s towards a car that stands 24 m ahead, and drifts left at 0.5 m/s."""
    time = np.linspace(0, 2, frames)
    road = Road((Segment(5.0, -3.0, heading, 50.0),), (Lane(0, 3.5), Lane(3.5, 3.5, True)))
    still = np.zeros(frames)
    ego = Track("ego", "car", 4, 2, *road.pose(10 * time, 0.5 * time), still + 10)
    seen_x, seen_y, _ = road.pose(np.where(time < 1, np.nan, 27))
    lead = Track("lead", "car", 4, 2, *road.pose(still + 24), still, seen_x, seen_y)
    light = Light(*(v.item() for v in road.pose(np.array([12.0]))), tuple(np.where(time < 1, "green", "red")))
    walker = Landmark("pedestrian", *(v.item() for v in road.pose(np.array([7.0]), -3.0)[:2]))
    events = (Event(1.0, "ran_red_light"), Event(2.0, "collision", "lead"))
    signals = {"gap_m": 20 - 10 * time, "lane_offset_m": 0.5 * time, "braking_mps2": still}
    return Trace(time, road, ego, (lead,), (walker,), (light,), events, signals)


@pytest.mark.parametrize(
    ("measure", "threshold", "above", "time_s"),
    [
        ("min_distance_m", 0, True, 2.0),
        ("min_ttc_s", 0.55, True, 1.5),
        ("max_lane_offset_m", 0.39, False, 0.8),
        ("min_dist_with_pedestrians", 5, True, 0.7),
        ("red_light", 1, False, 1.0),
        ("dist_traveled", 0.95, True, 2.0),
        ("a plug-in's own", 0, True, 1.0),
    ],
)
def test_the_moment_of_a_violation(measure, threshold, above, time_s):
    film = film_of(approach(), [Requirement("r", measure, threshold, above)])
    assert film.violation.time_s == pytest.approx(time_s)
    assert film_of(approach(), []).violation is None


def test_a_long_or_ragged_trace_makes_a_small_film():
    long = approach(frames=20_001)
    gone = replace(long.actors[0], x=np.where(long.time_s < 1.5, long.actors[0].x, np.nan))
    film = film_of(replace(long, actors=(gone,), events=(Event(0.1234, "left_road"),)), [])
    assert len(json.dumps(film.to_json(), allow_nan=False)) < 100_000
    assert np.isclose(film.time_s, 0.1234).any()
    assert np.isfinite(film.camera).all()
    single = film_of(replace(approach(frames=1), signals={}, actors=()), [])
    assert [strip.name for strip in single.strips] == ["Speed"]


def test_the_camera_stays_on_the_body_that_is_hit():
    trace = approach()
    passing = replace(
        trace.actors[0], name="oncoming", x=trace.ego.x + 30 * (2 - trace.time_s), y=trace.ego.y + 3
    )
    crowded = replace(trace, actors=(passing, *trace.actors))
    assert np.array_equal(film_of(crowded, []).camera, film_of(trace, []).camera)


@pytest.mark.parametrize("heading", [0.0, 2.0])
def test_the_gif_draws_bodies_to_scale_whichever_way_the_road_runs(tmp_path, heading):
    write_gif([("title", film_of(approach(heading), []))], tmp_path / "a.gif")
    gif = Image.open(tmp_path / "a.gif")
    assert gif.n_frames == 21

    def extent(paint, frame):
        gif.seek(frame)
        painted = (np.array(gif.convert("RGB"))[42:308] == ImageColor.getrgb(PAINT[paint])).all(axis=2)
        rows, columns = np.nonzero(painted)
        return (columns.min(), columns.max(), rows.mean()) if painted.any() else None

    (tail, nose, ego_row), (_, lead_nose, lead_row) = extent("ego", 15), extent("other", 15)
    metre = (nose - tail + 1) / 4
    assert (lead_nose - nose) / metre == pytest.approx(24 - 15, rel=0.04)
    assert (extent("perceived", 15)[1] - lead_nose) / metre == pytest.approx(3.3, abs=0.3)
    assert ego_row < lead_row  # its left is up
    assert extent("perceived", 5) is None
    assert (extent("red", 5), extent("green", 15)) == (None, None)
    assert None not in (extent("green", 5), extent("red", 15))


@pytest.fixture(scope="module")
def crashes(tmp_path_factory):
    out = tmp_path_factory.mktemp("viewer") / "out"
    results = run("random", space="lead-braking", tests=10, out=out, report=False, label="v1")
    by_status = results.tests.groupby("status")["test"].first()
    return out, int(by_status["violation"]), int(by_status["pass"])


@pytest.mark.extra
def test_a_change_plays_beside_the_original(crashes, visit, tmp_path):
    folder, crash, passing = crashes
    changes = [
        word for pair in replay(folder, passing).scenario.items() for word in ("--set", "{}={}".format(*pair))
    ]
    written = cli_json("replay", folder, crash, *changes, out="shown")["files"]
    assert written == [f"shown/test-{crash}-changed.{ending}" for ending in ("html", "gif")]
    assert Image.open(written[1]).size[0] > 900
    page = visit(tmp_path / written[0], width=360)
    assert page.inner_text("h1") == f"Test {crash} breaks no_collision. Test {crash} (changed) passes."
    assert page.locator(".stage").count() == 2
    assert page.locator(".strip .perceived").count() == 2
    page.click("#viewer-play")
    page.locator("#viewer-clock", has_text=re.compile(r"^0\.[1-9]|^1\.")).wait_for()
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_another_seed_or_partner_leaves_the_plain_replay_alone(crashes, monkeypatch):
    monkeypatch.setattr("hairpin.harness.output.viewer.clips.write_gif", lambda *_: None)
    folder, crash, passing = crashes
    ways = [{}, {"seed": 1}, {"beside": passing}]
    stems = [replay(folder, crash, viewer=True, out="shown", **way).files[0].stem for way in ways]
    assert stems == [f"test-{crash}", f"test-{crash}-changed", f"test-{crash}-beside-{passing}"]


def test_a_crash_plays_beside_its_verified_fix_or_another_test(crashes, embedded, monkeypatch):
    monkeypatch.setattr("hairpin.harness.output.viewer.clips.write_gif", lambda *_: None)
    folder, crash, passing = crashes
    safe = replay(folder, passing).scenario
    fix = Change(safe, safe, True, 5, 5, None, None).to_json()
    with Store(folder, writing=True) as store:
        failing = replay(folder, crash)
        found = {"backend": "sim", "seed": int(failing.runs["seed"][0]), "scenario": failing.scenario}
        store_fixes(store, crash, found | {"fixes": [fix], "broken": [], "verification": {"notes": []}})
    pages = [
        results_of(load_record(folder), folder, report=True).report,
        replay(folder, crash, viewer=True, out="fix").files[0],
        replay(folder, crash, beside=passing, out="other").files[0],
    ]
    titles = []
    for page in pages:
        data = embedded(page, "viewer")
        clips = {clip["key"]: clip for clip in data["clips"]}
        first = data["clips"][0]
        second = clips[data["partners"][first["key"]]]
        assert (first["title"], first["status"], second["status"]) == (f"Test {crash}", "violation", "pass")
        titles.append(second["title"])
    assert titles == [f"Fix 1 of test {crash}", "Its verified fix", f"Test {passing}"]


def test_a_regression_plays_beside_the_old_version(tmp_path, embedded):
    old = run("random", driver="careful", tests=10, seed=1, out="old", report=False, label="v1")
    found = regress(old.out, backend="sim", driver="pylot", tests=0, out="new")
    data = embedded(found.report, "viewer")
    clips = {clip["key"]: clip for clip in data["clips"]}
    crashes = found.changes.merge(found.tests).query("change == 'newly_failing' and status == 'violation'")
    for test in crashes["test"].astype(str):
        before = clips[data["partners"][test]]
        assert (clips[test]["status"], before["status"]) == ("violation", "pass")
        assert before["title"] == f"Test {test} on the old version, v1"
    assert len(crashes) > 0
    assert "--space" not in found.record.plan.command_line  # the old folder gives it, with its target
    assert "What changed" in found.report.read_text()


def test_a_report_runs_the_users_driver_only_when_asked(tmp_path, embedded, monkeypatch):
    monkeypatch.setattr("hairpin.harness.output.charts.write_figures", lambda *_: None)
    driver = write(tmp_path / "d.py", "def drive(seen):\n    open('ran', 'w').close()\n    return 0.0, 0.0\n")
    config = write(tmp_path / "c.toml", '[backends.plain]\nuse = "sim"\ncompile_driver = false')
    options = {
        "backend": "plain",
        "config": config,
        "driver": f"python:{driver}:drive",
        "space": "lead-braking",
    }
    run("random", tests=2, out="out", report=False, **options)
    (tmp_path / "ran").unlink()
    report = tmp_path / "out" / "report.html"
    cli_json("report", "out")
    assert not (tmp_path / "ran").exists()
    assert embedded(report, "viewer")["clips"] == []
    assert "hairpin report out --replay " in report.read_text()

    cli_json("report", "out", replay=2)
    assert (tmp_path / "ran").exists()
    assert [(clip["key"], bool(clip["film"])) for clip in embedded(report, "viewer")["clips"]] == [
        ("2", True)
    ]
    assert "has no counted test 3" in cli("report", "out", replay="2,3").stderr
    assert "must be test numbers" in cli("report", "out", replay="all").stderr


@pytest.mark.extra
def test_a_backend_without_traces_says_so_and_shows_the_rest(tmp_path, visit):
    scenario = write(tmp_path / "s.json", '[{"side": "left", "gap_m": 7, "cars": 0, "road": 0, "exit": 0}]')
    printed = cli("replay", scenario, out="shown", **rig(tmp_path))
    assert "gives no trace" in printed.stdout
    assert [path.name for path in (tmp_path / "shown").iterdir()] == ["scenario.html"]
    page = visit(tmp_path / "shown" / "scenario.html")
    assert "gives no trace" in page.inner_text(".caution")
    assert page.locator(".pane dd").all_inner_texts() == ["left", "7", "0", "straight", "0", "-13"]


def test_a_file_names_the_built_in_driver_but_never_code(crashes, tmp_path, caplog):
    folder, crash, _ = crashes
    cli_json("export", folder, format="json", out="all.json")
    assert replay("all.json", crash).matches
    content = json.loads((tmp_path / "all.json").read_text())
    assert not replay(write(tmp_path / "a.json", json.dumps(content | {"driver": "pylot"})), crash).matches
    assert replay(
        write(tmp_path / "b.json", json.dumps(content | {"backend": "command:false"})), crash
    ).matches
    assert "was run on command:false" in caplog.text
    again = replay(folder, crash)
    printed = write(tmp_path / "printed.json", json.dumps(again.to_json()))
    assert replay(printed, space="lead-braking").runs["seed"][0] == again.runs["seed"][0] != 0
    retyped = content | {"tests": [each | {"seed": f"{each['seed']}.0"} for each in content["tests"]]}
    assert replay(write(tmp_path / "c.json", json.dumps(retyped)), crash).matches
    for test, problem in ((None, "holds 10 tests"), (11, "has no test 11")):
        with pytest.raises(InputError, match=problem):
            replay("all.json", test)
    with pytest.raises(InputError, match="needs an output folder"):
        replay("all.json", crash, beside=1)
