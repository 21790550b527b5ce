"""One comparison's report, in a real browser."""

import io
import re

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageColor
from support import cli_json

from hairpin.harness import make_report, replay
from hairpin.harness.output.figures import COLOURS

GENERATORS = ["random", "art"]
pytestmark = pytest.mark.extra


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("page") / "out"


@pytest.fixture(scope="module")
def printed(folder):
    options = {"space": "lead-braking", "repetitions": 3, "tests": 20, "workers": 1, "seed": 5, "out": folder}
    return cli_json("compare", generators=",".join(GENERATORS), **options)


@pytest.fixture(scope="module")
def tests(folder, printed):
    return make_report(folder, report=False).tests


@pytest.fixture(scope="module")
def opened(folder, printed, long_visit):
    return long_visit(folder / "report.html")


@pytest.fixture
def page(opened):
    opened.select_option("#filter-status", "")
    opened.fill("#filter-text", "")
    return opened


def matching(page):
    return int(page.inner_text("#tests-count").split(" of ")[1])


def listed(page):
    return [int(text) for text in page.locator("#tests-table a.test").all_inner_texts()]


def test_the_first_screen_gives_the_answers(page, printed, tests):
    means = {name: np.mean(own["modes"]) for name, own in printed["generators"].items()}
    found, winner, sure = page.locator(".answer").all_inner_texts()
    assert f"{(tests['status'] == 'violation').sum()} of 120 tests" in found
    assert f"{max(means.values()):.2f} ways to fail a session" in winner
    assert max(means, key=means.get) in winner
    assert f"p = {printed['mode_duels'][0]['p']:.3g}" in sure
    assert "Could be chance" in sure  # three repetitions can show nothing
    for name, own in printed["generators"].items():
        cells = page.locator("#ranking tr", has_text=name).locator(".figure").all_inner_texts()
        assert [cell.split()[0] for cell in cells] == [
            f"{np.mean(own[key]):.2f}" for key in ("modes", "distinct", "violations")
        ]
    for shown, mode in zip(page.locator(".mode").all_inner_texts(), printed["failure_modes"], strict=True):
        assert f"{mode['rule']} {mode['hits']} of {mode['tests']} break no_collision" in " ".join(
            shown.split()
        )
        assert f"hairpin explain '…/out' --test {mode['example']}" in shown
        for name, own in tests[tests["mode"] == mode["mode"]].groupby("generator"):
            assert f"{name} {own['repetition'].nunique()}/3" in shown
    assert page.locator(".pane").first.get_attribute("data-key") == str(
        printed["failure_modes"][0]["example"]
    )
    assert page.inner_text("#verdict > strong") == "Failed"
    for part in ("#verdict", "#mode-1"):
        assert page.evaluate(f"document.querySelector('{part}').getBoundingClientRect().bottom") < 800
    assert "sim, the built-in simulator" in page.inner_text(".facts")


def test_the_charts_hold_the_figures_of_the_json(folder, printed, embedded):
    def told(chart, name):
        """The numbers in each value that the chart tells of this generator."""
        texts = [text for *_, text in embedded(folder / "report.html", chart) if text.startswith(name)]
        return [list(map(float, re.findall(r"[\d.]+", text))) for text in texts]

    def about(values):
        return pytest.approx(values, rel=0.006)

    for name, own in printed["generators"].items():
        mean, _, high, tests = np.array(told("time-violations", name)).T
        assert (tests.tolist(), mean.tolist()) == (printed["over_time"]["tests"], about(own["over_time"]))
        half_width = 4.3027 * np.std(own["violations"], ddof=1) / np.sqrt(3)  # Student's t, for three values
        assert high[-1] == about(np.mean(own["violations"]) + half_width)
        assert told("time-distinct", name)[-1][0] == about(np.mean(own["distinct"]))
        assert [step[0] for step in told("time-modes", name)] == about(own["modes_over_time"])
        for metric in ("modes", "violations", "distinct", "diameter"):
            assert np.ravel(told(f"spread-{metric}", name)).tolist() == about(own[metric])
        assert told("reliability-p", name)[0][0] == round(100 * own["reliability"]["p"])
        assert told("reliability-f", name)[0][0] == about(own["reliability"]["f"])
        assert told("closeness", name)[0] == [round(100 * sum(own["violations"]) / 60)]


def test_a_dot_stands_at_its_value_and_tells_it(page, folder, embedded, point_at):
    chart = page.locator("#reliability-f")
    ticks = {
        float(tick.text_content()): float(tick.get_attribute("x"))
        for tick in chart.locator("text").all()
        if tick.text_content().isdigit()
    }
    picture = Image.open(io.BytesIO(chart.locator("svg").screenshot())).convert("RGB")
    scale = picture.width / chart.locator("svg").evaluate("(svg) => svg.viewBox.baseVal.width")
    values = embedded(folder / "report.html", "reliability-f")
    for (x, y, text), colour in zip(values, COLOURS[:2], strict=True):
        assert x == pytest.approx(np.interp(float(text.split()[1]), list(ticks), list(ticks.values())), abs=1)
        assert picture.getpixel((x * scale, y * scale)) == ImageColor.getrgb(colour)
        assert point_at(page, "reliability-f", x + 3, y - 2) == [text]
    page.mouse.move(0, 0)
    for *_, text in values:
        chart.locator(".plot").press("ArrowRight")
        assert chart.locator(".tip").inner_text() == text


