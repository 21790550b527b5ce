import os
import runpy
from pathlib import Path

import pytest
from hypothesis import settings

# No test may start CARLA's real Traffic Manager, in this process or another.
GUARD = Path(__file__).parent / "guard"
runpy.run_path(str(GUARD / "sitecustomize.py"))
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(GUARD), os.environ.get("PYTHONPATH")]))

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

# The slowest come first, so that no worker is left with one of them when the others have finished.
ORDER = (
    "test_",
    "sessions",
    "images",
    "rigs",
    "simulator",
    "explain",
    "generators",
    "report",
    "commands",
    "",
)


def pytest_collection_modifyitems(items):
    def place(item):
        name = item.nodeid.removeprefix("tests/")
        return next(place for place, start in enumerate(ORDER) if name.startswith(start))

    items.sort(key=place)


@pytest.hookimpl(wrapper=True, optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than there are cores, as many tests wait for a time-out or another process."""
    return (yield) + 1


@pytest.fixture(scope="session")
def data_dir():
    folder = os.environ.get("HAIRPIN_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("needs the recorded data: set HAIRPIN_DATA to its folder")
    return Path(folder).resolve()


@pytest.fixture(scope="session", autouse=True)
def _leave_the_users_cache_alone(tmp_path_factory):
    os.environ["HAIRPIN_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def _work_in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
