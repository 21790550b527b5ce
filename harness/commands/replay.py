"""`replay`: run one test again, as it was or with changes."""

import json
import math
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from ...scenarios.backend import Run
from ...scenarios.errors import InputError
from ...scenarios.files import read_text, replacing
from ...scenarios.outcome import Outcome, Status
from ...scenarios.seeds import derive_seed
from ...scenarios.space import Space
from ...scenarios.space_file import space_from_dict
from ...scenarios.spelling import column_key, parse_value
from ...scenarios.trace import Trace
from ...scenarios.variables import Scenario, Value
from ..budget import whole_number
from ..config import Config
from ..report.record import results_folder
from ..sessions.attempts import attempt, run_batch
from ..sessions.job import NUMBERS_PER_SESSION
from ..sessions.plan import Rig
from ..sessions.store import Store
from ..supervision.folders import RUNS, kept_folder
from ..writing import plain_json
from .setup import PathLike, choose_rig, choose_space, output_folder

_MOST_REPEATS = 1_000_000


@dataclass(frozen=True)
class Replay:
    """The first run used the test's own seed. `runs` has a row for it and for each repeat."""

    scenario: Scenario
    measures: Mapping[str, float]
    status: Status
    error: str | None
    matches: bool | None  # whether the measures equal the stored ones; None where none are stored
    stored: Mapping[str, float] | None
    runs: pd.DataFrame
    trace: Trace | None
    space: Space
    files: list[Path]  # what was written to show the run

    def to_json(self) -> dict[str, Any]:
        keys = ("scenario", "measures", "status", "error", "matches", "stored", "files")
        return {key: getattr(self, key) for key in keys} | {"runs": self.runs.to_dict("records")}


@dataclass(frozen=True)
class Original:
    """A test as it was stored or written down."""

    scenario: Mapping[str, Any]
    place: str
    seed: int | None = None
    measures: Mapping[str, float] | None = None
    space: Space | None = None
    rig: Rig | None = None
    files_stem: Path | None = None  # where its files go, and how their names begin


def replay(
    source: PathLike | Mapping[str, Value],
    test: int | None = None,
    *,
    backend: str | None = None,
    changes: Mapping[str, Value] | None = None,
    repeat: int = 1,
    space: PathLike | Space | None = None,
    seed: int | None = None,
    driver: str | None = None,
    timeout: str | None = None,
    retries: int | None = None,
    config: PathLike | None = None,
    out: PathLike | None = None,
) -> Replay:
    """Run test number `test` of an output folder, or a scenario from a JSON file or a dict.

    What shows the run, such as a picture, is written to `out`, or to `replays/` in the output folder.
    """
    whole_number(repeat, "--repeat", 1, _MOST_REPEATS)
    original = find_original(source, test)
    rig = choose_rig(Config.load(config), backend, driver, timeout, retries, original.rig)
    chosen = choose_space(rig, space or original.space)
    values = _as_values(original.scenario, chosen, original.place)
    scenario = changed(chosen.scenario(chosen.point(values, original.place)), changes or {}, chosen)
    first_seed = original.seed or 0 if seed is None else whole_number(seed, "--seed", 0, 2**31 - 1)
    seeds = [first_seed, *(derive_seed(first_seed, "repeat", number) for number in range(1, repeat))]

    rig.announce_users_code()
    stem = original.files_stem or output_folder(None, "replay") / "scenario"
    stem = (
        stem.parent if out is None else output_folder(out, "replay")
    ) / f"{stem.name}{'-changed' * bool(changes)}"
    with closing(rig.open(chosen, folder=stem.parent / RUNS)) as opened:
        opened.space.point(scenario, f"{original.place}, on this backend")
        first = attempt(opened, scenario, first_seed, rig.retries, traced=True).run
        runs = [first, *run_batch(opened, [scenario] * (repeat - 1), seeds[1:], rig.retries)]

    def status(run: Run) -> Status:
        return chosen.status(Outcome(scenario, run.measures, error=run.error))

    rows = [
        {"seed": own, **run.measures, "duration_s": run.duration_s, "status": status(run)}
        for own, run in zip(seeds, runs, strict=True)
    ]
    matches = None
    if original.measures is not None:
        matches = first.error is None and plain_json(first.measures) == plain_json(original.measures)
    return Replay(
        scenario,
        first.measures,
        status(first),
        first.error,
        matches,
        original.measures,
        pd.DataFrame(rows),
        first.trace,
        chosen,
        _write_files(first.files, stem)
        + ([logs] if (logs := kept_folder(stem.parent / RUNS, scenario, first_seed)) else []),
    )


