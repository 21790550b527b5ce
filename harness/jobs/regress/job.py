"""`regress`: what fails now that passed before? And the neural oracle that it relies on."""

from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from ....scenarios.errors import InputError
from ....scenarios.history import History
from ....scenarios.io.tables import table_from_frame
from ....scenarios.space import Space
from ....selectors.oracle import Oracle
from ...budget import Budget, whole_number
from ...engine.plan import Prior
from ...plugins.config import Choice
from ...results.record import Record, load_record, results_folder
from ...results.regression import Regression
from ..planning import SessionOptions, make_plan
from ..search import carry_out_anew, open_rigs, refuse_occupied
from ..setup import Names, PathLike, names, output_folder
from .old_suite import usable_tests


def regress(
    old: PathLike | Sequence[PathLike],
    *,
    out: PathLike | None = None,
    progress: bool = False,
    report: bool = True,
    **options: Unpack[SessionOptions],
) -> Regression:
    """Run the `old` folders' tests on the new version, then search for more whose verdict changed.

    `tests` counts the new tests only, and 0 skips the search. `backend` names the new version.
    """
    sources = [old] if isinstance(old, str | Path) else list(old)
    if not sources or options.get("backend") is None or options.get("prior") is not None:
        raise InputError(
            "regress needs one or more old folders, and --backend for the new version. It takes no --prior."
        )
    folder = output_folder(out, "regress")
    refuse_occupied(folder)
    records = [_load(source, options.get("space")) for source in sources]
    new_tests = options.get("tests")
    named_space = options.get("space")
    options["space"] = named_space or records[0].space
    options["tests"] = None if new_tests is None else max(whole_number(new_tests, "--tests", 0), 1)
    plan = make_plan("regress", ["failure-pursuit"], 1, options)
    plan = plan.model_copy(
        update={
            "generators": (Choice(name="regress", use="failure-pursuit"),),
            "budget": plan.budget if new_tests is None else Budget(tests=new_tests),
            "flags": {name: value for name, value in plan.flags.items() if name != "space" or named_space},
            "prior": Prior(source=", ".join(str(record.source.resolve()) for record in records)),
        }
    )
    with open_rigs(plan, folder) as rigs:
        outcomes, seeds = usable_tests(records, rigs.space, plan.rig)
        results = carry_out_anew(plan, folder, rigs, outcomes, seeds, progress=progress, report=report)
    assert isinstance(results, Regression)
    return results


def train_oracle(
    suite: PathLike, *, space: PathLike | Space | None = None, target: Names | None = None, seed: int = 0
) -> Oracle:
    """Learn from an output folder or a table which requirements a scenario breaks."""
    record = _load(suite, space)
    chosen = record.space if target is None else record.space.targeting(names(target))
    return Oracle(
        History(chosen, table_from_frame(record.tests, chosen, record.source).usable().outcomes()), seed
    )


def _load(source: PathLike, space: PathLike | Space | None) -> Record:
    """A folder knows its space; a table has to be told."""
    return load_record(source, None if results_folder(Path(source).expanduser()) else space)
