"""Reports of hostile, empty, large and unfinished results, and of images."""

import base64
import html
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from support import CUT_IN, cli, make_space, rig, wait_until, write

from hairpin.harness import ImageInputs, compare, make_report, report_selection, run, select_images
from hairpin.harness.jobs.report import results_of
from hairpin.harness.output.page import listing
from hairpin.harness.results.record import load_record

VARIABLES = "side,gap_m,cars,road,exit"
HOSTILE = ["</script><b>x</b>", '<img src=a onerror="alert(1)">', "=1+1 @x $$y$$ &amp;", 'a"b,c<!--<script>']


def words_of(path):
    """What a reader sees, without a browser."""
    text = re.sub(r"<(script|style)\b.*?</\1>", "", path.read_text(), flags=re.DOTALL)
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", text)).split())


@pytest.mark.extra
def test_hostile_text_stays_text(tmp_path, visit, embedded, point_at):
    space = make_space(
        {HOSTILE[1]: {"values": [0, 1, 2, 3], "labels": HOSTILE}, "__proto__": {"min": -5.0, "max": 5.0}},
        {HOSTILE[0]: {"measure": HOSTILE[2], "above": 0.0}},
        name=HOSTILE[0],
    )
    body = f"""
        if s["__proto__"] > 4:
            raise OSError({HOSTILE[0]!r})
        return {{{HOSTILE[2]!r}: s[{HOSTILE[1]!r}] - 1.5, "duration_s": 60}}
    """
    config = write(tmp_path / "c.toml", "[generators.'<b>$$x$$']\nuse = 'art'")
    options = rig(tmp_path, body) | {"space": space, "config": config, "label": HOSTILE[3], "retries": 0}
    results = compare(["random", "<b>$$x$$"], 1, tests=24, workers=1, out="<b>out", **options)
    page = visit(results.report)

    assert page.locator("b, img:not(#graph img)").count() == 0
    assert HOSTILE[0] in page.title()
    assert HOSTILE[0] in page.inner_text("#errors pre")
    assert HOSTILE[3] in page.inner_text(".facts")
    assert f"{HOSTILE[1]}: {HOSTILE[0]} or {HOSTILE[1]}" in page.inner_text("#modes")
    assert page.locator("#time-violations .series > span").all_text_contents() == ["●random", "■<b>$$x$$"]
    assert set(HOSTILE) < set(page.locator("#map th").all_text_contents())
    assert "<b>$$x$$" in page.locator("#spread-diameter text").all_text_contents()
    assert "<b>$$x$$: 100%" in point_at(page, "closeness", *embedded(results.report, "closeness")[-1][:2])
    page.fill("#filter-text", "'</script><b>x</b>' status!=error __proto__<-1")
    wanted = results.tests[(results.tests["status"] != "error") & (results.tests["__proto__"] < -1)]
    assert page.locator("#tests-table tbody tr").count() == (wanted[HOSTILE[1]] == 0).sum() > 0
    page.locator("#tests-table a.test").first.click()
    assert HOSTILE[0] in page.locator(".pane dd").all_inner_texts()
    assert "replay '<b>out' " in page.inner_text(".pane code")
    assert "No test has a trace" in page.inner_text("#replay")
    assert "One repetition" in page.inner_text(".answers")
    assert page.locator("b").count() == 0


def table(tmp_path, *sessions):
    rows = [
        f"left,{6 + test},0,0,0,{'' if distance is None else distance},{'error' * (distance is None)},{name},{number}"
        for name, number, distances in sessions
        for test, distance in enumerate(distances)
    ]
    header = f"{VARIABLES},min_distance_m,status,generator,repetition"
    return write(tmp_path / "t.csv", "\n".join([header, *rows]))


