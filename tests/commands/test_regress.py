import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from support import CUT_IN, at_test, cli, cli_json, interrupted, rig, write

from hairpin.harness import explain, make_report, regress, replay, resume, run, train_oracle
from hairpin.harness.store.log import Asked, Ended
from hairpin.harness.store.store import Store
from hairpin.scenarios import InputError

SPACE = "[variables]\n" + "".join(f"{name} = {{ min = 0.0, max = 1.0 }}\n" for name in "abcdef")
SPACE += (
    '[requirements]\nbrakes = { measure = "late", below = 1 }\nsteers = { measure = "wide", below = 1 }\n'
)
OLD = '{"late": a > 0.9, "wide": b < 0.1}'
# Mends `steers`, and breaks `brakes` in a second, separate place.
NEW = '{"late": a > 0.9 or (c > 0.85 and d < 0.1), "wide": 0}'

STOPPING = """
[variables]
speed = { min = 10.0, max = 30.0 }
gap = { min = 10.0, max = 60.0 }
[requirements]
stops = { measure = "room", above = 0.0 }
"""
ROOM = "gap - speed**2 / 20"
# `luck` follows from the seed alone. `noise` does not, but is the same in each run of a test file.
BACKEND = """
import random
from hairpin.scenarios import Backend, Run

class Rig(Backend):
    clock = "simulated"

    def __init__(self, setup):
        super().__init__(setup)
        self.noise = random.Random({name!r})

    def run(self, scenario, seed):
        answer = eval(CODE, dict(scenario, seed=seed, luck=random.Random(seed), noise=self.noise, Run=Run))
        return answer if isinstance(answer, Run) else Run(answer, 60.0)

CODE = compile({answer!r}, "answer", "eval")
"""
RELEASED = Path(__file__).parent / "regress-format-1"


def backend(answer, name="new"):
    """In this process, which is many times quicker than a function."""
    path = write(Path(f"{name}.py").resolve(), BACKEND.format(answer=answer, name=name))
    return f"python:{path}:Rig"


def stopping(room, name="new"):
    return backend(f'{{"room": {room}}}', name)


def suite(on, tests, space=SPACE, out="old", **options):
    file = write(Path("space.toml"), space)
    return run("random", backend=on, space=file, tests=tests, out=out, report=False, **options)


def check(on, tests=0, old="old", **options):
    return regress(old, backend=on, tests=tests, report=False, **options)


def exit_code(results):
    return results.gate.decide()[0]


def in_junit(results, **options):
    """The tests that fail or are errors. The gate's own case is 0."""
    file, found = f"{results.out}.xml", {}
    assert cli("export", results.out, out=file, **options).exit_code == 0
    for case in ElementTree.parse(file).iter("testcase"):
        for tag in {child.tag for child in case} & {"failure", "error"}:
            found.setdefault(tag, []).append(int(f"{case.get('name')} 0".split()[1]))
    return found


def room(tests):
    return tests["gap"] - tests["speed"] ** 2 / 20


@pytest.fixture
def old():
    return suite(backend(OLD, "old"), 400)


@pytest.fixture
def stops():
    return suite(stopping(ROOM, "old"), 30, STOPPING)


def was_passing(tests):
    return (tests["a"] <= 0.9) & (tests["b"] >= 0.1)


def in_new_region(tests):
    return (tests["c"] > 0.85) & (tests["d"] < 0.1)


# What is called new


def test_a_finished_check_is_still_finished_under_another_target():
    suite(backend(OLD, "old"), 10)
    assert not make_report(check(backend(OLD)).out, target=["steers"], report=False).record.unfinished


@pytest.mark.parametrize(
    ("before", "now", "is_new"),
    [
        ("'car'", "'pedestrian' if speed > 27 else 'car'", True),
        ("'car'", "'car'", False),
        ("'KeyError at a.py:7'", "'KeyError at a.py:9'", False),
        ("None", "'car'", False),
        ("str(noise.random())", "str(noise.random())", False),
    ],
)
def test_a_failure_with_a_signature_that_the_old_version_never_gave_is_new(before, now, is_new):
    old = suite(backend(f'Run({{"room": {ROOM}}}, 60.0, signature={before})', "old"), 40, STOPPING).tests
    found = check(backend(f'Run({{"room": {ROOM}}}, 60.0, signature={now})'))
    planted = ((room(old) <= 0) & (old["speed"] > 27)).sum() if is_new else 0
    assert exit_code(found) == is_new
    assert list(found.changes["change"]) == ["failing_differently"] * planted
    assert len(in_junit(found).get("failure", ())) == planted


