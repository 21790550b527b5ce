"""`python:FILE:FUNCTION`: the user's own function, from a dict of variables to a dict of measures."""

from contextlib import ExitStack, closing

from ...scenarios.errors import BackendUnusableError, InputError
from ...scenarios.options import Options
from ...scenarios.plugin import BackendSetup, Run
from ...scenarios.variables import Scenario
from ..budget import format_duration
from ..process.child import Child, ChildGoneError
from ..process.watch import SpoiltRunError, Watch
from . import function_host
from .supervised import RunCount, SupervisedBackend
from .traces import TraceKeeper, run_of

# Importing a whole driving stack may take longer than a short time limit for one test.
_SHORTEST_LOAD_LIMIT_S = 300.0


class FunctionOptions(Options):
    restart_every: RunCount = 0


class FunctionBackend(SupervisedBackend, TraceKeeper):
    """Keeps the function in a child process, which is started again after it hangs or dies."""

    Options = FunctionOptions
    title = "your own function"

    def __init__(self, setup: BackendSetup) -> None:
        super().__init__(setup, restart_every=FunctionOptions.parse(setup.options, "backend").restart_every)
        try:
            self.ensure_started()
        except BackendUnusableError as refusal:
            raise InputError(str(refusal)) from None

    def start_rig(self, held: ExitStack) -> None:
        child = Child(function_host.__name__, self.directory, function_host.GRACE_S)
        self._child = held.enter_context(closing(child))
        child.send([self.setup.argument, self.space.measures])
        limit_s = max(self.setup.timeout_s or 0, _SHORTEST_LOAD_LIMIT_S)
        place, remedy = f"python:{self.setup.argument}", "Check what it runs on import."
        try:
            refusal = child.answer(self.watch(limit_s))
        except SpoiltRunError:
            refusal = f"{place}: did not load within {format_duration(limit_s)}. {remedy}"
        except ChildGoneError as gone:
            refusal = f"{place}: its process {gone} while loading. {remedy}"
        if refusal is not None:
            raise BackendUnusableError(refusal)

    def run_once(self, scenario: Scenario, seed: int, watch: Watch) -> Run:
        self._child.send([scenario, seed])
        try:
            return run_of(self._child.answer(watch), self.directory)
        except ChildGoneError as gone:
            raise SpoiltRunError(f"its process {gone}") from None
