"""A store that the first release wrote. Nothing here depends on what a generator chooses today."""

import json
import os
import shutil
import sqlite3
from collections import Counter
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import pytest
from support import stored

from hairpin.harness import export, make_report, regress, replay, resume, run
from hairpin.harness.results.fixes import stored_fixes
from hairpin.harness.results.record import load_record
from hairpin.harness.store.schema import DamageError, sealed, unsealed
from hairpin.harness.store.store import Store
from hairpin.scenarios.seeds import derive_seed

FIXTURE = Path(__file__).parent / "format-1"
ROLES = {"prior": 8, "rehearsal": 48, "verification": 8, "test": 37}
STATUSES = {"violation": 12, "error": 11, "pass": 10, "late": 3}
FIXED = 1


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(FIXTURE, tmp_path, dirs_exist_ok=True)


def logs(folder):
    with Store(folder, writing=False) as store:
        return {row.key: store.log(row.key) for row in store.sessions()}


def test_it_opens_whole(folder):
    found = logs(folder)
    assert Counter(ask.role for log in found.values() for ask in log.asks) == ROLES
    tests = [log for key, log in found.items() if key.role == "test"]
    assert Counter("late" if tell.late else tell.status for log in tests for tell in log.tells) == STATUSES
    assert sum(len(log.unfinished()) for log in tests) == 1
    with Store(folder, writing=False) as store:
        assert list(stored_fixes(store)) == [FIXED]


def test_it_reports_exports_and_replays(folder):
    then = pd.read_csv(folder / "tests.csv")
    export(folder, "now.csv")
    pd.testing.assert_frame_equal(pd.read_csv("now.csv")[list(then)], then)
    results = make_report(folder)
    assert results.sessions["violations"].sum() == (then["status"] == "violation").sum()
    assert "guided.py" in results.report.read_text(encoding="utf-8")
    assert replay(folder, FIXED).matches


def test_it_resumes_and_all_that_was_stored_stands(folder):
    before = logs(folder)
    assert resume(folder, report=False).record.sessions["ending"].tolist() == ["budget"] * 4
    after = logs(folder)
    for key, log in before.items():
        assert after[key].asks[: len(log.asks)] == log.asks
        assert after[key].tells[: len(log.tells)] == log.tells
        assert not after[key].unfinished()


def test_reading_changes_nothing_and_writing_gives_the_tables_of_a_new_store(folder):
    make_report(folder, report=False)
    replay(folder, FIXED)
    assert (folder / "results.sqlite").read_bytes() == (FIXTURE / "results.sqlite").read_bytes()
    resume(folder, report=False)
    new = run(
        "random", backend="python:rig.py:Rig", space=load_record(folder).space, tests=1, report=False
    ).out
    columns = (
        "SELECT m.name, c.name, c.type FROM sqlite_master m, pragma_table_info(m.name) c ORDER BY 1, cid"
    )
    assert stored(folder, columns) == stored(new, columns)
    assert stored(folder, "PRAGMA user_version") == stored(new, "PRAGMA user_version") == [(2,)]


@contextmanager
def read_only(folder):
    """Root may write anywhere, so it becomes nobody meanwhile."""
    user = os.geteuid()
    for path in folder.iterdir():
        path.chmod(0o444)
    folder.chmod(0o555)
    os.seteuid(user or 65534)
    try:
        assert not os.access(folder, os.W_OK, effective_ids=True)
        yield
    finally:
        os.seteuid(user)
        folder.chmod(0o755)


@pytest.mark.parametrize("was_killed", [False, True])
def test_it_opens_whole_from_a_read_only_folder(folder, was_killed):
    """After a kill, the last of what was written is only in the write-ahead log."""
    with TemporaryDirectory() as shelf, closing(sqlite3.connect(folder / "results.sqlite")) as db:
        if was_killed:
            with db:
                db.execute("UPDATE sessions SET ending = 'budget' WHERE ending IS NULL")
        for path in folder.glob("results.sqlite*"):
            if not path.name.endswith("-shm"):
                shutil.copy(path, shelf)
        whole, expected = logs(folder), load_record(folder)
        with read_only(Path(shelf)):
            assert logs(Path(shelf)) == whole
            record = load_record(shelf)
        assert record.tests.equals(expected.tests)
        assert record.unfinished != was_killed


def test_a_field_added_later_leaves_older_rows_valid():
    *values, checksum = sealed(7, "pass", None, 1.5)
    assert unsealed((*values, None, None, checksum), "a row") == (*values, None, None)
    with pytest.raises(DamageError):
        unsealed((*values, "added afterwards", checksum), "a row")


def test_the_runs_that_verified_a_fix_are_evidence_for_regress(folder):
    def old_runs(out):
        return regress(folder, backend="python:rig.py:Rig", tests=0, out=out, report=False).findings[
            "old_runs"
        ]

    without = old_runs("first")
    # Their name ends with a digest of the rig as it was stored, and the fixture's rig has another folder now.
    with closing(sqlite3.connect(folder / "results.sqlite")) as db, db:
        (plan,) = db.execute("SELECT value FROM settings WHERE key = 'plan'").fetchone()
        digest = derive_seed(json.dumps(json.loads(plan)["rig"], separators=(",", ":")))
        db.execute("UPDATE sessions SET generator = ? WHERE role = 'verification'", [f"test 1 {digest:08x}"])
    checks = [tell for key, log in logs(folder).items() if key.role == "verification" for tell in log.tells]
    assert without < old_runs("second") <= without + len(checks)