def report_of(source, tmp_path, monkeypatch):
    monkeypatch.setattr("hairpin.harness.output.charts.write_figures", lambda *_: None)  # tested elsewhere
    return make_report(source, space=write(tmp_path / "s.toml", CUT_IN), out="out").report


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    ("sessions", "expected"),
    [
        (
            [("a", 1, [3, 4]), ("b", 1, [5])],
            ["No violation In 3 tests", "No generator found", "Only for what ran"],
        ),
        ([("a", 1, [None, None]), ("b", 1, [None])], ["No verdict", "3 tests: 1 2 3 recorded as an error"]),
        ([("a", 1, [3, 0, None])], ["1 way to fail 1 of 3 tests", "It had no rival", "One repetition"]),
        ([("a", 1, [0]), ("a", 2, [1])], ["It had no rival", "95% interval of the ways to fail"]),
        ([("a", 1, [0]), ("a", 2, [1]), ("b", 1, [1]), ("b", 2, [0])], ["A tie a and b each found 0.50"]),
        ([("a", 1, [0]), ("b", 1, [None])], ["against none for the next best, b", "One repetition"]),
    ],
    ids=[
        "no violation",
        "only errors",
        "one session",
        "one generator",
        "a tie",
        "one generator has only errors",
    ],
)
def test_empty_cases_read_well(tmp_path, monkeypatch, sessions, expected):
    words = words_of(report_of(table(tmp_path, *sessions), tmp_path, monkeypatch))
    assert [phrase for phrase in expected if phrase not in words] == []
    assert not re.search(r"\b(nan|inf|null)\b|None\.", words)


@pytest.mark.parametrize("distances", [[None], [1]], ids=["an error", "a pass"])
@pytest.mark.extra
def test_the_smallest_reports_work_in_a_browser(tmp_path, monkeypatch, visit, distances):
    page = visit(report_of(table(tmp_path, ("a", 1, distances)), tmp_path, monkeypatch), width=360)
    page.locator("#tests-table a.test").click()
    assert page.inner_text(".pane .status") == {None: "error", 1: "pass"}[distances[0]]
    assert page.locator(".plot").count() == page.locator(".plot svg").count()
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_link_tells_apart_the_tests_of_one_number(tmp_path, monkeypatch):
    path = write(tmp_path / "t.csv", f"test,{VARIABLES},min_distance_m\n1,left,9,0,0,0,3\n1,left,6,0,0,0,0")
    cards = re.search("<article.*</article>", report_of(path, tmp_path, monkeypatch).read_text(), re.DOTALL)[
        0
    ]
    assert 'href="#replay?test=1&amp;row=1"' in cards


@pytest.mark.parametrize(("repetitions", "significant"), [(9, False), (10, True)])
def test_one_test_decides_everywhere(tmp_path, monkeypatch, repetitions, significant):
    """The first always beats the second, which always beats the third."""
    monkeypatch.setattr("hairpin.harness.output.charts.write_figures", lambda *_: None)
    rows = [
        f"left,{6 + 11 * test},0,0,0,{measures if test < found else '1,1,1'},{name},{number}"
        for name, found in (("a", 3), ("b", 2), ("c", 1))
        for number in range(repetitions)
        for test, measures in enumerate(["0,1,1", "1,0,1", "1,1,0"])
    ]
    header = f"{VARIABLES},min_distance_m,time,room,generator,repetition"
    path = write(tmp_path / "t.csv", "\n".join([header, *rows]))
    more = "".join(f'keeps_{name} = {{ measure = "{name}", above = 0.0 }}\n' for name in ("time", "room"))
    options = {"space": write(tmp_path / "s.toml", CUT_IN + more), "out": "out"}
    printed, content = (
        cli("report", path, **options).stdout,
        make_report(path, report=False, **options).to_json(),
    )
    words = words_of(tmp_path / "out" / "report.html")
    pairs = content["statistics"]["distinct"]["pairs"]
    assert content["duels"] == content["mode_duels"] == pairs[:2]
    assert [pair["p"] for pair in pairs] == pytest.approx([2 / 2**repetitions * 3 * 5] * 3)
    assert {pair["significant"] for pair in pairs + content["pairs"]} == {significant}
    for text in (printed, words):
        assert ("a finds significantly more distinct failures than b and c" in text) == significant
        assert ("a finds significantly more ways to fail than b and c" in text) == significant
        assert "3 ways to fail. a found the most, 3.00 a session." in text
        assert ("That could be chance" in text) == ("in fewer than 10 repetitions" in text) != significant
    assert ("How sure Significant" in words) == ("won a 3.00" in words) == significant
    assert ("No clear winner" in words) != significant