def _write_files(files: Mapping[str, bytes], stem: Path) -> list[Path]:
    paths = [Path(f"{stem}-{Path(name).name}") for name in files]
    for path, content in zip(paths, files.values(), strict=True):
        with replacing(path) as draft:
            draft.write_bytes(content)
    return paths


def find_original(source: PathLike | Mapping[str, Value], test: int | None) -> Original:
    if isinstance(source, Mapping):
        return Original(source, "scenario")
    path = Path(source).expanduser()
    folder = results_folder(path)
    if folder is None and (test is None or path.is_file()):
        if test is not None:
            raise InputError(f"{path}: is a file, and a test number needs an output folder. Name the folder.")
        return _from_file(path)
    with Store(folder or path, writing=False) as store:
        if test is None:
            raise InputError(
                f"{store.folder}: which test? Add its number, as the report or an export shows it."
            )
        return _from_store(store, whole_number(test, "test", 1))


def changed(scenario: Scenario, changes: Mapping[str, Value], space: Space) -> Scenario:
    values = _as_values(changes, space, "--set")
    point = space.point(scenario | values, "--set")
    result = space.scenario(point)
    for name, value in values.items():
        if result[name] != value:
            deciding = " and ".join(c.variable for c in space.variables[space.column(name)].when)
            raise InputError(f"--set: {name} has no effect with this scenario's {deciding}. Set that too.")
    return result


def _as_values(given: Mapping[str, Any], space: Space, place: str) -> dict[str, Any]:
    """With the space's own spelling of each name, and labels and text turned into values."""
    variables = {column_key(alias): v for v in space.variables for alias in (v.name, *v.aliases)}
    values = {}
    for name, value in given.items():
        variable = variables.get(column_key(name)) or space.variables[space.column(name, place)]
        if variable.name in values:
            raise InputError(f"{place}: gives {variable.name} twice. Remove one.")
        spelt = isinstance(value, str) and math.isnan(variable.code(value))
        values[variable.name] = parse_value(variable, value) if spelt else value
    return values


def _from_store(store: Store, test: int) -> Original:
    plan = store.plan()
    sessions = [row for row in store.sessions() if row.number_base is not None]
    position = test % NUMBERS_PER_SESSION if plan.command == "compare" else test
    for session in sessions:
        if session.number_base == test - position and 0 < position < 2**62:
            for ask, tell in list(store.finished_tests(session, position)):
                place = f"{store.folder}, test {test}"
                return Original(
                    ask.scenario,
                    place,
                    ask.seed,
                    tell.measures,
                    plan.load_space(),
                    plan.rig,
                    store.folder / "replays" / f"test-{test}",
                )
    raise InputError(
        f"{store.folder}: has no finished test {test}. The report and `hairpin export` show the numbers."
    )


def _from_file(path: Path) -> Original:
    try:
        content = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}, line {error.lineno}: is not valid JSON ({error.msg}). Correct it."
        ) from None
    except InputError:
        raise
    except (RecursionError, ValueError):
        content = None
    if not isinstance(content, dict):
        raise InputError(f'{path}: is not a scenario. Write one object: {{"variable": value, …}}.')
    if not isinstance(content.get("scenario"), dict):
        return Original(content, str(path))
    # A test as an export or `replay --json` writes it. A file never decides which code runs.
    seed, measures, space = (content.get(key) for key in ("seed", "measures", "space"))
    return Original(
        content["scenario"],
        str(path),
        None if seed is None else whole_number(seed, f"{path}: seed", 0, 2**31 - 1),
        measures
        if isinstance(measures, dict) and all(isinstance(v, int | float) for v in measures.values())
        else None,
        space_from_dict(space, f"{path}, space") if isinstance(space, dict) else None,
    )
