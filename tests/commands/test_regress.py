import pandas as pd
import pytest
from support import CUT_IN, at_test, cli, cli_json, interrupted, rig, write

from hairpin.harness import make_report, regress, replay, resume, run, train_oracle
from hairpin.scenarios import InputError

SPACE = "[variables]\n" + "".join(f"{name} = {{ min = 0.0, max = 1.0 }}\n" for name in "abcdef")
SPACE += (
    '[requirements]\nbrakes = { measure = "late", below = 1 }\nsteers = { measure = "wide", below = 1 }\n'
)
OLD = 'return {"late": s["a"] > 0.9, "wide": s["b"] < 0.1, "duration_s": 60}'
# Mends `steers`, and breaks `brakes` in a second, separate place.
NEW = 'return {"late": s["a"] > 0.9 or (s["c"] > 0.85 and s["d"] < 0.1), "wide": 0, "duration_s": 60}'
FLAKY = 'import random\nreturn {"late": random.random() < 0.4, "wide": 0, "duration_s": 60}'


def backend(tmp_path, body):
    return rig(tmp_path, body, SPACE, name="new")["backend"]


@pytest.fixture
def old(tmp_path):
    return run("random", tests=400, out="old", report=False, **rig(tmp_path, OLD, SPACE))


def was_passing(tests):
    return (tests["a"] <= 0.9) & (tests["b"] >= 0.1)


def in_new_region(tests):
    return (tests["c"] > 0.85) & (tests["d"] < 0.1)


def test_both_stages_find_the_planted_change(tmp_path, old):
    result = regress("old", backend=backend(tmp_path, NEW), tests=400, out="new")
    found, changes = result.to_json(), result.changes
    assert (
        len(found["observed"]["newly_failing"]) == (was_passing(old.tests) & in_new_region(old.tests)).sum()
    )
    assert (
        len(found["observed"]["newly_passing"])
        == ((old.tests["b"] < 0.1) & (old.tests["a"] <= 0.9) & ~in_new_region(old.tests)).sum()
    )
    truly = was_passing(result.newly_failing) & in_new_region(result.newly_failing)
    assert truly.mean() > 0.9
    assert truly.sum() > 5 * 400 * 0.015 * 0.81
    assert (found["rerun"], found["new_tests"], len(result.tests)) == (400, 400, 800)
    assert changes["runs"].eq(3).all()
    regions = result.regions.groupby("change").first()
    assert set(regions.loc["newly_failing", "variables"]) == {"c", "d"}
    assert regions.loc["newly_passing", "variables"][0] == "b"
    inferred = changes.query("evidence == 'inferred' and change == 'newly_failing'").iloc[0]
    assert replay("new", int(inferred["test"])).scenario == inferred["scenario"]
    assert "observed on both versions" in result.report.read_text()
    assert make_report("new", report=False).newly_failing.equals(result.newly_failing)


def test_a_threshold_that_moved(tmp_path):
    body = 'return {{"late": s["a"] + s["b"] > {}, "wide": 0, "duration_s": 60}}'
    run("random", tests=600, out="old", report=False, **rig(tmp_path, body.format(1.5), SPACE))
    result = regress("old", backend=backend(tmp_path, body.format(1.4)), tests=300, report=False)
    inferred = pd.DataFrame(result.to_json()["inferred"]["newly_failing"])
    assert len(inferred) > 3 * 300 * 0.055
    assert (inferred["a"] + inferred["b"]).between(1.4, 1.5).mean() > 0.9


def test_a_pure_fix_passes_the_gate(tmp_path):
    run("random", tests=120, out="old", report=False, **rig(tmp_path, OLD, SPACE))
    result = regress(
        "old", backend=backend(tmp_path, OLD.replace('s["b"] < 0.1', "0")), tests=400, report=False
    )
    assert len(result.newly_passing)
    assert not result.fails_gate()


def test_the_gate_closes_on_an_old_failure_that_breaks_more(tmp_path, old):
    worse = OLD.replace('s["b"] < 0.1', 's["b"] < 0.1 or s["a"] > 0.95')
    result = cli("regress", "old", "--fail-on-violation", backend=backend(tmp_path, worse), tests=0)
    assert result.exit_code == 1
    assert "now breaking more requirements" in result.stdout


def test_the_gate_does_not_open_unchecked(tmp_path, old):
    short = cli("regress", "old", "--fail-on-violation", backend=backend(tmp_path, OLD), budget="5m")
    assert (short.exit_code, "none that passed before" in short.stdout) == (2, True)
    options = {"backend": backend(tmp_path, "raise OSError"), "tests": 0, "retries": 0, "max_errors": 0}
    assert cli("regress", "old", "--fail-on-violation", **options).exit_code == 3


def test_old_tests_that_met_an_outage_run_again(tmp_path, old):
    outage = f"drive.calls = getattr(drive, 'calls', 0) + 1\nassert drive.calls > 4\n{OLD}"
    assert (
        regress("old", backend=backend(tmp_path, outage), tests=0, retries=0, report=False).findings["rerun"]
        == 400
    )


