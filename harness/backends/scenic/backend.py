"""`scenic[:MODEL]`: an unchanged Scenic program, in its own simulator."""

import logging
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, JsonValue, StrictBool, StrictInt, StrictStr

from ....scenarios.errors import BackendUnusableError, InputError, missing_file
from ....scenarios.io.spelling import RESERVED_COLUMNS
from ....scenarios.io.text import cache_folder
from ....scenarios.plugin import STACK_FAILED, BackendSetup, Check, Run
from ....scenarios.sources.readers import Reader
from ....scenarios.sources.scenic import GAP, check_variables, contact_m, content_of
from ....scenarios.space import Space
from ....scenarios.variables import Variable
from ...process.child import Child, interpreter
from ..function import FunctionBackend, FunctionOptions, await_loading
from ..supervised import PORTS_PER_RIG, Seconds
from ..traces import run_of
from . import host
from .measures import first_hit, measures_of

log = logging.getLogger(__name__)

_MODELS = {
    "newtonian": "hairpin_newtonian",
    **{name: f"scenic.simulators.{name}.model" for name in ("carla", "metadrive", "lgsvl")},
}
#: Hairpin's own columns.
_RESERVED = (*RESERVED_COLUMNS, GAP, STACK_FAILED, "mode", "avoidable", "seed", "error", "signature")
_ENVIRONMENT = {"PYTHONHASHSEED": "0"}  # so that a set has the same order in each process
_NEEDS_A_PROGRAM = (
    "--backend scenic: needs a program. Add --space FILE.scenic, or a space whose `source` is one."
)


class ScenicOptions(FunctionOptions):
    params: dict[str, JsonValue] = {}  # noqa: RUF012 (as Scenic's --param)
    scenario: StrictStr | None = None
    mode_2d: StrictBool | None = None  # by default only where the program needs it
    drive_s: Seconds | None = None
    tries: Annotated[StrictInt, Field(ge=1)] = 2000  # scenes, until one is accepted


class ScenicBackend(FunctionBackend):
    """The program is the system under test too, so it runs as it is now. The stored copy stands in if it is gone."""

    Options = ScenicOptions
    title = "a Scenic program"
    is_exclusive = True  # its simulator may be a server
    clock = "wall"
    restarts_after_an_error = True

    @classmethod
    def default_space(cls, argument: str) -> Space | str:
        raise InputError(_NEEDS_A_PROGRAM)

    @classmethod
    def readers(cls, argument: str, options: Mapping[str, Any], python: str | None) -> dict[str, Reader]:
        settings = ScenicOptions.parse(options, "backend scenic")
        python = interpreter(settings.python, "python =") if settings.python else python

        def read(path: Path, given: Sequence[Variable]) -> dict[str, Any]:
            if not path.is_file():
                raise missing_file(path)
            task = _task(path, argument, settings, [variable.name for variable in given])
            with closing(Child(host.__name__, Path.cwd(), host.GRACE_S, _ENVIRONMENT, python)) as child:
                try:
                    return content_of(path, await_loading(child, task, str(path), python), given)
                except BackendUnusableError as refusal:
                    raise InputError(str(refusal)) from None

        return {".scenic": read}

    @classmethod
    def files_run(cls, space: Space) -> Sequence[str]:
        return space.source.details.get("from_start", ()) if space.source else ()

    def __init__(self, setup: BackendSetup) -> None:
        if setup.space.source is None or setup.space.source.kind != "scenic":
            raise InputError(_NEEDS_A_PROGRAM)
        self._source = setup.space.source
        self._options = ScenicOptions.parse(setup.options, "backend scenic")
        self._described: dict[str, Any] = {}
        super().__init__(setup)

    def start_rig(self, held: ExitStack) -> None:
        source, stored_map = self._source, {}
        places = [*(self.directory / name for name in self.files_run(self.space)[:1]), source.path]
        if (path := next(filter(Path.is_file, places), None)) is None:
            log.warning(
                "%s: is not on this machine. The copy that is stored with the space runs.", source.path
            )
            root = source.restored(Path(held.enter_context(tempfile.TemporaryDirectory(prefix="hairpin-"))))
            path = root / source.file
            stored_map = {"map": str(root / name)} if (name := source.details.get("map")) else {}
        task = _task(path, self.setup.argument, self._options, self.space.names)
        task["params"] |= stored_map
        task |= {"connect": not self.setup.offline, "port_offset": PORTS_PER_RIG * self.setup.rig}
        self._described = self.load(held, host, task, str(path), _ENVIRONMENT)
        # Another model may lack the weather, say. It is then no less the same scenario.
        spare = {*source.details.get("of_model", ())} - self._described["variables"].keys()
        variables = [variable for variable in self.space.variables if variable.name not in spare]
        check_variables(variables, self._described, f"{path}, as it is now")

    def run_from(self, answer: dict[str, Any]) -> Run:
        plain, road = answer["trace"], self._described["map"]
        if plain is None:
            return Run(error=answer["rejection"], invalid=bool(answer["rejection"]))
        run = run_of({"trace": plain | ({"road": road} if road else {})}, self.directory)
        if run.trace is None:
            return replace(run, error=f"its run cannot be measured: {' '.join(run.unused)}")
        return replace(
            run,
            measures=answer["values"] | measures_of(run.trace, self.space, answer["is_whole"]),
            signature=first_hit(run.trace, contact_m(self._described)),
            error=answer["rejection"],
            invalid=bool(answer["rejection"]),
        )

    def examine(self) -> Iterator[Check]:
        places = self._described["places"]
        for variable in self.space.variables:
            place = places.get(variable.name, "all else that is random")
            yield Check("variable", "ok", f"{variable.name} is {variable.describe()} ({place})")
        for draw in self._described["left_to_the_seed"]:
            yield Check("seeded", "ok", f"{draw} is no variable, and follows the seed")


def _task(path: Path, model: str, options: ScenicOptions, wanted: Sequence[str]) -> dict[str, Any]:
    return options.model_dump() | {
        "file": str(path),
        "model": _MODELS.get(model.casefold(), model) or None,
        "cache": str(cache_folder() / "scenic"),
        "reserved": _RESERVED,
        "wanted": wanted,
        "connect": False,
    }
