"""A stored estimate of format 2. Nothing here depends on how tests are drawn today."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from hairpin.harness import export, make_report, replay

FIXTURE = Path(__file__).parent / "format-2"


def test_it_opens_whole_exports_and_replays(tmp_path):
    shutil.copytree(FIXTURE, tmp_path, dirs_exist_ok=True)
    then = pd.read_csv("tests.csv").drop(columns="mode")
    export(tmp_path, "now.csv")
    pd.testing.assert_frame_equal(pd.read_csv("now.csv")[list(then)], then)

    results = make_report(tmp_path, report=False)
    assert results.record.details["tries"].sum() == 80 + 24
    assert results.rate == pytest.approx(0.18, abs=0.01)
    assert replay(tmp_path, 57).matches
