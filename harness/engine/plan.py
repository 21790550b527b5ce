"""Everything that decides what a run or comparison does. It is stored with the results."""

import logging
import shlex
from contextlib import AbstractContextManager, chdir, nullcontext
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from ...scenarios.errors import BackendUnusableError, HairpinError, InputError
from ...scenarios.plugin import Backend, BackendSetup
from ...scenarios.sources.toml import space_from_dict
from ...scenarios.space import Space
from ..budget import Budget
from ..plugins.config import Choice
from ..plugins.registry import backend_class, declared_by
from ..plugins.user_code import describe_failure
from ..plugins.user_files import UserFile, files_of
from ..store.folder_lock import refuse_busy
from .cluster.needs import RayOptions

log = logging.getLogger(__name__)

Command = Literal["run", "compare", "regress"]
DEFAULT_MAX_ERRORS = 5


class Rig(BaseModel):
    """A backend, and how tests are run on it."""

    model_config = ConfigDict(frozen=True)

    backend: Choice
    driver: str | None = None
    timeout_s: float = 900.0
    retries: int = 2
    directory: str  # where the user started, which their relative paths refer to

    @property
    def declared(self) -> type[Backend]:
        """What the backend says that it can do, as far as that is known without running the user's code."""
        with self.at_home():
            return declared_by(self.backend.use)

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

    def announce_users_code(self) -> None:
        """Whoever opens a folder should know whose code that runs."""
        for name in (self.backend.use, self.driver or ""):
            if name.startswith(("python:", "command:", "image:")):
                log.info("Running your code: %s", name)

    def refuse_a_server_in_use(self, folder: Path) -> None:
        """A run on CARLA loads its town, which would wreck the test that the folder's session has there."""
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
        ]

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
    prior: Prior = Prior()
    seed: int = 0
    max_errors: int = DEFAULT_MAX_ERRORS
    label: str | None = None
    rehearsal: Rig | None = None
    own_rehearsals: dict[str, Rig] = {}  # by generator, for the variants that name one
    flags: dict[str, str] = {}  # as the user gave them
    ray: RayOptions = RayOptions()
    ray_address: str | None = Field(None, exclude=True)  # not stored: a cluster rarely outlasts its job

    @property
    def command_line(self) -> str:
        """Gives the same results again, from the folder where the user started."""
        names = ",".join(choice.name for choice in self.generators)
        subject = {
            "run": ["--generator", names],
            "compare": ["--generators", names, "--repetitions", str(self.repetitions)],
            "regress": (self.prior.source or "").split(", "),
        }[self.command]
        flags = self.flags | ({"workers": str(self.rigs)} if self.rigs > 1 else {})
        if self.budget.tests is not None:
            flags["tests"] = str(self.budget.tests)
        words = [word for name, value in flags.items() for word in (f"--{name.replace('_', '-')}", value)]
        return shlex.join(["hairpin", self.command, *subject, *words])

    def rehearsal_for(self, generator: str) -> Rig | None:
        return self.own_rehearsals.get(generator, self.rehearsal)

    @property
    def all_rigs(self) -> list[Rig]:
        """The one for tests, then those for rehearsals."""
        return [rig for rig in (self.rig, self.rehearsal, *self.own_rehearsals.values()) if rig is not None]

    def announce_users_code(self) -> None:
        for rig in self.all_rigs:
            rig.announce_users_code()

    def load_space(self) -> Space:
        return space_from_dict(self.space, "the stored space")
