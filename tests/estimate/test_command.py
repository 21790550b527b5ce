import json

import numpy as np
import pytest
from scipy import stats
from support import at_test, cli, interrupted, rig, write

from hairpin import harness
from hairpin.harness.output.summary import answers, opening
from hairpin.scenarios import InputError

SPACE = """
[variables]
a = { min = -9, max = 9, distribution = "normal", mean = 0, sd = 1 }
b = { min = -9, max = 9, distribution = "normal", mean = 0, sd = 1 }
idle = { values = ["x", "y"] }

[requirements]
clear = { measure = "gap", above = 0 }
"""
TWO_WAYS = 'return {"gap": min(3.3 - s["a"], 3.7 + s["b"]), "duration_s": 60}'
SAFE = 'return {"gap": 50 - s["a"], "progress": 0, "duration_s": 60}'
FIRST, SECOND = stats.norm.sf([3.3, 3.7])


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    folder = tmp_path_factory.mktemp("estimate")
    reference = rig(folder, 'return {"gap": 3.7 + s["b"], "duration_s": 1}', SPACE, "reference")["backend"]
    options = rig(folder, TWO_WAYS, SPACE) | {"reference": reference, "workers": 2}
    return harness.estimate(budget="250m", max_rate="0.2%", out=folder / "out", **options)


def test_an_estimate_gives_the_rate_and_what_makes_it_up(found):
    assert found.low < FIRST + SECOND < found.high < 0.002
    assert found.rate == pytest.approx(FIRST + SECOND, rel=0.15)
    first, second = found.by_mode[:2]
    assert "a >= 3.3" in first["rule"] and "b <= -3.7" in second["rule"]
    assert (first["rate"], second["rate"]) == pytest.approx((FIRST, SECOND), rel=0.3)
    assert sum(mode["rate"] for mode in found.by_mode) == pytest.approx(found.rate)
    assert found.avoidable.low < FIRST < found.avoidable.high and second["avoidable"] < 0.05
    assert list(found.variable_weights) == ["a", "b"]
    assert found.accrual.iloc[-1].tolist() == [len(found.weighted.weights), found.rate, found.low, found.high]
    assert not found.fails_gate() and answers(found)[0].tone == "good"
    assert opening(found).headline in found.report.read_text()


def test_the_folder_gives_the_same_estimate_again(found):
    again = harness.make_report(found.out, report=False).to_json()
    assert {key: again[key] for key in ("rate", "low", "high", "by_mode")} == {
        key: getattr(found, key) for key in ("rate", "low", "high", "by_mode")
    }


def test_a_stopped_estimate_resumes_to_the_same_tests_and_keeps_its_gate(tmp_path, monkeypatch):
    options = rig(tmp_path, TWO_WAYS, SPACE) | {"tests": 70, "max_rate": 1e-6, "report": False}
    with interrupted(monkeypatch, at_test(40)):
        harness.estimate(out=tmp_path / "cut", **options)
    resumed = harness.resume(tmp_path / "cut", report=False)
    whole = harness.estimate(out=tmp_path / "whole", **options)
    assert np.array_equal(resumed.record.points, whole.record.points)
    assert resumed.interval == whole.interval
    assert cli("resume", tmp_path / "cut").exit_code == 1


def test_the_gate_says_how_many_more_tests_it_needs_and_passes_with_them(tmp_path):
    options = rig(tmp_path, SAFE, SPACE) | {"out": tmp_path / "out"}
    first = cli("estimate", "--plain", "--json", tests=30, max_rate="1/20", **options)
    content = json.loads(first.stdout)
    assert (first.exit_code, content["rate"], content["tests"], content["by_mode"]) == (1, None, 30, [])
    assert content["high"] == pytest.approx(1 - 0.025 ** (1 / 30))
    assert f"About {content['more_tests']} more tests" in first.stderr
    tests = 30 + content["more_tests"]
    with pytest.raises(InputError, match="never overwritten"):
        harness.estimate(out=tmp_path / "out", tests=30)
    with pytest.raises(InputError, match="an estimate with another --seed"):
        harness.estimate(out=tmp_path / "out", tests=tests, seed=5)
    more = harness.estimate(out=tmp_path / "out", tests=tests, report=False)
    assert not more.fails_gate() and tests < 100
    assert more.high == pytest.approx(1 - 0.0125 ** (1 / tests))  # a second look is held to more


@pytest.mark.parametrize(
    ("body", "space", "code", "reason"),
    [
        (
            SAFE,
            f'target = "clear"\ngate = "moves"\n{SPACE}moves = {{ measure = "progress", above = 0.5 }}',
            1,
            "moves",
        ),
        (f'if s["idle"] == "x":\n    return {{"status": "error"}}\n{SAFE}', SPACE, 1, "Mend the rig"),
        ('return {"status": "invalid"}', SPACE, 3, "No test gave a verdict"),
        (SAFE, f'sample = "drives.csv"\n{SPACE}', 1, "more than 3 rows"),
    ],
)
def test_the_gate_is_not_green_without_proof(tmp_path, body, space, code, reason):
    write(tmp_path / "drives.csv", "idle\nx\ny\nx\n")
    options = rig(tmp_path, body, space) | {"max_errors": 0, "retries": 0, "report": False}
    found = harness.estimate(tests=60, plain=True, max_rate=0.2, out=tmp_path / "out", **options)
    assert found.decide_rate()[0] == found.to_json()["gate"]["exit_code"] == code
    assert reason in found.decide_rate()[1]


@pytest.mark.parametrize("limit", ["0", "5", "nan", "often", "1/0"])
def test_a_wrong_limit_is_refused_before_anything_runs(tmp_path, limit):
    with pytest.raises(InputError, match="--max-rate"):
        harness.estimate(max_rate=limit, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_only_random_tests_give_a_rate(tmp_path):
    options = rig(tmp_path, 'return {"gap": 7 - s["a"], "duration_s": 1}', SPACE)
    random = harness.run("random", tests=40, out=tmp_path / "random", report=False, **options)
    violations = int((random.tests["status"] == "violation").sum())
    exact = stats.binomtest(violations, 40).proportion_ci()
    wanted = pytest.approx({"rate": violations / 40, "low": exact.low, "high": exact.high})
    assert {key: random.to_json()[key] for key in ("rate", "low", "high")} == wanted
    assert "hairpin estimate" in " ".join(opening(random).lines)

    random.tests[["a", "b", "idle"]].to_csv(table := tmp_path / "rows.csv", index=False)
    printed = cli("evaluate", table, "--independent", "--json", out=tmp_path / "ran.csv", **options)
    assert {key: json.loads(printed.stdout)[key] for key in ("rate", "low", "high")} == wanted
    assert harness.make_report(tmp_path / "ran-runs", report=False).plain_rate.to_json() == wanted

    assert not harness.evaluate(table, **options).attrs
    assert harness.run("art", tests=10, out=tmp_path / "art", report=False, **options).plain_rate is None
