"""A store that the first release wrote. Nothing here depends on what a generator chooses today."""

import shutil
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest

from hairpin.harness import export, make_report, replay, resume
from hairpin.harness.results.fixes import stored_fixes
from hairpin.harness.store.store import Store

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