@pytest.mark.parametrize("chance", [0.5, 0.9])
def test_other_luck_for_the_same_seeds_is_not_blamed(tmp_path, chance):
    body = FLAKY.replace("random.random() < 0.4", f"random.Random(seed + SHIFT).random() < {chance}")
    run("random", tests=200, out="old", report=False, **rig(tmp_path, body.replace("SHIFT", "0"), SPACE))
    result = regress("old", backend=backend(tmp_path, body.replace("SHIFT", "1")), tests=0, report=False)
    assert len(result.changes) > 20
    assert result.newly_failing.empty
    assert result.newly_passing.empty


def test_a_pool_that_lacks_some_old_tests(tmp_path, old, caplog):
    old.tests.head(150).to_csv("half.csv", index=False)
    assert regress("old", backend="recorded:half.csv", tests=0, report=False).findings["rerun"] == 150
    assert "lacks 250 tests" in caplog.text


def test_nothing_changed(tmp_path, old):
    result = cli_json("regress", "old", "--fail-on-violation", backend=backend(tmp_path, OLD), tests=200)
    assert result["newly_failing"] == result["newly_passing"] == []
    assert result["violations"] > 0


def test_the_gate_closes_on_a_new_failure(tmp_path, old):
    result = cli("regress", "old", "--fail-on-violation", backend=backend(tmp_path, NEW), tests=0)
    assert result.exit_code == 1
    assert "0 new tests" in result.stdout


def test_old_failures_come_first_within_the_budget(tmp_path, old):
    result = regress("old", backend=backend(tmp_path, OLD), budget="20m", report=False)
    assert result.tests["status"].tolist() == ["violation"] * 20
    assert result.tests[["late", "wide"]].head(3).drop_duplicates().shape[0] == 3


def test_a_flaky_backend_is_not_blamed_on_the_release(tmp_path):
    # The flakes come from a generator that is seeded once, so the test is repeatable and the runs are not.
    flaky = FLAKY.replace(
        "import random", "random = drive.__dict__.setdefault('rng', __import__('random').Random(SEED))"
    )
    run("random", tests=150, out="old", report=False, **rig(tmp_path, flaky.replace("SEED", "1"), SPACE))
    result = regress(
        "old", backend=backend(tmp_path, flaky.replace("SEED", "2")), tests=0, workers=1, report=False
    )
    assert result.changes["evidence"].eq("flaky").all()
    assert len(result.changes) > 50
    assert result.findings["drift_p"] > 0.05


def test_the_same_simulator_repeats_its_verdicts():
    run("random", tests=100, out="old", report=False)
    assert regress("old", backend="sim", tests=0, report=False).changes.empty
    careful = regress("old", backend="sim", driver="careful", tests=0, report=False)
    assert len(careful.newly_passing) > 5 * len(careful.newly_failing)


def test_a_stopped_check_resumes_to_the_same_end(tmp_path, old, monkeypatch):
    options = {"backend": backend(tmp_path, NEW), "tests": 60, "report": False}
    unbroken = regress("old", **options)
    with interrupted(monkeypatch, at_test(520)):
        regress("old", out="new", **options)
    assert resume("new", report=False).findings == unbroken.findings


def test_several_rigs_observe_the_same_changes(tmp_path, old):
    one, three = (
        regress("old", backend=backend(tmp_path, NEW), tests=30, workers=n, report=False) for n in (1, 3)
    )
    assert three.findings["new_tests"] == 30
    assert three.to_json()["observed"] == one.to_json()["observed"]


def test_too_few_failures_still_get_stage_one(tmp_path):
    run("random", tests=12, out="old", report=False, **rig(tmp_path, OLD, SPACE))
    result = cli("regress", "old", backend=backend(tmp_path, NEW), tests=50)
    assert "too few to train an oracle" in result.stderr
    assert "Ran 12 of 12 old tests again, 0 new tests" in result.stdout


def test_a_folder_from_another_space(tmp_path, old, caplog):
    narrower = write(tmp_path / "narrow.toml", SPACE.replace("a = { min = 0.0", "a = { min = 0.5"))
    result = regress("old", backend=backend(tmp_path, OLD), space=narrower, tests=0, report=False)
    assert len(result.tests) == (old.tests["a"] >= 0.5).sum()
    assert "comes from another space" in caplog.text
    with pytest.raises(InputError, match=r"another space .* without the variable side"):
        regress("old", backend=backend(tmp_path, OLD), space=write(narrower, CUT_IN))


def test_an_oracle_from_a_stored_suite(old):
    oracle = train_oracle("old")
    middle = dict.fromkeys("abcdef", 0.5)
    predicted = oracle.predict([middle, middle | {"a": 0.97}, middle | {"b": 0.03}]) > 0.5
    assert predicted.to_numpy().tolist() == [[False, False], [True, False], [False, True]]
    assert oracle.held_out == 80