def test_both_stages_find_the_planted_change(old):
    result = regress("old", backend=backend(NEW), tests=300, out="new")
    found, tests = result.to_json(), old.tests
    assert sorted(result.newly_failing["a"]) == sorted(tests["a"][was_passing(tests) & in_new_region(tests)])
    assert (
        len(found["newly_passing"])
        == ((tests["b"] < 0.1) & (tests["a"] <= 0.9) & ~in_new_region(tests)).sum()
    )
    assert found["observed"]["newly_failing"] == found["newly_failing"]
    unsettled = result.unsettled
    truly = was_passing(unsettled) & in_new_region(unsettled)
    assert truly.mean() > 0.8
    assert truly.sum() > 5 * 300 * 0.015 * 0.81
    assert found["inferred"]["newly_failing"]
    assert all(scenario in found["unsettled"] for scenario in found["inferred"]["newly_failing"])
    assert (found["rerun"], found["new_tests"], len(result.tests)) == (400, 300, 700)
    assert result.changes["runs"].max() == 3
    regions = result.regions.groupby("change").first()
    assert set(regions.loc["newly_failing", "variables"]) == {"c", "d"}
    assert regions.loc["newly_passing", "variables"][0] == "b"
    one = result.changes.query("evidence == 'unsettled'").iloc[0]
    assert replay("new", int(one["test"])).scenario == one["scenario"]
    assert "observed on both versions" in result.report.read_text()
    assert make_report("new", report=False).newly_failing.equals(result.newly_failing)


def test_the_old_backend_settles_a_threshold_that_moved():
    moved = '{{"late": a + b > {}, "wide": 0}}'
    suite(before := backend(moved.format(1.5), "old"), 300)
    result = check(backend(moved.format(1.4)), 150, old_backend=before)
    sums = result.tests["a"] + result.tests["b"]
    assert sorted(result.newly_failing["a"]) == sorted(result.tests["a"][sums.between(1.4, 1.5)])
    assert sums[300:].between(1.4, 1.5).sum() > 3 * 150 * 0.055
    assert result.unsettled.empty


@pytest.mark.parametrize(("was_there", "settled"), [(True, 0), (False, 1)])
def test_a_region_that_the_old_suite_missed_is_unsettled_until_the_old_backend_runs(was_there, settled):
    missed = "-5 if 10.5 < speed < 14 and 42 < gap < 52 else " + ROOM
    before = stopping(missed if was_there else ROOM, "old")
    tests = suite(before, 40, STOPPING, seed=12).tests
    assert not (tests["speed"].between(10.5, 14) & tests["gap"].between(42, 52)).any()
    alone = check(stopping(missed), 120)
    assert (exit_code(alone), len(alone.newly_failing)) == (3, 0)
    assert len(alone.unsettled) == (alone.tests["room"] == -5).sum() > 0
    assert (room(alone.unsettled) > 20).all()
    assert in_junit(alone) == {"error": alone.tests["test"][alone.tests["room"] == -5].tolist()}
    both = check(stopping(missed), 120, old_backend=before)
    assert (exit_code(both), len(both.unsettled)) == (settled, 0)
    assert len(both.newly_failing) == settled * (both.tests["room"] == -5).sum()


def test_a_rare_failure_far_from_the_old_ones_is_no_fluke():
    seeds = suite(backend('{"late": a > 0.8, "wide": 0}', "old"), 100).record.details["seed"].tolist()
    never_before = f"a < 0.2 and seed not in {seeds} and luck.random() < 0.2"
    result = check(backend(f'{{"late": a > 0.8 or {never_before}, "wide": 0}}'), 100)
    rare = result.tests.query("status == 'violation' and a < 0.2")
    assert exit_code(result) == 3
    assert set(rare["a"]) <= set(result.unsettled["a"])


def test_an_old_region_excuses_no_violation_that_the_shrunk_margins_explain():
    tests = suite(stopping(ROOM, "old"), 40, STOPPING, seed=12).tests
    loss = 0.99 * room(tests)[room(tests) > 0].min()
    result = check(stopping(f"{ROOM} - {loss}"), 200)
    new = result.tests[room(result.tests).between(0, loss)]
    assert (exit_code(result), len(result.newly_failing)) == (3, 0)
    assert set(new["gap"]) <= set(result.unsettled["gap"])