def test_the_map_counts_as_pandas_does_and_leads_to_the_tests(page, tests, folder):
    space = make_report(folder, report=False).record.space
    up, across = space.variables[:2]
    page.select_option("#map-x", label=across.name)
    page.select_option("#map-y", label=up.name)
    bins = [pd.cut(tests[v.name], np.linspace(v.low, v.high, 6), labels=False) for v in (up, across)]
    counts = (tests["status"] == "violation").groupby(bins).agg(["sum", "size"])
    cells = [row.locator("td").all_text_contents() for row in page.locator("#map tbody tr").all()][::-1]
    shown = {
        (row, column): text for row, texts in enumerate(cells) for column, text in enumerate(texts) if text
    }
    assert shown == {cell: f"{failed} of {size}" for cell, (failed, size) in counts.iterrows()}

    row, column = counts["size"].idxmax()
    page.locator("#map tbody tr").nth(4 - row).locator("td").nth(column).locator("a").press("Enter")
    assert sorted(listed(page)) == sorted(tests["test"][(bins[0] == row) & (bins[1] == column)])
    page.go_back()
    assert matching(page) == 120


def test_the_table_filters_sorts_and_turns_pages(page, tests):
    page.click("#tests-next")
    assert page.inner_text("#tests-count") == "21 to 40 of 120"
    page.select_option("#filter-status", label="pass")
    assert matching(page) == (tests["status"] == "pass").sum()
    page.fill("#filter-text", "ART Friction > 0.6 repetition!=2")
    wanted = tests.query("status == 'pass' and generator == 'art' and friction > 0.6 and repetition != 2")
    assert matching(page) == len(wanted) > 3
    for ascending in (True, False):
        page.get_by_role("button", name="friction").press("Enter")
        assert listed(page) == wanted.sort_values("friction", ascending=ascending)["test"].head(20).tolist()
    rule = "0.5 <= friction <= 0.9 and generator in ['art'] and `repetition` == 2 and gap_m >= 12"
    page.fill("#filter-text", rule)
    assert matching(page) == len(tests.query(f"status == 'pass' and {rule}")) > 0
    page.fill("#filter-text", "friction > 7")
    assert page.inner_text("#tests-count") == "No test matches."


def test_the_replay_opens_on_the_crash_and_moves_as_the_trace_does(page, folder):
    crash, passing = page.locator(".pane").all()
    assert [pane.locator(".status").inner_text() for pane in (crash, passing)] == ["violation", "pass"]
    trace = replay(folder, int(crash.get_attribute("data-key"))).trace
    assert crash.locator(".moment").inner_text().startswith(f"{trace.events[0].time_s:.1f} s · Collision")

    def body(name):
        return crash.locator(f'g[data-name="{name}"]').bounding_box()

    page.fill("#viewer-time", "1")
    ego, lead, frame = body("ego"), body(trace.actors[0].name), 10
    metres_a_pixel = trace.ego.length_m / ego["width"]
    apart = (lead["x"] + lead["width"] / 2 - ego["x"] - ego["width"] / 2) * metres_a_pixel
    assert apart == pytest.approx(trace.actors[0].x[frame] - trace.ego.x[frame], rel=0.01)
    assert (
        crash.locator('[data-name="Speed"] output').inner_text()
        == f"{3.6 * trace.ego.speed_mps[frame]:.1f} km/h"
    )
    assert (
        crash.locator('[data-name="Bumper gap"] output').inner_text()
        == f"{trace.signals['gap_m'][frame]:.1f} m"
    )
    assert crash.locator('g[data-name="violation"]').is_hidden()

    def poses():
        return [pane.locator('g[data-name="ego"]').get_attribute("transform") for pane in (crash, passing)]

    before = poses()
    page.press("#viewer-play", "Space")
    page.locator("#viewer-clock").filter(has_not_text="1.0 s").wait_for()
    page.press("#viewer-play", "Space")
    paused = poses()
    assert all(now != then for now, then in zip(paused, before, strict=True))
    page.wait_for_timeout(100)
    assert poses() == paused
    page.press("#viewer-jump", "Enter")
    assert crash.locator('g[data-name="violation"]').is_visible()


def test_a_test_without_a_film_shows_its_command(page, folder):
    button = page.locator("#tests-table a.test:not(.playable)").first
    number = button.inner_text()
    button.press("Enter")
    assert page.inner_text(".pane .shell code") == f"hairpin replay '…/out' {number}"
    assert page.locator("#viewer-play").is_hidden()


def test_it_says_how_to_get_the_same_results(page, printed):
    words = page.inner_text("#origin code").split()
    assert cli_json(*words[1:], "--workers", 1, "--dry-run")["seed"] == 5
    assert "hairpin 0." in page.inner_text("#origin dl")


def test_everything_can_be_reached_on_a_phone(page, folder):
    ranking = page.inner_text("#ranking").split()
    page.set_viewport_size({"width": 390, "height": 740})
    page.evaluate("scrollTo(0, 0); document.querySelectorAll('details').forEach((part) => part.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert page.evaluate("document.querySelector('#mode-1').getBoundingClientRect().bottom") < 740
    assert page.inner_text("#ranking").split() == ranking
    edges = page.locator("nav a, #ranking td").evaluate_all(
        "(all) => all.map((a) => a.getBoundingClientRect().right)"
    )
    assert 0 < min(edges) < max(edges) <= 390
    pairs = page.locator("#statistics .scroll").first
    assert pairs.evaluate("(table) => (table.scrollLeft = 999, table.scrollLeft)") > 0
    assert pairs.locator("tbody th").first.bounding_box()["x"] == pytest.approx(pairs.bounding_box()["x"])

    headings = page.locator("#tests-table th button")
    headings.last.focus()
    pinned = headings.first.bounding_box()
    for _ in range(headings.count() - 2):
        page.keyboard.press("Shift+Tab")
        assert (
            page.evaluate("document.activeElement.getBoundingClientRect().left")
            > pinned["x"] + pinned["width"] - 1
        )
    page.set_viewport_size({"width": 1280, "height": 800})
    assert (folder / "report.html").stat().st_size < 2e6
