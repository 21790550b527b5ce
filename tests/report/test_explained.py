"""What `explain` found and `replay` changed, as the pages show it."""

import html
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support import cli, make_space, rig, write

from hairpin.causal.effects.causes import Cause
from hairpin.causal.explanation import explain_runs
from hairpin.causal.fixes.find import Change
from hairpin.harness import explain, replay, run
from hairpin.harness.jobs.report import results_of
from hairpin.harness.output.explanation_figures import draw_effects, draw_graph
from hairpin.harness.output.explanation_text import margin_text
from hairpin.harness.output.page.why import why_of
from hairpin.harness.output.viewer.clips import Clip, write_viewer
from hairpin.harness.results.explanation import standing_explanation
from hairpin.harness.results.record import load_record
from hairpin.scenarios.plugin import Run
from hairpin.scenarios.traces.plain import read_trace

DRIVER = """
def drive(seen):
    open("ran", "w").close()
    return -6.0 * any(0 < actor.ahead < 25 for actor in seen.actors), 0.0
"""


@pytest.fixture(autouse=True)
def no_pictures(monkeypatch):
    monkeypatch.setattr("hairpin.harness.output.viewer.clips.write_gif", lambda *_: None)
    monkeypatch.setattr("hairpin.harness.jobs.explain.job._draw", lambda *_: [])


def test_with_your_own_driver_a_change_and_each_fix_play_beside_the_test(tmp_path, embedded):
    config = write(tmp_path / "c.toml", '[backends.plain]\nuse = "sim"\ncompile_driver = false')
    driver = f"python:{write(tmp_path / 'd.py', DRIVER)}:drive"
    options = {"backend": "plain", "config": config, "driver": driver, "space": "lead-braking"}
    tests = run("random", tests=8, out="out", report=False, **options).tests
    crash = int(tests.query("status == 'violation'")["test"].iloc[0])
    report = write(tmp_path / "out" / "report.html", "stale")

    found = explain("out", crash, runs=12)
    fixes = [fix for fix in found.test.found.fixes if fix.verified]
    (tmp_path / "ran").unlink()
    assert "stale" not in report.read_text()
    results_of(load_record("out"), report.parent, report=True)
    assert not (tmp_path / "ran").exists()
    played = {clip["key"]: clip["status"] for clip in embedded(report, "viewer")["clips"] if clip["film"]}
    assert played == {str(crash): "violation"} | {f"{crash}-fix-{n + 1}": "pass" for n in range(len(fixes))}
    least = fixes[0].margins["no_collision"]
    assert f"least margin {least:.4g} in min_distance_m" in report.read_text()

    other = int(tests.query(f"test != {crash}")["test"].iloc[0])
    before, now = embedded(replay("out", other, changes={"gap_m": 80}, viewer=True).files[0], "viewer")[
        "clips"
    ]
    assert before["film"] and now["film"] and before["status"] == tests["status"][other - 1]


@pytest.fixture(scope="module")
def few(tmp_path_factory):
    """Six tests after a prior of 50. They fail where gap_m is at most 20 + cars."""
    home = tmp_path_factory.mktemp("few")
    return run("random", tests=6, prior=50, out=home / "out", report=False, **rig(home))


def test_a_rig_runs_a_change_once_and_shows_it_beside_the_stored_values(few, embedded, tmp_path):
    crash = few.tests.query("status == 'violation'").iloc[0]
    said = cli("replay", few.out, crash["test"], set="gap_m=59", out="shown").stdout
    assert re.search(rf"gap_m +{int(crash['gap_m'])}\S* → 59", said)
    assert "Status: pass\nStored status: violation" in said
    before, now = embedded(tmp_path / "shown" / f"test-{crash['test']}-changed.html", "viewer")["clips"]
    assert (before["status"], now["status"]) == ("violation", "pass")
    assert dict(before["measures"])["min_distance_m"] == f"{crash['min_distance_m']:g}"


def test_why_draws_on_the_prior_until_explain_has_stored_something_else(few):
    section, causes = why_of(few)
    assert (causes[0], section["command"].split()[-1]) == ("gap_m", "--with-prior")
    assert "of 56 tests" in section["headline"]
    printed = explain(few.out, runs=40).explanation
    assert printed.further_runs and printed.tests == 6
    assert standing_explanation(few.record).explanation == replace(printed, modes=())
    page = html.unescape(results_of(few.record, few.out, report=True).report.read_text())
    assert all(text in page for text in (printed.headline(), printed.causes[0].interval()))
    shorter = replace(
        few.record, tests=few.tests[:5], details=few.record.details[:5], points=few.record.points[:5]
    )
    assert standing_explanation(shorter).explanation.tests == 5


