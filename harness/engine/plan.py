"""Everything that decides what a command's sessions do. It is stored with the results."""

import logging
import os
import shlex
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, chdir, nullcontext
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StrictStr, ValidationError

from ...scenarios.errors import BackendUnusableError, HairpinError, InputError
from ...scenarios.options import Options
from ...scenarios.plugin import Backend, BackendSetup
from ...scenarios.sources.readers import Reader
from ...scenarios.sources.toml import space_from_dict
from ...scenarios.space import Space
from ..budget import Budget
from ..plugins.config import Choice
from ..plugins.registry import backend_class, declared_by
from ..plugins.user_code import describe_failure
from ..plugins.user_files import UserFile, files_of
from ..process.child import interpreter
from ..store.database import explained
from ..store.folder_lock import refuse_busy
from ..store.log import SessionKey
from ..store.store import Store

log = logging.getLogger(__name__)

#: A `check` runs a few tests for another command, and is never a folder's own plan.
Command = Literal["run", "compare", "regress", "evaluate", "estimate", "check"]
DEFAULT_MAX_ERRORS = 5
SMALLEST_SHARE = 0.001  # of a cluster's resource

# A test's number is (repetition - 1, generator, position) in decimal fields, so it never changes when
# generators or repetitions are added.
NUMBERS_PER_SESSION = 10**6
MOST_GENERATORS = 100


def number_base(generator: int, repetition: int) -> int:
    return ((repetition - 1) * MOST_GENERATORS + generator) * NUMBERS_PER_SESSION


class RayOptions(Options):
    """`[ray]` in the config file."""

    needs: dict[str, Annotated[float, Field(ge=SMALLEST_SHARE, le=1e15, strict=True)]] = {}  # noqa: RUF012
    files: list[StrictStr] = []  # noqa: RUF012


class Rig(BaseModel):
    """A backend, and how tests are run on it."""

    model_config = ConfigDict(frozen=True)

    backend: Choice
    driver: str | None = None
    python: str | None = None
    crash_is_finding: bool = False
    space_files: tuple[str, ...] = ()  # those that the backend runs, from `directory`
    timeout_s: float = 900.0
    retries: int = 2
    directory: str  # where the user started, which their relative paths refer to

    @property
    def declared(self) -> type[Backend]:
        """What the backend says that it can do, as far as that is known without running the user's code."""
        with self.at_home():
            return declared_by(self.backend.use)

    @property
    def subject(self) -> tuple[Choice, str | None, str | None]:
        """What is under test. Equal subjects give results that can stand for each other."""
        return self.backend, self.driver, self.python if self.takes_python else None

    @property
    def takes_python(self) -> bool:
        return self.declared.takes_python or (self.driver or "").startswith("python:")

    @property
    def is_harmless(self) -> bool:
        """Whether it runs none of the user's code, and starts none of their machines."""
        return self.declared.is_self_contained and self.driver in (None, *self.declared.built_in_drivers)

    @property
    def is_free(self) -> bool:
        """Whether it may run unasked."""
        return self.is_harmless and not self.declared.needs_rig

    @property
    def takes_driver(self) -> bool:
        with self.at_home():
            return bool(getattr(backend_class(self.backend.use)[0], "takes_driver", False))

    @property
    def readers(self) -> Mapping[str, Reader]:
        with self.at_home():
            return self.declared.readers(
                self.backend.use.partition(":")[2], self.backend.options, self.python
            )

    def announce_users_code(self) -> None:
        """Whoever opens a folder should know whose code that runs."""
        declared = self.declared
        runs_own_code = declared.needs_rig and not declared.knows_the_scene
        for name in [self.backend.use] * runs_own_code + [self.driver] * (
            self.driver not in declared.built_in_drivers
        ):
            if name is not None:
                file = next(files_of(name, {}, self.home), None)
                log.info("Running your code: %s (%s)", name, file.path if file else f"in {self.home}")

    def refuse_if_in_use(self, folder: Path) -> None:
        """A second run would wreck the test that the folder's session has on the same server, ports or GPU."""
        if self.declared.is_exclusive:
            refuse_busy(folder)

    @property
    def home(self) -> str:
        """Results that moved to another machine fall back on the current folder."""
        return self.directory if Path(self.directory).is_dir() else str(Path.cwd())

    def files(self) -> list[UserFile]:
        return [
            *files_of(self.backend.use, self.backend.options, self.home),
            *files_of(self.driver or "", {}, self.home),
            *files_of("", {"space": list(self.space_files)}, self.home),
        ]

    def running(self, space: Space) -> Self:
        return self.model_copy(update={"space_files": tuple(self.declared.files_run(space))})

    def at_home(self) -> AbstractContextManager[None]:
        """While paths are resolved."""
        return chdir(self.directory) if Path(self.directory).is_dir() else nullcontext()

    def open(
        self, space: Space, number: int = 0, folder: Path | None = None, offline: bool = False
    ) -> Backend:
        with self.at_home():
            found, argument = backend_class(self.backend.use)
        if self.driver is not None and not getattr(found, "takes_driver", False):
            raise InputError(
                f"--driver: the backend {self.backend.name} has no driver to replace. Leave it out."
            )
        setup = BackendSetup(
            space,
            argument,
            self.backend.options,
            self.driver,
            self.timeout_s,
            number,
            folder and folder.absolute(),
            offline,
            interpreter(self.python) if self.python and self.takes_python else None,
            self.crash_is_finding,
        )
        try:
            with self.at_home():
                backend: Backend = found(setup)
        except HairpinError:
            raise
        except Exception as error:
            cause = describe_failure(error)
            raise BackendUnusableError(
                f"The backend {self.backend.name} could not start: {cause}."
            ) from error
        return backend


