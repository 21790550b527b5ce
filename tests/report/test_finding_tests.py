"""The way from a map's cell or a filter to a test and back, in a real browser, and the report of a regression check."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import at_test, cli, interrupted, write

from hairpin.harness import explain, export, make_report, regress, run
from hairpin.harness.output.page.cards import mode_cards
from hairpin.scenarios import InputError
from hairpin.scenarios.constraints import read_constraints

pytestmark = pytest.mark.extra

SPACE = """
[variables]
weather = { values = [0, 1, 2], labels = ["clear", "soft rain", "hard rain"] }
gap_m = { min = 5.0, max = 60.0 }
speed = { min = 0.0, max = 0.7 }
"cars ahead" = { min = -3, max = 6, integer = true }
side = { values = ["left", "it's right"] }
lit = { values = [false, true] }
grip = { min = 0.0, max = 3.0, step = 0.1 }
drift = { min = 1e-6, max = 1e-2, log = true }
lanes = { values = [2] }
[requirements]
safe = { measure = "room", above = 0.0 }
"""
RIG = """
from hairpin.scenarios import Backend, Run
class Rig(Backend):
    clock = "simulated"
    def run(self, s, seed):
        if s["speed"] > %s:
            return Run({}, 1.0, "exit code 139")
        return Run({"room": s["gap_m"] - %s * (s["weather"] == 2)}, 60.0)