def test_a_pure_fix_passes_the_gate():
    suite(backend(OLD, "old"), 120)
    result = check(backend(OLD.replace("b < 0.1", "0")), 200)
    assert len(result.newly_passing)
    assert not result.fails_gate()


def test_a_failure_that_a_mended_one_had_hidden_is_not_new_but_a_swapped_one_is():
    suite(backend('{"late": a > 0.7 and b >= 0.2, "wide": b < 0.2}', "old"), 150)
    assert exit_code(check(backend('{"late": a > 0.7, "wide": 0}', "mended"))) == 0
    swapped = '{"late": a > 0.7 and b >= 0.2 or a < 0.3 and b < 0.2, "wide": 0}'
    assert exit_code(check(backend(swapped, "swapped"))) == 1


def test_the_gate_closes_on_an_old_failure_that_breaks_more(old):
    worse = backend(OLD.replace("b < 0.1", "b < 0.1 or a > 0.95"))
    result = cli("regress", "old", "--fail-on-violation", backend=worse, tests=0)
    assert result.exit_code == 1
    assert "now failing in a new way" in result.stdout
    assert "0 new tests" in result.stdout


def test_nothing_changed(old):
    result = cli_json("regress", "old", "--fail-on-violation", backend=backend(OLD), tests=150)
    assert result["newly_failing"] == result["newly_passing"] == result["unsettled"] == []
    assert result["known_failures"] > 0


def test_one_changed_test_is_enough_on_a_steady_rig(stops):
    gap = stops.tests["gap"][room(stops.tests) > 0].iloc[0]
    result = check(stopping(f"-1 if gap == {gap} else {ROOM}"))
    assert (exit_code(result), result.newly_failing["gap"].tolist()) == (1, [gap])


def test_an_old_backend_that_is_the_new_version_excuses_nothing(stops):
    worse = stopping(f"-1 if gap == {stops.tests['gap'].max()} else {ROOM}")
    result = check(worse, old_backend=worse)
    assert result.fails_gate()
    assert "old backend fails" in result.gate.doubt


def test_a_wrong_old_backend_is_refused_before_any_run(stops):
    for flag, value in (("old_backend", "nothing"), ("old_driver", "careful")):
        with pytest.raises(InputError, match=f"--{flag.replace('_', '-')}"):
            check(stopping(ROOM), out="new", **{flag: value})
    assert not Path("new").exists()


# Every run of the old version


def test_the_passes_of_a_random_prior_are_evidence():
    suite(stopping(ROOM, "old"), 3, STOPPING, prior=60)
    result = check(stopping("-speed"), 10)
    assert result.findings["old_tests"] == 63
    assert exit_code(result) == 1
    assert len(result.newly_failing) == (room(result.tests[:63]) > 0).sum()


def test_late_tests_repeats_and_checks_on_the_own_backend_are_evidence():
    before = stopping(f"{ROOM} + luck.random()", "old")
    tests = run(
        "random",
        backend=before,
        space=write(Path("s.toml"), STOPPING),
        budget="12.5m",
        out="old",
        report=False,
    ).tests
    crash = int(tests["test"][tests["status"] == "violation"].iloc[0])
    replay("old", crash, repeat=4)
    replay("old", crash, repeat=3, backend=stopping("5", "other"))
    assert [check(before).findings[key] for key in ("old_tests", "old_runs")] == [13, 13 + 3]
    tried = explain("old", crash, runs=12, write=False).runs
    explain("old", crash, runs=12, write=False, backend=stopping(f"{ROOM} + 2", "third"))
    scenarios = pd.concat([tests, tried]).drop_duplicates(["speed", "gap"])
    assert check(before).findings["old_tests"] == len(scenarios) + 1 > 13

    second = check(stopping(f"{ROOM} + luck.random() - 15"), out="second", old_backend=before)
    assert second.findings["old_backend_runs"] or second.findings["repeats"]
    third = check(stopping(f"{ROOM} + luck.random() - 15"), old="second")
    assert third.findings["old_runs"] == len(second.tests) + second.findings["repeats"]
    assert third.changes.empty