SPACE = make_space(
    {name: {"min": 0.0, "max": 1.0} for name in "abcde"},
    {"clear": {"measure": "gap", "above": 0.0}, "in_lane": {"measure": "offset", "below": 1.0}},
)


def test_the_graph_and_the_effects_are_per_requirement_and_agree():
    points = SPACE.sample(np.random.default_rng(0), 90)
    found = explain_runs(SPACE, points, points[:, :2] - 0.4, modes=[])
    tabled = {(cause.variable, name): cause for name, causes in found.effects.items() for cause in causes}
    assert tabled == {(a[1], b[1]): cause for a, b, cause in found.graph.edges(data="cause")}
    assert [pair for pair, cause in tabled.items() if cause.is_shown] == [("a", "clear"), ("b", "in_lane")]
    assert found.headline().endswith("For clear: a. For in_lane: b.")
    vague = replace(found, causes=(*found.causes[:2], Cause("e", finding="possible")))
    assert vague.effects["any requirement"][0].variable == "e"
    assert vague.graph.has_edge(("variable", "e"), ("requirement", "any requirement"))
    assert "any requirement" in [text.get_text() for text in draw_graph(vague).axes[0].texts]
    panels = draw_effects(found).axes
    assert {(y.get_text(), p.get_title("left")) for p in panels for y in p.get_yticklabels()} == set(tabled)


def test_a_pass_or_a_fix_that_fails_the_gate_says_so():
    space, measures = replace(SPACE, target=("clear",), gate=("in_lane",)), {"gap": 2.0, "offset": 3.0}
    scenario, says = dict.fromkeys("abcde", 0.5), "breaks in_lane, which fails the gate"
    assert says in Clip("1", "Test 1", space, scenario, Run(measures)).to_json()["note"]
    fix = Change({}, scenario, True, 5, 5, None, measures, {"clear": 0.026}, ("clear",))
    assert margin_text(space, ["clear"], fix) == f"0.026 in gap (narrow), {says}"


@pytest.mark.extra
def test_each_fix_is_on_its_tests_page_and_can_be_watched(visit):
    tests = run("random", space="lead-braking", tests=10, out="out", report=False).tests
    crash = int(tests.query("status == 'violation'")["test"].iloc[0])
    fixes = explain("out", crash, runs=12).fixes.query("verified")
    page = visit(results_of(load_record("out"), Path("out"), report=True).report, width=390)
    page.evaluate(f"location.hash = 'replay?test={crash}'")
    page.get_by_role("link", name=f"Watch fix {len(fixes)}").click()
    assert page.inner_text(f'.pane[data-key="{crash}-fix-{len(fixes)}"] .status') == "pass"
    assert page.locator(".fixes:visible li").count() == len(fixes)


def clip(key, seconds, value, gap, tmp_path):
    """The ego passes cars that stand in its way at 20 m and 50 m, at 10 m/s."""
    time = np.arange(0, seconds + 0.01, 0.1)
    actors = {"ego": 10 * time, "van": 20 + 0 * time, "bus": 50 + 0 * time}
    tracks = {name: {"x": x.tolist(), "y": [0.0] * len(x), "length": 4.1} for name, x in actors.items()}
    trace, _ = read_trace({"time_s": time.tolist(), "actors": tracks}, tmp_path)
    return Clip(key, key, SPACE, dict.fromkeys("abcde", value), Run({"gap": gap, "offset": 0.0}, trace=trace))


@pytest.mark.extra
@pytest.mark.parametrize("width", [390, 1280])
def test_every_event_and_a_runs_end_are_marked_and_the_cause_comes_first(tmp_path, visit, width):
    clips = [clip("long", 6, 0.1, 0.0, tmp_path), clip("short", 1, 0.9, 5.0, tmp_path)]
    page = visit(write_viewer(clips, tmp_path / "pair", "", {}, {}, causes=["e"])[0], width=width)
    long, short = (page.locator(f'.pane[data-key="{key}"]') for key in ("long", "short"))
    assert long.locator(".events button").all_inner_texts() == [
        "1.6 s · Collision with van: breaks clear",
        "4.6 s · Collision with bus",
        "6.0 s · End",
    ]
    long.get_by_role("button", name="bus").click()
    assert long.locator(".moment").inner_text() == "4.6 s · Collision with bus"
    assert not long.locator(".ending").is_visible()
    assert short.locator(".ending:visible").inner_text() == "The run ended at 1.0 s"
    assert set(short.locator(".strip output").all_inner_texts()) == {"ended"}
    assert long.locator("summary").inner_text() == "Differs in e = 0.1, a = 0.1, b = 0.1 and 2 more"
    assert page.evaluate("document.documentElement.scrollWidth") == width