"""
ROWS_OF = """(filters) => filters.map((filter) => {
    try {
        const { holds } = compileFilter(filter, listing.filterable);
        return [...listing.numbers.values].filter((_, row) => holds(row));
    } catch (error) {
        return error instanceof FilterError ? error.message : null;
    }
})"""


def backend(folder, name, crashes_above, needs):
    return f"python:{write(folder / f'{name}.py', RIG % (crashes_above, needs))}:Rig"


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    home = tmp_path_factory.mktemp("finding")
    options = {"backend": backend(home, "rig", 0.56, 30), "space": write(home / "s.toml", SPACE)}
    return run("random", tests=150, max_errors=0, retries=0, out=home / "out", **options)


@pytest.fixture(scope="module")
def page(results, long_visit):
    return long_visit(results.report)


def listed(page):
    return [int(text) for text in page.locator("#tests-table a.test").all_inner_texts()]


def random_condition(rng, depth=2):
    def pick(*options):
        return options[rng.integers(len(options))]

    def number(depth):
        if depth < 0 or rng.random() < 0.3:
            return pick(
                "gap_m",
                "speed",
                "`cars ahead`",
                "grip",
                "Drift",
                "lanes",
                "weather",
                "lit",
                "2",
                "0",
                ".5",
                "1e1",
            )
        a, b = number(depth - 1), number(depth - 1)
        exact = pick("abs", "sign", "floor", "ceil", "trunc", "round", "sqrt")
        return pick(
            f"{a} {pick('+', '-', '*', '/', '//', '%', '×')} {b}",
            f"({a} {pick('+', '-')} {b})",
            f"-{a}",
            f"{pick('-', '')}floor({a}) ** 2",
            f"{exact}({a})",
            f"{pick('min', 'max', 'fmod')}({a}, {b})",
            f"({a} if {number(-1)} {sign()} {number(-1)} else {b})",
        )

    def sign():
        return pick("<", "<=", ">", ">=", "==", "!=", "≤", "≠")

    if depth > 0 and rng.random() < 0.6:
        a, b = random_condition(rng, depth - 1), random_condition(rng, depth - 1)
        return pick(f"{a} and {b}", f"{a} or {b}", f"not {a}", f"({a} or {b})", f"not ({a} and {b})")
    rounded = pick("exp", "log", "log10", "sin", "cos", "tan", "asin", "acos", "atan", "radians", "degrees")
    return pick(
        *[f"{number(depth)} {sign()} {number(depth)}"] * 3,
        f"{number(0)} {sign()} {number(depth)} {sign()} {number(0)}",
        f"{pick(f'{rounded}(speed)', 'atan2(speed, grip)', 'hypot(speed, grip)', 'pow(speed, grip)')} < pi / 7",
        f"weather {sign()} {pick('1', repr('hard rain'), repr('Soft Rain'), repr('fog'))}",
        f"side {pick('==', '!=', '<')} {pick(repr('left'), repr('it' + chr(39) + 's right'))}",
        f"weather {pick('in', 'not in')} ['clear', 2]",
        "(weather, side) in [(0, 'left'), ('hard rain', 'left')]",
        pick("lit", "lit == true", "lit != False", "grip in (0.1, 0.3, 2)", "gap > 1"),
    )


def test_a_filter_means_what_a_constraint_means(page, results):
    rng, record = np.random.default_rng(0), results.record
    filters, expected = [], []
    for text in (random_condition(rng) for _ in range(400)):
        try:
            (constraint,) = read_constraints([text], record.space.variables, "test")
            rows = record.tests["test"][constraint.holds(record.points)].tolist()
        except InputError as error:
            if "names no variable" in str(error):
                continue
            rows = "refused"
        filters.append(text)
        expected.append(rows)
    found = ["refused" if isinstance(rows, str) else rows for rows in page.evaluate(ROWS_OF, filters)]
    assert [text for text, a, b in zip(filters, found, expected, strict=True) if a != b] == []
    assert expected.count("refused") > 20
    assert sum(0 < len(rows) < 150 for rows in expected if rows != "refused") > 150


def test_a_filter_takes_what_people_type(page, results):
    tests = results.tests
    exact = tests["gap_m"][7].item()
    meanings = {
        "weather!=hard rain": "weather != 2",
        "Weather = Hard Rain AND gap_m<20": "weather == 2 and gap_m < 20",
        "weather in [clear, soft rain] status=pass": "weather < 2 and status == 'pass'",
        'rain gap_m<22 weather="hard rain" generator=random': "weather == 2 and gap_m < 22",
        "side == it's right or weather == “clear”": "side != 'left' or weather == 0",
        "'code 139'": "status == 'error'",
        "mode == 1 && room < -9": "status == 'violation' and room < -9",
        "status == invalid": "test < 0",
        "17": "test == 17",
        f"gap_m == {exact!r}": "test == 8",
    }
    meanings |= {rule: rule for rule in page.locator(".mode .rule code").all_inner_texts()}
    assert page.evaluate(ROWS_OF, [*meanings]) == [
        tests.query(own)["test"].tolist() for own in meanings.values()
    ]
    slips = {
        "wether == 'clear'": "There is no column 'wether'. Did you mean 'weather'?",
        "wether": "Did you mean 'weather'?",
        "weather != hard rian": "weather is never 'hard'. Did you mean 'hard rain'?",
        "gap_m < 1,5": "decimal point",
        "gap_m < 12m": "Leave units out",
        "gap_m <": "not complete",
        "gap_m": "is a value, not a condition",
        "side == 'left": "Close the quote",
        "(" * 9000: "nested too deeply",
    }
    for message, words in zip(page.evaluate(ROWS_OF, [*slips]), slips.values(), strict=True):
        assert words in message
    page.fill("#filter-text", "wether=clear")
    assert "Did you mean 'weather'?" in page.inner_text("#filter-message")
    assert (page.get_attribute("#filter-text", "aria-invalid"), listed(page)) == ("true", [])
    page.fill("#filter-text", "")


def test_each_cell_of_the_map_counts_its_own_list(page, results):
    status = results.tests.set_index("test")["status"]
    assert page.locator("#map a.spoilt").count() > 0  # it opens on where the errors lie
    for across, up in [("gap_m", "speed"), ("weather", "cars ahead"), ("grip", "drift"), ("side", "lit")]:
        page.select_option("#map-x", label=across)
        page.select_option("#map-y", label=up)
        cells = page.locator("#map a").evaluate_all(
            "(all) => all.map((a) => [new URLSearchParams(a.hash.split('?')[1]).get('filter'), a.textContent])"
        )
        lists = page.evaluate(ROWS_OF, [rule for rule, _ in cells])
        assert sorted(test for own in lists for test in own) == status.index.tolist()
        for (_, text), own in zip(cells, lists, strict=True):
            failed, errors = ((status[own] == kind).sum() for kind in ("violation", "error"))
            assert text.removesuffix("s") == f"{failed} of {len(own)}" + f" {errors} error" * bool(errors)


def test_a_card_has_the_fix_that_explain_verified(results, tmp_path):
    folder, example = shutil.copytree(results.out, tmp_path / "copy"), int(results.modes["example"][0])
    fix = explain(folder, test=example, write=False).fixes.query("verified").iloc[0]
    (card,) = mode_cards(make_report(folder, report=False), 1)
    assert (card.fixed_test, [*re.findall(r"(\w+) = ", card.fix)]) == (example, [*fix["set"]])


def test_the_address_and_the_focus_follow_the_work(page, results, visit):
    def focused():
        """What has the focus, if it can be seen."""
        return page.evaluate("""() => {
            const own = document.activeElement, { x, y, height } = own.getBoundingClientRect();
            return own.contains(document.elementFromPoint(x + 4, y + height / 2)) && own.textContent;
        }""")

    page.select_option("#map-x", label="gap_m")
    page.select_option("#map-y", label="speed")
    page.focus("#map-y")
    for key in ("Tab", "ArrowRight", "ArrowDown"):
        page.keyboard.press(key)
    cell = focused()
    page.keyboard.press("Enter")
    inside = results.tests.query("16 <= gap_m < 27 and 0.42 <= speed < 0.56")["test"].tolist()
    assert sorted(shown := listed(page)) == inside
    assert focused() == str(shown[0])
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    assert (page.inner_text(".pane h3").split()[1], focused()) == (str(shown[1]), "Scenario and measures")

    colleague = visit(results.report, width=390, view="#" + page.url.partition("#")[2])
    assert (colleague.inner_text(".pane h3").split()[1], listed(colleague)) == (str(shown[1]), shown)
    assert colleague.locator("#map a").all_text_contents() == page.locator("#map a").all_text_contents()
    assert 0 <= colleague.locator("#replay").bounding_box()["y"] < 60

    page.keyboard.press("Escape")
    page.wait_for_url(re.compile("#tests"))
    assert focused() == str(shown[1])
    page.go_back()
    assert (focused(), page.input_value("#filter-text"), len(listed(page))) == (cell, "", 20)
    page.go_forward()
    assert listed(page) == shown
    page.go_forward()
    assert page.inner_text(".pane h3").split()[1] == str(shown[1])


@pytest.mark.parametrize("is_stopped", [False, True])
def test_a_regression_check_shows_each_change_beside_the_old_result(results, visit, monkeypatch, is_stopped):
    monkeypatch.setattr("hairpin.harness.output.charts.write_figures", lambda *_: None)
    options = {"backend": backend(Path(), "new", 0.45, 45), "tests": 0, "max_errors": 0, "report": False}
    if is_stopped:
        with interrupted(monkeypatch, at_test(100)):
            regress(results.out, out="new", **options)
    else:
        regress(results.out, out="new", **options)
    printed, tests = cli("report", "new").stdout, make_report("new", report=False).tests
    assert export("new", "new.csv")["test"].tolist() == tests["test"].tolist()
    page = visit(Path("new/report.html"))
    headline = page.inner_text("h1")
    assert headline in " ".join(printed.split())
    assert page.inner_text("#verdict > strong") == ("Unfinished" if is_stopped else "Failed")
    assert ("The check is unfinished. So far" in headline) == is_stopped

    passed = (tests["weather"] != 2) | (tests["gap_m"] > 30)
    errors = tests["status"] == "error"
    crashing, failing = (
        tests["test"][passed & now].tolist() for now in (errors, tests["status"] == "violation")
    )
    changes = [row.split("\t")[:2] for row in page.locator("#changed tbody tr").all_inner_texts()]
    assert [int(test) for test, change in changes if change == "Newly crashing"] == crashing
    assert [int(test) for test, change in changes if change in ("Newly failing", "May be new")] == failing
    assert f"{len(crashing)} tests that passed before now crash" in headline
    assert f"In all, {errors.sum()} tests have none" in headline
    assert f"{errors.sum()} tests ended in an error" in page.inner_text("#summary")
    assert page.inner_text("#errors .error p").startswith(f"{errors.sum()} tests:")
    filters = ["change == newly crashing", "old_status == pass and room <= 0"]
    assert page.evaluate(ROWS_OF, filters) == [crashing, failing]

    page.click(f"#changed [data-test='{failing[-1]}']")
    assert page.locator(".pane .status").all_inner_texts() == ["violation", "pass"]
    gap = tests["gap_m"][tests["test"] == failing[-1]].item()
    assert float(page.locator(".pane").last.locator("dd").last.inner_text()) == pytest.approx(
        gap - 30, rel=1e-5
    )