def test_a_prior_is_evidence_only_if_it_is_of_the_same_version(stops):
    stops.tests.to_csv("runs.csv", index=False)
    only_there = stopping(f"-1 if gap in {stops.tests['gap'].tolist()} else {ROOM}")
    for out, prior, code in (("from-folder", "old", 1), ("from-table", "runs.csv", 3)):
        suite(stopping(ROOM, "old"), 4, STOPPING, out=out, prior=prior, seed=5)
        assert exit_code(check(only_there, old=out)) == code
    suite(stopping("gap", "other"), 4, STOPPING, out="other", prior="old", seed=5)
    assert check(stopping("gap", "other"), old="other").findings["old_tests"] == 4


def test_a_pool_that_lacks_some_old_tests(old, caplog):
    old.tests.head(150).to_csv("half.csv", index=False)
    assert check("recorded:half.csv").findings["rerun"] == 150
    assert "lacks 250 tests" in caplog.text


def test_a_folder_from_another_space(old, caplog):
    narrower = write(Path("narrow.toml"), SPACE.replace("a = { min = 0.0", "a = { min = 0.5"))
    assert len(check(backend(OLD), space=narrower).tests) == (old.tests["a"] >= 0.5).sum()
    assert "comes from another space" in caplog.text
    with pytest.raises(InputError, match=r"another space .* without the variable side"):
        check(backend(OLD), space=write(narrower, CUT_IN))


def test_a_requirement_that_the_old_version_never_measured_is_unsettled(stops):
    wider = write(Path("wider.toml"), STOPPING + 'gentle = { measure = "jerk", below = 1.0 }')
    result = check(backend(f'{{"room": {ROOM}, "jerk": speed > 25}}'), space=wider)
    assert (exit_code(result), len(result.unsettled)) == (3, (stops.tests["speed"] > 25).sum())


# No green without proof


@pytest.mark.parametrize("where", ["gap > 50", f"{ROOM} > 0"])
@pytest.mark.parametrize("max_errors", [0, 5])
def test_old_passes_that_now_crash_open_the_summary(tmp_path, stops, where, max_errors):
    body = (
        f'gap, speed = s["gap"], s["speed"]\nassert not {where}\nreturn {{"room": {ROOM}, "duration_s": 60}}'
    )
    options = {"backend": rig(tmp_path, body, STOPPING)["backend"], "retries": 0, "max_errors": max_errors}
    result = cli("regress", "old", "--fail-on-violation", tests=0, out="new", **options)
    assert result.exit_code == 3
    if result.stdout:
        assert result.stdout.startswith("Passed before, and now crash")
        assert f"{len(stops.tests.query(where))} tests that passed before now crash" in result.stdout
    else:
        assert "passed before now crash" in result.stderr


def test_scattered_crashes_do_not_reach_the_error_limit_and_can_be_allowed(stops):
    crashing = stops.tests["gap"][np.argsort(room(stops.tests).to_numpy())[-16::2]].tolist()
    result = check(backend(f'1 / 0 if gap in {crashing} else {{"room": {ROOM}}}'), retries=0)
    assert (exit_code(result), len(result.findings["now_crashing"])) == (3, 8)
    assert result.gate.decide(allowed_errors=0.3)[0] == 0


def test_a_version_that_always_crashes_has_no_verdict(stops):
    result = check(backend("1 / 0"), 5, retries=0, max_errors=0, old_backend=stopping(ROOM, "old"))
    assert (exit_code(result), result.gate.verdicts) == (3, 0)
    assert len(result.findings["now_crashing"]) == (room(stops.tests) > 0).sum()


def test_an_old_test_that_can_no_longer_be_set_up_has_lost_its_verdict(stops):
    result = check(backend(f'Run(invalid=True) if gap > 50 else {{"room": {ROOM}}}'))
    assert (exit_code(result), len(result.tests)) == (3, 30)
    assert result.gate.errors == (stops.tests["gap"] > 50).sum()


def test_old_tests_that_met_an_outage_run_again(tmp_path, stops):
    outage = "drive.calls = getattr(drive, 'calls', 0) + 1\nassert drive.calls > 4\n"
    outage += 'return {"room": s["gap"] - s["speed"] ** 2 / 20, "duration_s": 60}'
    result = check(rig(tmp_path, outage, STOPPING)["backend"], retries=0)
    assert (result.findings["rerun"], exit_code(result)) == (30, 0)
    assert (len(result.tests), len(result.record.aside.tests)) == (30, 4)
    assert (
        "4 old tests ended in an error, and gave a verdict when run again" in cli("report", result.out).stdout
    )
    assert in_junit(result) == {}


