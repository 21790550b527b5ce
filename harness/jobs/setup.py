"""From the user's words to a checked backend, space, prior and output folder."""

import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import SupportsIndex

from ...scenarios.errors import InputError, missing_file
from ...scenarios.outcome import Outcome
from ...scenarios.plugin import requiring_survival
from ...scenarios.sources.toml import built_in_spaces, load_space, requiring
from ...scenarios.space import Space
from ...scenarios.tables import read_table, table_from_frame
from ..budget import parse_duration, whole_number
from ..engine.plan import Prior, Rig
from ..plugins.config import Config
from ..plugins.registry import backend_class
from ..process.child import interpreter
from ..results.record import load_record, results_folder

PathLike = str | Path
Names = str | Sequence[str]


def names(given: Names) -> list[str]:
    """A list, from one or from text with commas. Those within brackets belong to a formula that is its own name."""
    parts: list[str] = []
    for part in given.split(",") if isinstance(given, str) else given:
        if (
            isinstance(given, str)
            and parts
            and sum(map(parts[-1].count, "([")) > sum(map(parts[-1].count, ")]"))
        ):
            part = f"{parts.pop()},{part}"
        parts.append(part)
    return [part.strip() for part in parts if part.strip()]


def formulas(given: Names | None) -> list[str]:
    return [given] if isinstance(given, str) else list(given or ())


def choose_rig(
    config: Config,
    backend: str | None,
    driver: str | None = None,
    timeout: str | None = None,
    retries: int | None = None,
    stored: Rig | None = None,
    python: PathLike | None = None,
) -> Rig:
    """The stored rig, or else the simulator, with whatever the user names in its place."""
    here = str(Path.cwd())
    rig = stored or Rig(backend=config.backend(backend or "sim"), directory=here)
    if backend is not None and not (
        stored and backend == stored.backend.name and not config.defines(backend)
    ):
        choice = config.backend(backend)
        if choice != rig.backend:
            takes_driver = getattr(backend_class(choice.use)[0], "takes_driver", False)
            rig = rig.model_copy(
                update={"backend": choice, "directory": here, "driver": rig.driver if takes_driver else None}
            )
    if driver is not None and driver != rig.driver:
        rig = rig.model_copy(update={"driver": driver, "directory": here})
    if timeout is not None:
        rig = rig.model_copy(update={"timeout_s": parse_duration(timeout, "--timeout")})
    if retries is not None:
        rig = rig.model_copy(update={"retries": whole_number(retries, "--retries", 0)})
    return rig if python is None else with_python([rig], python)[0]


def with_python(rigs: Sequence[Rig], python: PathLike) -> list[Rig]:
    if not any(rig.takes_python for rig in rigs):
        raise InputError(
            f"--python: nothing of {rigs[0].backend.name} would run in it. It is for a python: function or "
            "driver, and for scenic. Leave it out."
        )
    found = interpreter(str(python))
    return [rig.model_copy(update={"python": found}) for rig in rigs]


def finding_crashes(rig: Rig) -> Rig:
    with rig.at_home():
        if not getattr(backend_class(rig.backend.use)[0], "finds_crashes", False):
            raise InputError(
                f"--crash-is-finding: {rig.backend.name} cannot tell a crash of the stack from one of the rig. "
                "Leave it out."
            )
    return rig.model_copy(update={"crash_is_finding": True})


def choose_space(
    rig: Rig,
    space: PathLike | Space | None,
    target: Names | None = None,
    require: Names | None = None,
    like: Space | None = None,
) -> Space:
    """A space without requirements of its own takes those of `like`."""
    if space is None:
        with rig.at_home():
            found, argument = backend_class(rig.backend.use)
            space = found.default_space(argument)
    chosen = space if isinstance(space, Space) else load_space(space, rig.readers)
    if target is not None:
        chosen = requiring(chosen, formulas(require)).targeting(names(target))
    elif isinstance(space, str) and space in built_in_spaces() and not rig.declared.knows_the_scene:
        # Only our own simulators are sure to measure progress. On any other rig, the gate holds it where it is given.
        chosen = replace(chosen, target=chosen.target[:1], gate=chosen.gate + chosen.target[1:])
    chosen = requiring(chosen, formulas(require))
    chosen = requiring_survival(chosen) if rig.crash_is_finding else chosen
    if not chosen.requirements and like is not None:
        chosen = replace(chosen, requirements=like.requirements, target=like.target, gate=like.gate)
    if not chosen.requirements:
        raise InputError(
            f"The space '{chosen.name}' does not say what a run must meet. Add, for instance, --require \"gap_m > 0\"."
        )
    return chosen


def describe_prior(prior: PathLike | int) -> Prior:
    if isinstance(prior, SupportsIndex) or (isinstance(prior, str) and prior.removeprefix("-").isdecimal()):
        return Prior(random_runs=whole_number(int(prior), "--prior", 0))
    return Prior(source=str(Path(prior).expanduser().resolve()))


def read_prior(source: PathLike, space: Space) -> Sequence[Outcome]:
    path = Path(source).expanduser()
    if not path.exists():
        raise missing_file(path)
    if results_folder(path) is None:
        table = read_table(path, space)
    else:
        earlier = load_record(path)
        if missing := [v.name for v in space.variables if v.name not in earlier.space.names and v.size > 1]:
            raise InputError(
                f"--prior {path}: comes from the space '{earlier.space.name}', which has no variable "
                f"{missing[0]}. Name a folder or table of the same space."
            )
        if earlier.tests.empty:
            raise InputError(f"--prior {path}: holds no finished test. Name another, or leave the flag out.")
        table = table_from_frame(earlier.tests, space, path)
    if not any(requirement.measure in table.frame for requirement in space.targets):
        table.require_targets()
    return table.usable().packed()


def output_folder(out: PathLike | None, command: str) -> Path:
    """The named folder, or a new one under hairpin-results/."""
    if out is not None:
        folder = Path(out).expanduser()
        if folder.exists() and not folder.is_dir():
            raise InputError(f"--out {folder}: is a file. Name a folder.")
        return folder
    stem = f"{command}-{time.strftime('%Y%m%d-%H%M%S')}"
    folders = (Path("hairpin-results", stem if number == 1 else f"{stem}-{number}") for number in count(1))
    return next(folder for folder in folders if not folder.exists())
