import random
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from support import CUT_IN, TIMED, at_test, cli, interrupted, rig, stored, write

from hairpin.harness import compare, resume, run
from hairpin.harness.engine.plan import Rig
from hairpin.harness.results.record import load_record
from hairpin.harness.store.database import explaining
from hairpin.harness.store.store import Store
from hairpin.scenarios import BackendUnusableError, InputError

# A class runs in this process, so these tests start no other.
QUICK = """
from hairpin.scenarios import Backend, Run
import physics

class Quick(Backend):
    def run(self, scenario, seed):
        with open("calls", "a") as calls: print(seed, file=calls)
        return Run({"min_distance_m": scenario["gap_m"] - 20 - seed % 7}, 30 + scenario["gap_m"])
"""


@pytest.fixture
def options(tmp_path):
    write(tmp_path / "quick.py", QUICK)
    write(tmp_path / "physics.py", "")
    return rig(tmp_path) | {"backend": "python:quick.py:Quick", "report": False}


def stopped(monkeypatch, at_ask, *arguments, **options):
    with interrupted(monkeypatch, at_test(at_ask)):
        run(*arguments, out="out", **options)


@pytest.mark.parametrize("workers", [1, 3])
def test_the_files_as_they_are_after_any_write_resume_to_the_same_end(tmp_path, monkeypatch, workers):
    """A kill leaves just these files: nothing closed, and the write-ahead log not yet merged."""
    options = {"space": "lead-braking", "budget": "30m", "prior": 2, "workers": workers, "report": False}
    original, copies = Store.write, []

    def write_and_copy(store, *entry):
        original(store, *entry)
        copies.append(
            shutil.copytree("out", f"copy{len(copies)}", ignore=shutil.ignore_patterns(".*", "*-shm"))
        )

    with monkeypatch.context() as patch:
        patch.setattr(Store, "write", write_and_copy)
        unbroken = run("art", out="out", **options)
    assert len(unbroken.tests) >= 2 * workers
    for copy in random.Random(0).sample(copies, 12):
        resumed = resume(copy, report=False)
        assert resumed.tests.equals(unbroken.tests)
        assert resumed.record.details["ended_s"].equals(unbroken.record.details["ended_s"])


@pytest.mark.parametrize("room", [40, 41])
def test_on_a_full_disk_the_running_tests_are_stored_and_no_more_begin(tmp_path, monkeypatch, options, room):
    """The disk holds so many writes, and then as many as the space that was set aside allows."""
    original, writes = Store._execute, []

    def limited(store, *entry):
        writes.append(entry)
        if len(writes) > room and Path("out/.reserve").exists():
            full = sqlite3.OperationalError("database or disk is full")
            full.sqlite_errorname = "SQLITE_FULL"
            with explaining(store.path):
                raise full
        original(store, *entry)

    with monkeypatch.context() as patch:
        patch.setattr(Store, "_execute", limited)
        result = cli(
            "run",
            generator="random",
            tests=40,
            workers=3,
            out="out",
            backend=options["backend"],
            space=options["space"],
        )
    assert result.exit_code == 2
    assert "disk is full" in result.stderr
    assert "Every finished test is stored" in result.stderr
    assert 10 < len(load_record("out").tests) == len((tmp_path / "calls").read_text().split()) < 40
    assert len(resume("out", report=False).tests) == 40
    rechecks = stored("out", "SELECT COUNT(*) FROM asks WHERE role = 'recheck'")[0][0]
    assert len((tmp_path / "calls").read_text().split()) == 40 + rechecks


def test_a_store_that_cannot_grow_says_what_will_run_again(monkeypatch, options):
    original = Store.set_space_aside

    def limited(store):
        original(store)
        store._db.execute("PRAGMA max_page_count = 1")  # which means: no more than it has

    with monkeypatch.context() as patch, pytest.raises(InputError, match="disk is full") as raised:
        patch.setattr(Store, "set_space_aside", limited)
        run("random", tests=200, out="out", **options)
    ran, kept = len(Path("calls").read_text().split()), len(load_record("out").tests)
    assert ("1 finished test could not be stored" in raised.value.__notes__[0]) == (ran == kept + 1)
    assert ran - kept in (0, 1)
    assert resume("out", report=False).tests.equals(run("random", tests=200, **options).tests)


def test_a_second_process_is_refused_before_it_starts_a_rig(tmp_path):
    folder = compare("random", 1, tests=1, report=False, **rig(tmp_path)).out
    write(tmp_path / "rig.py", "raise SystemExit('a rig was started')")
    with Store(folder, writing=True):
        for command in (
            ["resume", folder],
            ["run", "--out", folder],
            ["compare", "--generators=art", "--out", folder],
        ):
            result = cli(*command)
            assert (result.exit_code, "another Hairpin is writing" in result.stderr) == (2, True)


def test_no_replay_loads_a_town_under_a_running_session(monkeypatch, options):
    folder = run("random", tests=1, out="out", **options).out
    monkeypatch.setattr(Rig, "open", lambda *_, **__: pytest.fail("a rig was opened"))
    with Store(folder, writing=True) as store:
        plan = store.setting("plan")
        plan["rig"]["backend"] = {"name": "lab", "use": "carla://localhost:2000"}
        store.set("plan", plan)
        for command in (["replay", folder, 1], ["report", folder, "--replay", 1]):
            result = cli(*command)
            assert (result.exit_code, "another Hairpin is writing" in result.stderr) == (2, True)