def test_a_second_try_is_no_further_test_and_junit_allows_errors_as_the_gate_does(stops):
    crashing = stops.tests["gap"].nlargest(2).tolist()
    result = check(backend(f'1 / 0 if gap in {crashing} else {{"room": {ROOM}}}'), retries=0)
    tests = result.tests["test"][result.tests["gap"].isin(crashing)].tolist()
    assert (len(result.tests), len(result.record.aside.tests), result.to_json()["errors"]) == (30, 2, 2)
    assert "2 tests ended in an error" in cli("report", result.out).stdout
    assert in_junit(result) == in_junit(result, allow_errors="6%") == {"error": tests}
    assert in_junit(result, allow_errors="7%") == {}


@pytest.mark.parametrize("where", ["True", "gap > 50", "unseen"])
def test_a_measure_of_the_gate_that_vanishes_is_no_proof(where):
    space = f'target = "stops"\ngate = "arrives"\n{STOPPING}arrives = {{ measure = "way", above = 0.9 }}'
    answer = f'{{{{"room": {ROOM}}}}} | ({{{{}}}} if {{}} else {{{{"way": 1}}}})'
    gaps = suite(backend(answer.format(f"{ROOM} < 0"), "old"), 40, space).tests["gap"].tolist()
    assert exit_code(check(backend(answer.format(f"{ROOM} < 0"), "same"), 10)) == 0
    result = check(backend(answer.format(where.replace("unseen", f"gap not in {gaps}"))), 10)
    lacking = result.tests.query("status == 'pass' and way.isna()")["test"].tolist()
    assert (exit_code(result), result.findings["unmeasured"]) == (3, {"way": lacking})
    assert f"no longer gives way in {len(lacking)} test" in cli("report", result.out).stdout
    assert set(lacking) <= set(in_junit(result)["error"])


def test_old_failures_come_first_and_a_budget_that_ends_in_the_suite_is_no_proof(old):
    result = check(backend(OLD), None, budget="20m")
    assert result.tests["status"].tolist() == ["violation"] * 20
    assert result.tests[["late", "wide"]].head(3).drop_duplicates().shape[0] == 3
    assert exit_code(result) == exit_code(check(backend(OLD), None, budget="399m")) == 3


@pytest.mark.parametrize("budget", ["29.5m", "30m", "31m"])
@pytest.mark.parametrize(("noise", "evidence"), [(0, "observed"), (0.1, "unconfirmed")])
def test_a_violation_at_the_end_of_the_budget_fails_the_gate(stops, budget, noise, evidence):
    last = room(stops.tests).max()
    worse = stopping(f"(-1 if {ROOM} > {last - 1e-6} else {ROOM}) + noise.gauss(0, {noise})")
    result = regress("old", backend=worse, budget=budget, report=(budget, noise) == ("29.5m", 0))
    assert exit_code(result) == 1
    assert result.changes[["test", "evidence"]].to_numpy().tolist() == [[30, evidence]]
    assert in_junit(result) == {"failure": [30]}


@pytest.mark.parametrize("is_released", [False, True])
def test_a_version_that_stands_still_fails_on_driving(is_released):
    def driving(distance, name):
        return backend(f'{{"min_dist_with_other_vehicles": 5, "dist_traveled": {distance}}}', name)

    before = driving("float(weather > 1)", "old")
    tests = run("random", backend=before, tests=20, out="old", report=False).tests
    if is_released:
        with Store(Path("old"), writing=True) as store:
            plan = store.setting("plan")
            del plan["space"]["gate"]
            store.set("plan", plan)
    assert exit_code(check(before)) == 0
    still = check(driving("0.0", "still"))
    assert (exit_code(still), len(still.newly_failing)) == (1, (tests["weather"] > 1).sum())


def on_the_old_backend(key, entry):
    return key.role == "verification" and isinstance(entry, Asked) and entry.asks[0].position == 5


def at_the_very_end(key, entry):
    return key.role == "verification" and isinstance(entry, Ended)


