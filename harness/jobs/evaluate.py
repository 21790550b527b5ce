"""`evaluate`: run every row of a table of scenarios."""

import logging
import math
import time
from collections import Counter
from contextlib import closing
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...scenarios.errors import BackendUnusableError, HairpinError, InputError
from ...scenarios.io.tables import Table, read_table
from ...scenarios.io.text import unwritable
from ...scenarios.outcome import Outcome
from ...scenarios.plugin import Backend, Run
from ...scenarios.seeds import row_seed
from ...scenarios.space import Space
from ...scenarios.variables import is_quantity
from ..budget import counted, whole_number
from ..engine.attempts import run_batch
from ..engine.plan import DEFAULT_MAX_ERRORS
from ..output.writing import output_path, write_csv
from ..plugins.config import Config
from ..progress import Occasionally
from ..results.record import frame_of, in_export_order
from .setup import Names, PathLike, choose_rig, choose_space

log = logging.getLogger(__name__)

# The file is rewritten as results arrive, but that never takes more than about this share of the time.
_SHARE_SPENT_SAVING = 0.05


def evaluate(
    table: PathLike,
    out: PathLike | None = None,
    *,
    backend: str | None = None,
    space: PathLike | Space | None = None,
    target: Names | None = None,
    seed: int = 0,
    driver: str | None = None,
    timeout: str | None = None,
    retries: int | None = None,
    max_errors: int | None = None,
    config: PathLike | None = None,
) -> pd.DataFrame:
    """One result per row, in order. Repeated rows run again, each with a seed of its own."""
    whole_number(seed, "--seed", 0)
    max_errors = whole_number(DEFAULT_MAX_ERRORS if max_errors is None else max_errors, "--max-errors", 0)
    rig = choose_rig(Config.load(config), backend, driver, timeout, retries)
    rows = read_table(table, choose_space(rig, space, target))
    _check_values(rows)
    scenarios = rows.scenarios()
    seeds = [row_seed(seed, position) for position in range(1, len(rows) + 1)]

    path = None if out is None else output_path(out, rows.path)
    with closing(rig.open(rows.space, folder=path and path.with_name(f"{path.stem}-runs"))) as opened:
        _refuse_fixed(rows, opened)
        results = _ResultsFile(rows.space, path, len(rows))
        # A pool answers "not recorded" for any number of rows without being broken.
        most_errors = max_errors if max_errors and opened.space.pool is None else math.inf
        errors_in_a_row = 0
        try:
            for start in range(0, len(rows), opened.batch_size):
                part = slice(start, start + opened.batch_size)
                started = time.perf_counter()
                runs = run_batch(opened, scenarios[part], seeds[part], rig.retries)
                wall_s = (time.perf_counter() - started) / len(runs)
                for scenario, run in zip(scenarios[part], runs, strict=True):
                    results.add(scenario, run, None if opened.clock == "simulated" else wall_s)
                    errors_in_a_row = 0 if run.error is None else errors_in_a_row + 1
                if errors_in_a_row >= most_errors and len(results) < len(rows):
                    raise BackendUnusableError(
                        f"Stopped after {errors_in_a_row} errors in a row (--max-errors). The last: {run.error}"
                    )
        except (HairpinError, KeyboardInterrupt) as stop:
            results.save()
            if out is not None:
                stop.add_note(f"The first {counted(len(results), 'row')} ran, and the results are in {out}.")
            raise
    return results.finish()


def _check_values(table: Table) -> None:
    """A number off the space's grid can still be run. An unknown category cannot."""
    for column, variable in enumerate(table.space.variables):
        outside = np.isnan(table.points[:, column])
        if outside.any() and not (
            is_quantity(variable) and np.isfinite(table.frame[variable.name][outside].astype(float)).all()
        ):
            line, value = next(iter(table.frame[variable.name][outside].items()))
            raise InputError(
                f"{table.path}, line {line}: {variable.name} is {value!r}. It must be {variable.describe()}."
            )
    if not table.inside.all():
        rows = counted(int((~table.inside).sum()), "row")
        log.warning(
            "%s: %s outside the space will run as written (first, %s).",
            table.path,
            rows,
            table.first_outside(),
        )


def _refuse_fixed(table: Table, backend: Backend) -> None:
    for name, value in backend.fixed.items():
        if (differs := table.frame[name] != value).any():
            raise InputError(
                f"{table.path}, line {differs.idxmax()}: the backend runs only {name} = {value}. Remove such rows."
            )


class _ResultsFile:
    def __init__(self, space: Space, path: Path | None, expected: int) -> None:
        self._space, self._path, self._expected = space, path, expected
        self._rows: list[dict[str, Any]] = []
        self._errors: Counter[str] = Counter()
        if path is not None and path.exists() and path.stat().st_size:
            _keep_earlier(path)
        # A pipe would get every version of the table, one after the other.
        self._can_be_rewritten = path is not None and (path.is_file() or not path.exists())
        if self._can_be_rewritten:
            self.save()  # a file that cannot be written must show before any test runs
        self._line = Occasionally()

    def __len__(self) -> int:
        return len(self._rows)

    def add(self, scenario: dict[str, Any], run: Run, wall_s: float | None) -> None:
        status = self._space.status(Outcome(scenario, run.measures, error=run.error))
        duration_s = wall_s if run.duration_s is None else run.duration_s
        self._rows.append(
            {"test": len(self) + 1, **scenario, **run.measures, "duration_s": duration_s, "status": status}
        )
        if run.error is not None:
            self._errors[run.error] += 1
        if self._can_be_rewritten and time.monotonic() >= self._next_save:
            self.save()
        if self._line.is_due():
            log.info(
                "%d of %d rows done, %s.", len(self), self._expected, counted(self._errors.total(), "error")
            )

    def save(self) -> pd.DataFrame:
        started = time.monotonic()
        frame = in_export_order(frame_of(self._rows, self._space), self._space)
        if self._path is not None:
            write_csv(frame, self._path)
        self._next_save = started + (time.monotonic() - started) / _SHARE_SPENT_SAVING
        return frame

    def finish(self) -> pd.DataFrame:
        for message, _ in self._errors.most_common(1):
            log.warning("%s ended in an error, most often: %s", counted(self._errors.total(), "row"), message)
        return self.save()


def _keep_earlier(path: Path) -> None:
    """Its runs may have cost hours of a rig."""
    kept = next(p for n in count(1) if not (p := path.with_name(f"{path.stem}.old{n}{path.suffix}")).exists())
    try:
        path.rename(kept)
    except OSError as error:
        raise unwritable(path, error) from None
    log.warning("%s was there already. It is kept as %s.", path, kept.name)
