import math

import pytest
from support import make_space

from hairpin.harness.engine.attempt import checked
from hairpin.harness.engine.executors import Order
from hairpin.harness.engine.executors.local import run_on
from hairpin.scenarios import Backend, BackendSetup, Run

SPACE = make_space({"x": {"min": 0.0, "max": 9.0}})


@pytest.mark.parametrize(
    ("run", "said"),
    [
        (Run({"gap": None}), "None for 'gap'"),
        (Run({"gap": math.nan}), "NaN for 'gap'"),
        (Run({"gap": 1}, "soon"), "duration_s = 'soon'"),
        (Run(None), "not a dict"),
        (Run(None, error="no server"), "no server"),
    ],
)
def test_an_answer_that_cannot_be_judged_is_an_error(run, said):
    assert said in checked(run, SPACE).error


def test_extra_measures_are_kept_only_with_a_value_and_a_name_of_their_own():
    given = {"Gap": 7, "gap": 2, "ttc": math.nan, "note": None, "X": 3, "Status": 0, 5: 1, "a b": 4, "a_b": 5}
    given |= {"half \ud800": 6, " ": 7}
    run = checked(Run(given), SPACE)
    assert (run.measures, run.error) == ({"gap": 2.0, "a b": 4.0}, None)


def test_a_batch_that_raises_spoils_only_the_test_at_fault():
    class Batching(Backend):
        batch_size = 10

        def run(self, scenario, seed):
            return Run({"gap": 1 / scenario["x"]})

    runs = run_on(Batching(BackendSetup(SPACE)), [Order({"x": x}, 0) for x in (2, 0, 4)], SPACE)
    assert [run.measures.get("gap") for run in runs] == [0.5, None, 0.25]
    assert "ZeroDivisionError" in runs[1].error
