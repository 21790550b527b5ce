import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_dir():
    folder = os.environ.get("HAIRPIN_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("needs the recorded data: set HAIRPIN_DATA to its folder")
    return Path(folder).resolve()


@pytest.fixture(autouse=True)
def _work_in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
