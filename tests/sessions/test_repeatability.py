import signal
import sqlite3

import psutil
import pytest
from support import TIMED, UNTIMED, cli, interrupted, rig, start, wait_until, write

from hairpin.harness import compare, make_report, replay, resume, run
from hairpin.harness.store.log import Asked, Told
from hairpin.harness.store.store import Store
from hairpin.scenarios import InputError


def stalling(after, body=TIMED):
    """A rig that blocks at its n-th call while a file `stall` exists, and then says so."""
    return (
        "drive.calls = getattr(drive, 'calls', 0) + 1\n"
        f"if drive.calls == {after} and os.path.exists('stall'): open('stalled', 'w'); time.sleep(600)\n{body}"
    )


def stop_when_stalled(tmp_path, how, *arguments, **options):
    write(tmp_path / "stall", "")
    process = start(*arguments, **options)
    wait_until((tmp_path / "stalled").exists)
    family = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(how)
    _, stderr = process.communicate(timeout=100)
    wait_until(lambda: not any(p.is_running() and p.status() != psutil.STATUS_ZOMBIE for p in family))
    (tmp_path / "stall").unlink()
    return process.returncode, stderr


def test_the_same_seed_gives_the_same_tests_and_a_replay_equals_the_stored_result():
    first, again, other = (run("art", seed=seed, report=False) for seed in (1, 1, 2))
    assert first.tests.equals(again.tests)
    assert not first.tests.equals(other.tests)
    for test in first.tests.head(5).to_dict("records"):
        replayed = replay(first.out, test["test"])
        assert replayed.matches
        assert replayed.measures == {name: test[name] for name in replayed.measures}


def test_workers_change_nothing():
    plain, parallel = (
        compare("random,art", 3, prior=10, workers=workers, report=False) for workers in (1, 2)
    )
    assert plain.tests.equals(parallel.tests)


@pytest.mark.parametrize("generator", ["rbst", "surrogate-ga"])
@pytest.mark.parametrize("entry", [Asked, Told])
def test_a_session_stopped_at_any_entry_resumes_to_the_same_end(monkeypatch, caplog, generator, entry):
    options = {"tests": 6, "prior": 20, "report": False}
    unbroken = run(generator, **options)
    calls = []

    def is_due(key, written):
        calls.extend([written] if isinstance(written, entry) and key.role != "recheck" else [])
        return (
            isinstance(written, entry) and key.role != "recheck" and len(calls) in (7, 25)
        )  # in the prior, then in the session

    with interrupted(monkeypatch, is_due):
        run(generator, out="out", **options)
    with interrupted(monkeypatch, is_due):
        resume("out", report=False)
    assert resume("out", report=False).tests.equals(unbroken.tests)
    assert not caplog.text


def test_a_killed_session_resumes_to_the_same_end_from_another_folder(tmp_path, monkeypatch):
    options = rig(tmp_path, stalling(8)) | {"backend": "python:rig.py:drive", "budget": "15m"}
    stop_when_stalled(tmp_path, signal.SIGKILL, "run", generator="art", out="out", **options)
    unbroken = run("art", report=False, **options)
    assert make_report("out", report=False).record.tests.equals(unbroken.record.tests.head(7))
    monkeypatch.chdir(tmp_path.parent)
    assert resume(tmp_path / "out", report=False).tests.equals(unbroken.tests)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_comparison_leaves_no_process_and_resumes(tmp_path, how):
    options = rig(tmp_path, stalling(9)) | {"tests": 6, "repetitions": 3}
    code, stderr = stop_when_stalled(
        tmp_path, how, "compare", generators="random,art", workers=2, out="out", **options
    )
    if how == signal.SIGINT:
        assert code == 130
        assert "hairpin resume out" in stderr
    assert "Traceback" not in stderr
    assert resume("out", report=False).tests.equals(compare("random,art", report=False, **options).tests)


def test_the_wall_clock_stands_still_between_a_stop_and_its_resume(tmp_path):
    options = rig(tmp_path, stalling(3, f"time.sleep(0.2)\n{UNTIMED}"))
    stop_when_stalled(tmp_path, signal.SIGTERM, "run", generator="random", budget="3s", out="out", **options)
    with sqlite3.connect("out/results.sqlite") as db:
        db.execute("UPDATE tells SET unix_time = unix_time - 3600")
    results = resume("out", report=False)
    assert results.tests["test"].tolist() == list(range(1, len(results.tests) + 1))
    assert len(results.tests) > 3
    assert results.tests["duration_s"].sum() <= results.sessions["elapsed_s"].item() <= 3


def test_a_comparison_grows_into_the_one_that_was_asked_for_at_once(tmp_path):
    options = rig(tmp_path) | {"tests": 5, "prior": 4, "seed": 3, "report": False}
    before = compare("random", 2, out="out", **options).tests
    grown = compare("art", 3, out="out", report=False).tests
    assert grown.equals(compare("random,art", 3, **options).tests)
    assert grown[grown["test"].isin(before["test"])].reset_index(drop=True).equals(before)
    with pytest.raises(InputError, match="another --seed"):
        compare("rbst", out="out", seed=4)


def test_results_are_never_overwritten(tmp_path):
    options = rig(tmp_path) | {"tests": 3, "out": "out"}
    tests = run("random", report=False, **options).tests
    attempts = [
        cli("run", generator="art", **options),
        cli("compare", generators="art", **options),
        cli("export", "out", out="out/results.sqlite"),
        cli("export", "out", out="out/report.html"),
    ]
    assert [attempt.exit_code for attempt in attempts] == [2, 2, 2, 2]
    assert resume("out", report=False).tests.equals(tests)


def test_a_busy_damaged_or_later_store_is_refused(tmp_path):
    folder = run("random", tests=3, report=False, **rig(tmp_path)).out
    with Store(folder, writing=True):
        assert "another Hairpin" in cli("resume", folder).stderr
        assert len(make_report(folder, report=False).tests) == 3
    with sqlite3.connect(folder / "results.sqlite") as db:
        db.execute("PRAGMA user_version = 99")
    db.close()
    assert "has format 99" in cli("report", folder).stderr
    write(folder / "results.sqlite", "not a database, but long enough to be taken for one" * 9)
    assert "is damaged" in cli("resume", folder).stderr