class Prior(BaseModel):
    """Where the prior came from: a table or folder, whose runs are copied into the store, or random runs."""

    model_config = ConfigDict(frozen=True)

    source: str | None = None
    random_runs: int = 0

    def __str__(self) -> str:
        return self.source or (f"{self.random_runs} random runs" if self.random_runs else "none")


class Plan(BaseModel):
    model_config = ConfigDict(frozen=True)

    command: Command
    generators: tuple[Choice, ...]
    repetitions: int
    space: dict[str, Any]
    rig: Rig
    rigs: int = 1  # how many tests one session has in flight
    budget: Budget
    until_dry: int | None = None  # tests without a new mode that end a session within its budget
    prior: Prior = Prior()
    seed: int = 0
    max_errors: int = DEFAULT_MAX_ERRORS
    label: str | None = None
    reference: Rig | None = None  # what each failure is held against
    rehearsal: Rig | None = None
    own_rehearsals: dict[str, Rig] = {}  # by generator, for the variants that name one
    flags: dict[str, str] = {}  # as the user gave them
    table: str | None = None  # the one that `evaluate` runs
    independent: bool = False  # whether its rows were drawn at random
    plain: bool = False  # whether an estimate steers no test
    ray: RayOptions = RayOptions()
    ray_address: str | None = Field(None, exclude=True)  # not stored: a cluster rarely outlasts its job

    @classmethod
    def of(cls, store: Store) -> Self:
        """Where a project has been copied or moved with its results, its own files run, not the original's."""
        try:
            plan = cls.model_validate(store.setting("plan"))
        except ValidationError as error:
            raise explained(store.path, error) from error
        here, then = store.folder.resolve(), store.setting("folder")
        if then == str(here):
            return plan
        files = store.setting("files") or {}
        homes = _possible_homes(plan.rig.directory, then, here)
        if not (
            home := next((h for h in homes if files and all((h / name).is_file() for name in files)), None)
        ):
            return plan
        moved = {plan.rig.directory: str(home)}
        if source := plan.load_space().source:
            root = os.path.normpath(home / os.path.relpath(source.root, plan.rig.directory))
            if Path(root, source.file).is_file():
                space = plan.space | {"source": source.model_dump() | {"root": root}}
                plan = plan.model_copy(update={"space": space})
        return plan.with_rigs(
            lambda rig: rig.model_copy(update={"directory": moved.get(rig.directory, rig.directory)})
        )

    def keep_in(self, store: Store) -> None:
        store.set("plan", self.model_dump(mode="json"))
        store.set("folder", str(store.folder.resolve()))

    def with_rigs(self, change: Callable[[Rig], Rig]) -> Self:
        rigs = {
            name: change(rig) for name in ("rig", "reference", "rehearsal") if (rig := getattr(self, name))
        }
        own = {name: change(rig) for name, rig in self.own_rehearsals.items()}
        return self.model_copy(update=rigs | {"own_rehearsals": own})

    def budget_of(self, session: SessionKey) -> Budget:
        return Budget(tests=self.prior.random_runs) if session.role == "prior" else self.budget

    @property
    def command_line(self) -> str:
        """Gives the same results again, from the folder where the user started."""
        names = ",".join(choice.name for choice in self.generators)
        subject = {
            "run": ["--generator", names],
            "compare": ["--generators", names, "--repetitions", str(self.repetitions)],
            "regress": (self.prior.source or "").split(", "),
            "evaluate": [self.table or "", *["--independent"] * self.independent],
            "estimate": ["--plain"] * self.plain,
        }[self.command]
        flags = self.flags | ({"workers": str(self.rigs)} if self.rigs > 1 else {})
        if self.budget.tests is not None and self.table is None:
            flags["tests"] = str(self.budget.tests)
        pairs = [
            (n, one)
            for n, value in flags.items()
            for one in (value.split("\n") if n == "require" else [value])
        ]
        words = [word for name, value in pairs for word in (f"--{name.replace('_', '-')}", value)]
        words += ["--crash-is-finding"] * self.rig.crash_is_finding
        return shlex.join(["hairpin", self.command, *subject, *words])

    def rehearsal_for(self, generator: str) -> Rig | None:
        return self.own_rehearsals.get(generator, self.rehearsal)

    @property
    def all_rigs(self) -> list[Rig]:
        """The one for tests comes first."""
        return [
            rig
            for rig in (self.rig, self.reference, self.rehearsal, *self.own_rehearsals.values())
            if rig is not None
        ]

    def announce_users_code(self) -> None:
        for rig in self.all_rigs:
            rig.announce_users_code()

    def load_space(self) -> Space:
        return space_from_dict(self.space, "the stored space")


def _possible_homes(directory: str, folder_then: str | None, folder_now: Path) -> list[Path]:
    """Where the user's start folder would be, had it moved along with the results."""
    if folder_then is not None:
        return [Path(os.path.normpath(folder_now / os.path.relpath(directory, folder_then)))]
    # Format 1 does not say where it lay.
    return [] if folder_now.is_relative_to(directory) else list(folder_now.parents[:2])