def test_a_large_report_says_what_it_sampled(tmp_path, monkeypatch, embedded):
    monkeypatch.setattr(listing, "_MOST_ROWS", 30)
    distances = [0] * 4 + [None] * 40 + [9] * 80 + [0.5] + [9] * 75
    report = report_of(table(tmp_path, *(("a", n, distances[n::4]) for n in range(4))), tmp_path, monkeypatch)
    columns = {column["name"]: column for column in embedded(report, "tests")["columns"]}
    statuses = [columns["status"]["labels"][code] for code in columns["status"]["values"]]
    errors, passes = statuses.count("error"), statuses.count("pass")
    assert len(statuses) <= 40
    assert f"all 4 violations, {errors} of 40 errors and {passes} of 156 passes" in words_of(report)
    distances = np.frombuffer(base64.b64decode(columns["min_distance_m"]["packed"]), "<f8")
    assert 0.5 in distances  # the closest pass is never left out
    assert "4 of 200 tests" in words_of(report)


def test_a_report_while_a_session_runs(tmp_path):
    body = """
        open("begun", "a").write("x")
        while os.path.getsize("begun") > 4 and not os.path.exists("go"):
            time.sleep(0.02)
        return {"min_distance_m": s["gap_m"] - 30, "duration_s": 60}
    """
    begun = write(tmp_path / "begun", "")
    with ThreadPoolExecutor() as pool:
        session = pool.submit(
            run, "random", tests=6, out=tmp_path / "out", report=False, **rig(tmp_path, body)
        )
        try:
            wait_until(lambda: begun.stat().st_size > 4 or session.done())
            assert cli("report", "out").exit_code == 0
        finally:
            write(tmp_path / "go", "")
    assert len(session.result().tests) == 6
    words = words_of(tmp_path / "out" / "report.html")
    assert "ran 4 tests" in words
    assert "The session is unfinished." in words

    names = {"modes", "modes-over-time", "violations", "distinct", "over-time", "closeness", "diameter"}
    figures = tmp_path / "out" / "figures"
    assert {path.name for path in figures.iterdir()} == {
        f"{name}.{kind}" for name in names for kind in ("svg", "png")
    }
    assert Image.open(figures / "over-time.png").size == (1200, 780)


def test_a_backend_that_changed_is_pointed_out(tmp_path):
    record = load_record(table(tmp_path, ("a", 1, [3])), write(tmp_path / "s.toml", CUT_IN))
    edited = replace(record, edits=[{"files": ["rig.py"], "after_tests": 12}])
    assert "rig.py changed after 12 tests" in words_of(results_of(edited, tmp_path, report=True).report)


@pytest.mark.extra
def test_the_pages_of_a_selection_and_its_faults(tmp_path, visit, embedded, point_at):
    rng = np.random.default_rng(0)
    np.save("x.npy", rng.random((60, 8, 8)))
    np.save("p.npy", rng.dirichlet(np.ones(4), 60))
    config = write(
        tmp_path / "c.toml", '[selectors.q]\nuse = "deepgd"\npopulation = 10\noffspring = 10\ngenerations = 5'
    )
    inputs = ImageInputs("x.npy", probabilities="p.npy", features="pixels", classes=HOSTILE)
    selection = select_images(inputs, 6, method="q", config=config, seed=3, out="picks.csv")
    assert "hairpin images report picks.csv" in words_of(selection.report)
    assert "--seed 3" in words_of(selection.report)
    assert selection.report.read_text().count("<figure><img") == 6

    selection.table.assign(label=[HOSTILE[0]] * 2 + [""] * 4).to_csv("picks.csv", index=False)
    partly = report_selection("picks.csv", out="picks.html").report.read_text()
    waiting = re.search('<section id="picks">.*?</section>', partly, re.DOTALL)[0]
    assert [int(re.search(r"\d+", name)[0]) for name in re.findall('alt="(.*?)"', waiting)] == [
        *selection.table["id"][2:]
    ]
    assert "→" not in waiting

    selection.table.assign(label=HOSTILE[0]).to_csv("picks.csv", index=False)
    page = visit(report_selection("picks.csv", out="picks.html").report, width=360)
    wrong = selection.table["predicted"][selection.table["predicted"] != HOSTILE[0]]
    assert sorted(page.locator(".gallery span").all_text_contents()) == sorted(f"{HOSTILE[0]} → " + wrong)
    (chosen,) = selection.front[selection.front["chosen"]].itertuples()
    values = embedded(tmp_path / "picks.html", "front")
    assert len(values) == len(selection.front)
    told = point_at(page, "front", *values[selection.front["chosen"].argmax()][:2])
    assert any(text.startswith(f"Chosen: Gini {chosen.uncertainty:.3g}, ") for text in told)
    assert page.locator("b").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 360
