"""Whatever a driver keeps, and wherever: a run equals the first run of a new process."""

import importlib
import random
import sys

import numpy as np
import pytest
from support import write

SCENARIO = {"ego_speed_kmh": 18, "lead_speed_kmh": 0, "gap_m": 100}
#: Each counts its calls, and brakes harder with each.
COUNTERS = {
    "global": "n = 0\ndef count():\n    global n\n    n += 1\n    return n",
    "list": "calls = []\ndef count():\n    calls.append(1)\n    return len(calls)",
    "array": "import numpy\nn = numpy.zeros(1)\ndef count():\n    n[0] += 1\n    return n[0]",
    "default": "def count(n=[0]):\n    n[0] += 1\n    return n[0]",
    "attribute": "def count():\n    count.n = getattr(count, 'n', 0) + 1\n    return count.n",
    "closure": "def make(n):\n    def count():\n        nonlocal n\n        n += 1\n        return n\n"
    "    return count\ncount = make(0)",
    "class": "class C:\n    n = 0\ndef count():\n    C.n += 1\n    return C.n",
    "iterator": "import itertools\ncount = itertools.count(1).__next__",
    "generator": "numbers = (n for n in range(1, 10**9))\ndef count():\n    return next(numbers)",
    "cache": "import functools\n@functools.cache\ndef kept():\n    return []\n"
    "def count():\n    kept().append(1)\n    return len(kept())",
    "neighbour": "from tally import count",
    "package": "from parts.tally import count",
    "late import": "def count():\n    import tally\n    return tally.count()",
}
DRIVE = "\ndef drive(seen):\n    return -0.01 * count(), 0.0\n"


@pytest.fixture
def neighbours(tmp_path):
    (tmp_path / "parts").mkdir()
    for folder in (tmp_path, tmp_path / "parts"):
        write(folder / "tally.py", COUNTERS["global"])


@pytest.mark.parametrize(
    ("kind", "compiles"), [*((kind, False) for kind in COUNTERS), ("global", True), ("array", True)]
)
def test_no_state_outlasts_a_run(sim, driver, neighbours, kind, compiles):
    backend = sim("lead-braking", driver(COUNTERS[kind] + DRIVE), compile_driver=compiles)
    runs = [*backend.run_many([SCENARIO] * 3, [1] * 3), backend.run_traced(SCENARIO, 1)]
    # A jerk of -0.1 m/s³ stops the ego from 5 m/s in 10 s, and in two thirds of 50 m.
    assert [run.measures["min_distance_m"] for run in runs] == pytest.approx([100 - 50 * 2 / 3] * 4, abs=0.3)
    assert "tally" not in sys.modules


@pytest.mark.parametrize("compiles", [False, True])
def test_random_numbers_come_from_the_tests_seed_and_leave_the_callers_alone(sim, driver, compiles):
    source = (
        "import random, numpy\ndef drive(seen):\n    return -random.random() - numpy.random.random(), 0.0"
    )
    backend = sim("lead-braking", driver(source), compile_driver=compiles)
    before = random.getstate(), np.random.get_state()[1].tolist()  # noqa: NPY002
    first, second, again = backend.run_many([SCENARIO] * 3, [1, 2, 1])
    assert first == again == backend.run(SCENARIO, 1)
    assert first.measures != second.measures
    assert before == (random.getstate(), np.random.get_state()[1].tolist())  # noqa: NPY002


def test_a_driver_that_changes_nothing_is_imported_once(sim, driver, tmp_path):
    source = """
        import dataclasses, enum, logging, math, typing
        from math import sqrt
        import numpy as np

        with open("imports", "a") as file:
            file.write("x")
        del file
        WEIGHTS, log = np.ones((50, 50)), logging.getLogger(__name__)
        Mode = enum.Enum("Mode", "CRUISE STOP")

        @dataclasses.dataclass
        class drive:
            gains: typing.List[float] = dataclasses.field(default_factory=list)

            @property
            def braking(self):
                return sqrt(len(self.gains)) * WEIGHTS[0, 0]

            def __call__(self, seen):
                self.gains.append(Mode.STOP)
                return -self.braking, 0.0
        """
    runs = sim("lead-braking", driver(source)).run_many([SCENARIO] * 3, [1] * 3)
    assert (runs, runs[0].error) == ([runs[0]] * 3, None)
    assert (tmp_path / "imports").read_text() == "x"


def test_a_neighbour_that_the_caller_has_imported_stays_the_callers(
    sim, driver, neighbours, tmp_path, monkeypatch
):
    monkeypatch.syspath_prepend(tmp_path)
    callers = importlib.import_module("tally")
    callers.n = 1000
    run = sim("lead-braking", driver(COUNTERS["late import"] + DRIVE), compile_driver=False).run(SCENARIO, 1)
    assert run.measures["min_distance_m"] == pytest.approx(100 - 50 * 2 / 3, abs=0.3)
    assert (sys.modules.pop("tally"), callers.n) == (callers, 1000)


def test_an_edit_does_not_reach_a_session_halfway(sim, driver, neighbours, tmp_path):
    backend = sim("lead-braking", driver(COUNTERS["neighbour"] + DRIVE), compile_driver=False)
    first = backend.run(SCENARIO, 1)
    for name in ("own.py", "tally.py"):
        write(tmp_path / name, "raise SystemExit")
    assert backend.run(SCENARIO, 1) == first
