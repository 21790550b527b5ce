"""The test that `replay` starts from: one of an output folder, of a JSON file, or a dict."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...scenarios.errors import InputError
from ...scenarios.io.text import read_json
from ...scenarios.sources.toml import space_from_dict
from ...scenarios.space import Space
from ...scenarios.variables import Value
from ..budget import whole_number
from ..engine.plan import NUMBERS_PER_SESSION, Plan, Rig
from ..output.viewer.stored_traces import Fix, verified_fixes
from ..plugins.config import Choice
from ..plugins.registry import BACKENDS
from ..results.record import results_folder
from ..store.log import Tell
from ..store.store import Store
from .setup import PathLike


@dataclass(frozen=True)
class Original:
    """A test as it was stored or written down."""

    scenario: Mapping[str, Any]
    place: str
    number: int | None = None
    seed: int | None = None
    measures: Mapping[str, float] | None = None
    space: Space | None = None
    rig: Rig | None = None
    ran_on: str | None = None  # what a file names, where that is not taken from it
    folder: Path | None = None
    fix: Fix | None = None
    tell: Tell | None = None  # of a stored test

    @property
    def title(self) -> str:
        return "Scenario" if self.number is None else f"Test {self.number}"

    @property
    def files_stem(self) -> Path | None:
        """Where its files go, and how their names begin."""
        return self.folder and self.folder / "replays" / f"test-{self.number}"

    def refuse_if_in_use(self, rig: Rig) -> None:
        if self.folder and self.rig and rig.backend.use == self.rig.backend.use:
            rig.refuse_if_in_use(self.folder)


def find_original(source: PathLike | Mapping[str, Value], test: int | None) -> Original:
    if isinstance(source, Mapping):
        return Original(source, "scenario")
    path = Path(source).expanduser()
    folder = results_folder(path)
    if folder is None and (test is None or path.is_file()):
        return _from_file(path, test)
    with Store(folder or path, writing=False) as store:
        if test is None:
            raise InputError(
                f"{store.folder}: which test? Add its number, as the report or an export shows it."
            )
        return _from_store(store, whole_number(test, "test", 1))


def _from_store(store: Store, test: int) -> Original:
    plan = Plan.of(store)
    sessions = [row for row in store.sessions() if row.number_base is not None]
    position = test % NUMBERS_PER_SESSION if plan.command == "compare" else test
    for session in sessions:
        if session.number_base == test - position and 0 < position < 2**62:
            for ask, tell in list(store.finished_tests(session, position)):
                return Original(
                    ask.scenario,
                    f"{store.folder}, test {test}",
                    test,
                    ask.seed,
                    tell.measures,
                    plan.load_space(),
                    plan.rig,
                    folder=store.folder,
                    fix=verified_fixes(store).get(test),
                    tell=tell,
                )
    raise InputError(
        f"{store.folder}: has no finished test {test}. The report and `hairpin export` show the numbers."
    )


def _from_file(path: Path, test: int | None) -> Original:
    if test is not None and path.suffix.lower() != ".json":
        raise InputError(f"{path}: is a file, and a test number needs an output folder. Name the folder.")
    content = _chosen(read_json(path), test, path)
    if not isinstance(content, dict):
        raise InputError(f'{path}: is not a scenario. Write one object: {{"variable": value, …}}.')
    if not isinstance(content.get("scenario"), dict):
        return Original(content, str(path))
    # A test as an export or `replay --json` writes it.
    number, seed, measures, space = (content.get(key) for key in ("test", "seed", "measures", "space"))
    if isinstance(seed, str | float) and re.fullmatch(r"\d{1,10}(\.0)?", str(seed)):
        seed = int(float(seed))
    has_measures = (
        isinstance(measures, dict) and measures and all(isinstance(v, int | float) for v in measures.values())
    )
    backend, driver = content.get("backend"), content.get("driver")
    rig = _harmless_rig(backend, driver)
    ran_on = f"{backend}" + f" with the driver {driver}" * bool(driver)
    return Original(
        content["scenario"],
        str(path),
        number if isinstance(number, int) else None,
        None if seed is None else whole_number(seed, f"{path}: seed", 0, 2**31 - 1),
        measures if has_measures else None,
        space_from_dict(space, f"{path}, space") if isinstance(space, dict) else None,
        rig,
        ran_on if backend and not rig else None,
    )


def _harmless_rig(backend: Any, driver: Any) -> Rig | None:
    """A file never decides which of the user's code runs, nor starts a rig."""
    if not (isinstance(backend, str) and backend in BACKENDS.built_in and isinstance(driver, str | None)):
        return None
    rig = Rig(backend=Choice(name=backend, use=backend), driver=driver, directory=str(Path.cwd()))
    return rig if rig.is_harmless else None


def _chosen(content: Any, test: int | None, path: Path) -> Any:
    """The one test that a file holds, or that has this number, with what the file says of all its tests."""
    is_export = isinstance(content, dict) and isinstance(content.get("tests"), list)
    tests = content["tests"] if is_export else content if isinstance(content, list) else [content]
    if test is not None:
        tests = [each for each in tests if isinstance(each, dict) and each.get("test") == test][:1]
        if not tests:
            raise InputError(f"{path}: has no test {test}. Check the number, or name an output folder.")
    if len(tests) > 1 and all(isinstance(each, dict) for each in tests):
        raise InputError(f"{path}: holds {len(tests):,} tests. Add the number of one, or keep only one.")
    one = tests[0] if len(tests) == 1 else None
    return content | one if is_export and isinstance(one, dict) else one