@pytest.mark.parametrize("when", [at_test(10), at_test(110), on_the_old_backend, at_the_very_end])
def test_a_stopped_check_is_no_proof_and_resumes_to_the_same_end(monkeypatch, when):
    suite(before := stopping(f"{ROOM} + luck.gauss(0, 2)", "old"), 40, STOPPING)
    after = stopping(f"{ROOM} + luck.gauss(0, 2) - 5")
    unbroken = check(after, 60, old_backend=before)
    with interrupted(monkeypatch, when):
        check(after, 60, old_backend=before, out="new")
    stopped = make_report("new", report=False)
    assert (exit_code(stopped), stopped.gate.violations) == (3, 0)
    assert resume("new", report=False).findings == unbroken.findings


def test_findings_of_the_first_release_open_report_and_gate(tmp_path):
    result = make_report(shutil.copytree(RELEASED, tmp_path / "released"))
    assert (exit_code(result), len(result.newly_failing), len(result.unsettled)) == (1, 1, 6)
    assert len(json.loads(json.dumps(result.to_json()))["inferred"]["newly_failing"]) == 6
    assert "6 violations unsettled" in result.report.read_text()
    result.findings["changes"][:] = [
        row for row in result.findings["changes"] if row["evidence"] != "observed"
    ]
    assert exit_code(type(result)(result.record, result.out)) == 3


# Noise


@pytest.mark.parametrize("answer", ["{} + noise.gauss(0, 4)", "float({} + noise.gauss(0, 4) > 0)"])
def test_noise_seldom_fails_the_gate_and_a_regression_does(answer):
    alarms = caught = 0
    for seed in range(20):
        suite(stopping(answer.format(ROOM), f"old{seed}"), 20, STOPPING, out=f"old{seed}", seed=seed)
        alarms += check(stopping(answer.format(ROOM), f"same{seed}"), old=f"old{seed}").fails_gate()
        if seed < 10:
            worse = stopping(answer.format(f"{ROOM} - 15"), f"worse{seed}")
            caught += exit_code(check(worse, old=f"old{seed}")) == 1
    assert alarms <= 1
    assert caught >= 9


@pytest.mark.parametrize("chance", [0.5, 0.9])
def test_other_luck_for_the_same_seeds_is_not_blamed(chance):
    answer = f'{{"late": __import__("random").Random(seed + SHIFT).random() < {chance}, "wide": 0}}'
    suite(backend(answer.replace("SHIFT", "0"), "old"), 200)
    result = check(backend(answer.replace("SHIFT", "1")))
    assert len(result.changes) > 20
    assert result.changes["evidence"].eq("flaky").all()
    assert result.findings["drift_p"] > 0.05
    assert not result.fails_gate()


def test_a_flip_within_the_noise_is_new_where_the_seed_decides():
    tests = suite(stopping(f"{ROOM} + luck.gauss(0, 6)", "old"), 40, STOPPING).tests
    closest = tests[tests["room"] > 0].nsmallest(1, "room").iloc[0]
    result = check(
        stopping(f"{ROOM} + luck.gauss(0, 6) - {closest['room'] + 0.1} * (gap == {closest['gap']})")
    )
    assert result.newly_failing["gap"].tolist() == [closest["gap"]]


def test_the_same_simulator_repeats_its_verdicts():
    run("random", tests=60, out="old", target="no_collision", report=False)
    assert check("sim").changes.empty
    careful = check("sim", driver="careful", old_driver="pylot")
    assert len(careful.newly_passing) > 5 * len(careful.newly_failing)


# The rest


def test_several_rigs_observe_the_same_changes(old):
    one, three = (check(backend(NEW), 30, workers=n) for n in (1, 3))
    assert three.findings["new_tests"] == 30
    assert three.to_json()["observed"] == one.to_json()["observed"]


def test_too_few_failures_get_a_search_only_with_the_old_backend():
    suite(before := backend(OLD, "old"), 12)
    result = cli("regress", "old", backend=backend(NEW), tests=50)
    assert "too few to train an oracle" in result.stderr
    assert "Ran 12 of 12 old tests again, 0 new tests" in result.stdout
    assert check(backend(NEW), 50, old_backend=before).findings["new_tests"] == 50


def test_an_oracle_from_a_stored_suite(old):
    oracle = train_oracle("old")
    middle = dict.fromkeys("abcdef", 0.5)
    predicted = oracle.predict([middle, middle | {"a": 0.97}, middle | {"b": 0.03}]) > 0.5
    assert predicted.to_numpy().tolist() == [[False, False], [True, False], [False, True]]
    assert oracle.held_out == 80
