import shutil

import pytest
from support import cli, cli_json, rig

from hairpin import harness
from hairpin.harness.jobs.explain.verifier import Verifier
from hairpin.harness.results.fixes import stored_fixes
from hairpin.harness.store.store import Store


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """Fails where gap_m is at most 20 + cars. Each run takes a minute."""
    home = tmp_path_factory.mktemp("explain")
    options = rig(home)
    tests = harness.run("random", tests=36, prior=5, out=home / "out", report=False, **options).tests
    harness.export(home / "out", home / "tests.csv")
    failing, passing = (int(tests["test"][tests["status"] == s].iloc[0]) for s in ("violation", "pass"))
    return home, options, failing, passing


@pytest.fixture
def folder(made, tmp_path):
    return shutil.copytree(made[0] / "out", tmp_path / "out")


def verification_runs(folder):
    with Store(folder, writing=False) as store:
        rows = [row for row in store.sessions() if row.key.role == "verification"]
        return [ask for row in rows for ask, _ in store.finished_tests(row)]


def test_a_verified_fix_replays_as_a_pass_and_its_runs_are_stored_but_never_counted(made, folder):
    before = harness.make_report(folder, report=False).tests
    found = cli_json("explain", folder, test=made[2])
    assert found["causes"][0]["variable"] == "gap_m"
    assert {"variable", "effect", "low", "high"} <= set(found["causes"][0])
    (mode,) = found["modes"]
    inside = before["gap_m"].between(*mode["conditions"]["gap_m"].values())
    assert (mode["tests"], mode["hits"]) == (inside.sum(), (before["status"][inside] == "violation").sum())

    fix = next(fix for fix in found["fixes"] if "gap_m" in fix["set"])
    assert fix["verified"] is True
    (margin,) = fix["margins"].values()
    assert (
        0.5 < margin == pytest.approx(fix["set"]["gap_m"] - 20 - found["scenario"]["cars"]) and margin < 2.5
    )
    assert harness.replay(folder, made[2], changes=fix["set"]).status == "pass"
    assert {ask.role for ask in verification_runs(folder)} == {"verification"}
    assert len(verification_runs(folder)) == found["verification"]["runs"]
    assert harness.make_report(folder, report=False).tests.equals(before)
    with Store(folder, writing=False) as store:
        assert stored_fixes(store)[made[2]]["fixes"] == found["fixes"]
    assert (folder / "explanation" / "graph.png").read_bytes().startswith(b"\x89PNG")


def test_a_time_budget_is_kept_on_the_backends_clock(made, folder):
    found = harness.explain(folder, made[2], budget="12m", write=False)
    assert 0 < found.runs["duration_s"].sum() <= 720
    assert found.fixes["verified"].iloc[0]


def test_a_check_that_was_cut_short_does_not_pay_twice(made, folder, monkeypatch):
    run = Verifier.__call__

    def interrupted(self, scenario, repeat):
        if len(self.runs) == 4:
            raise KeyboardInterrupt
        return run(self, scenario, repeat)

    with monkeypatch.context() as patched:
        patched.setattr(Verifier, "__call__", interrupted)
        with pytest.raises(KeyboardInterrupt):
            harness.explain(folder, made[2], runs=12, write=False)
    assert len(verification_runs(folder)) == 4
    found = harness.explain(folder, made[2], runs=12, write=False)
    assert len(verification_runs(folder)) == len(found.runs) > 4


def test_a_second_check_adds_to_the_first(made, folder):
    def counts(found):
        return {repr(fix.set): fix.passes for fix in found.test.found.fixes if fix.verified}

    first = harness.explain(folder, made[2], write=False)
    assert counts(harness.explain(folder, made[2], runs=0, write=False)) == counts(first) != {}
    again = harness.explain(folder, made[2], runs=3, write=False)
    assert counts(again) == {fix: passes + 1 for fix, passes in counts(first).items()}
    assert again.simplest.verified and again.simplest.scenario == first.simplest.scenario
    assert len(again.runs) == len(verification_runs(folder)) <= len(first.runs) + 3
    with Store(folder, writing=False) as store:
        assert stored_fixes(store)[made[2]]["fixes"][0]["passes"] == again.fixes["passes"][0]


def test_a_table_is_verified_only_on_a_backend_that_the_user_names(made):
    home, options, failing, _ = made
    said = cli("explain", home / "tests.csv", test=failing, space=options["space"]).stdout
    assert "UNVERIFIED" in said
    assert "verified: passed" not in said
    found = harness.explain(home / "tests.csv", failing, runs=10, write=False, **options)
    assert found.fixes["verified"].iloc[0]


def test_a_broken_rig_verifies_nothing_and_says_why(made, folder, tmp_path):
    broken = rig(tmp_path, 'raise OSError("no GPU")', name="broken")["backend"]
    found = harness.explain(folder, made[2], backend=broken, retries=0, write=False)
    assert not found.fixes["verified"].any()
    assert len(found.runs) <= 5
    assert "no GPU" in " ".join(found.notes)


def test_the_rig_of_a_running_session_is_left_alone(made, folder):
    with Store(folder, writing=True):
        assert cli("explain", folder, test=made[2]).exit_code == 2
    assert not verification_runs(folder)


def test_the_prior_counts_only_when_asked_for(folder):
    assert harness.explain(folder, with_prior=True, write=False).explanation.tests == 36 + 5


def test_bad_input(made, folder):
    for options, says in [
        ({"test": made[3]}, "passed, so there is nothing to fix"),
        ({"test": 999}, f"has no such test. Name a violating test, such as {made[2]}"),
        ({"test": made[2], "runs": -1}, "--runs -1"),
        ({"test": made[2], "repeats": 0}, "--repeats 0"),
        ({"test": made[2], "budget": "soon"}, "--budget soon"),
        ({"target": "nothing"}, "unknown requirement"),
    ]:
        result = cli("explain", folder, **options)
        assert (result.exit_code, says in result.stderr) == (2, True), result.stderr


def test_the_recorded_runs_of_pylot(data_dir):
    found = harness.explain(data_dir / "pylot" / "runs.csv", write=False)
    causes = found.causes.set_index("variable")
    named = {
        "vehicle_in_front",
        "vehicle_target_speed",
        "vehicle_in_front_two_wheeled",
        "road_type",
        "road_ID",
    }
    assert set(causes.index[:5]) == set(causes.index[causes["finding"] == "cause"]) == named
    assert (causes.loc[["weather", "presence_of_trees"], "low"] == 0).all()
    firm = found.modes[found.modes["firm"]]
    assert all(set(variables) <= named for variables in firm["variables"])
    assert firm["violations"].sum() > 0.9 * found.explanation.violations
    assert ["Too few" not in mode.describe() for mode in found.explanation.modes] == found.modes[
        "firm"
    ].tolist()