def test_a_damaged_store_is_never_misread_or_written_to(tmp_path, options):
    whole = run("random", tests=60, out="out", **options).record
    path = tmp_path / "out" / "results.sqlite"
    content, rng, refusals = path.read_bytes(), random.Random(1), 0
    used = [place for place, byte in enumerate(content) if byte]
    for trial in range(120):
        damaged = bytearray(content[: rng.randrange(len(content))] if trial % 10 == 0 else content)
        if trial % 10:
            damaged[rng.choice(used)] ^= 1 << rng.randrange(8)
        path.write_bytes(damaged)
        try:
            read = resume("out", report=False).record
        except InputError:
            refusals += 1
            assert path.read_bytes() == damaged
        else:
            assert read.tests.equals(whole.tests)
            assert read.sessions.equals(whole.sessions)
    assert refusals > 60


def test_a_later_format_is_refused_and_left_as_it_is(tmp_path, options):
    path = run("random", tests=1, out="out", **options).out / "results.sqlite"
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 3")
    content = path.read_bytes()
    for command in (["resume", "out"], ["report", "out"], ["run", "--prior=out"], ["compare", "--out=out"]):
        result = cli(*command)
        assert (result.exit_code, "Upgrade Hairpin" in result.stderr) == (2, True)
    assert path.read_bytes() == content


@pytest.mark.parametrize("changed", ["quick.py", "physics.py"])
def test_a_changed_backend_is_resumed_only_on_the_users_word(tmp_path, monkeypatch, options, changed):
    stopped(monkeypatch, 4, "random", tests=6, **options)
    write(tmp_path / changed, (tmp_path / changed).read_text() + "\nVERSION = 2")
    refusal = cli("resume", "out")
    assert refusal.exit_code == 2
    assert f"{changed}: has changed" in refusal.stderr
    assert len(load_record("out").tests) == 3
    assert len(resume("out", accept_changes=True, report=False).tests) == 6
    with Store(Path("out"), writing=False) as store:
        assert store.setting("changes") == [{"files": [changed], "after_tests": 3}]


def test_a_backend_that_was_mended_after_errors_resumes_with_a_warning(tmp_path, caplog):
    breaking = f"drive.calls = getattr(drive, 'calls', 0) + 1\nassert drive.calls < 3\n{TIMED}"
    with pytest.raises(BackendUnusableError):
        run("random", tests=9, max_errors=1, out="out", **rig(tmp_path, breaking))
    rig(tmp_path)
    assert resume("out", report=False).sessions[["tests", "errors"]].to_numpy().tolist() == [[9, 1]]
    assert "rig.py: has changed" in caplog.text


def test_a_changed_space_file_changes_nothing(tmp_path, monkeypatch, options, caplog):
    unbroken = run("random", tests=6, **options)
    stopped(monkeypatch, 4, "random", tests=6, **options)
    write(tmp_path / "space.toml", CUT_IN.replace("60.0", "600.0"))
    assert resume("out", report=False).tests.equals(unbroken.tests)
    assert "space.toml: has changed" in caplog.text


def test_a_pool_that_has_changed_is_never_resumed(tmp_path, monkeypatch, options):
    rows = [
        "side,gap_m,cars,road,exit,min_distance_m,duration_s",
        *(f"left,{gap},1,0,0,1,5" for gap in range(5, 12)),
    ]
    write(tmp_path / "runs.csv", "\n".join(rows))
    stopped(monkeypatch, 4, "random", tests=6, **options | {"backend": "recorded:runs.csv"})
    write(tmp_path / "runs.csv", "\n".join(rows[:-1]))
    with pytest.raises(InputError, match="no longer offers"):
        resume("out", accept_changes=True)


@pytest.mark.parametrize("is_slow", [True, False])
def test_the_file_alone_has_every_slow_test_and_says_what_it_may_lack(monkeypatch, options, caplog, is_slow):
    """Copied in mid-session, the files are as a kill would leave them."""
    monkeypatch.setattr("hairpin.harness.store.store._COSTLY_S", 0 if is_slow else 1e9)
    monkeypatch.setattr("hairpin.harness.store.database._MERGE_AFTER_S", 1e9)

    def copy_and_stop(key, entry):
        if is_due := at_test(7)(key, entry):
            shutil.copytree("out", "alone", ignore=shutil.ignore_patterns("*-wal", "*-shm"))
            shutil.copytree("out", "whole", ignore=shutil.ignore_patterns("*-shm"))
        return is_due

    with interrupted(monkeypatch, copy_and_stop):
        run("random", tests=9, out="out", **options)
    for folder in ("whole", "whole", "out"):  # reading merges the log into the file
        assert len(load_record(folder).tests) == 6
    assert "-wal" not in caplog.text
    assert len(load_record("alone").tests) == (6 if is_slow else 0)
    assert "copied without its results.sqlite-wal" in caplog.text
