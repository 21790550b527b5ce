"""`python:FILE:FUNCTION`: the user's own function, from a dict of variables to a dict of measures."""

from pathlib import Path

from ...scenarios.backend import Backend, BackendSetup, Run
from ...scenarios.errors import BackendUnusableError, InputError
from ...scenarios.variables import Scenario
from ..budget import format_duration
from ..processes import Child, ChildGoneError
from . import function_host

# Importing a whole driving stack may take longer than a short time limit for one test.
_SHORTEST_LOAD_LIMIT_S = 300.0


class FunctionBackend(Backend):
    """Keeps the function in a child process, which is started again after it hangs or dies."""

    def __init__(self, setup: BackendSetup) -> None:
        super().__init__(setup)
        self._reference, self._timeout_s = setup.argument, setup.timeout_s
        self._directory = Path.cwd()
        self._child: Child | None = None
        self._start()

    def run(self, scenario: Scenario, seed: int) -> Run:
        child = self._child or self._restart()
        child.send([scenario, seed])
        try:
            return Run(**child.receive(self._timeout_s))
        except TimeoutError:
            problem = f"gave no result within the time limit of {format_duration(self._timeout_s or 0)}"
        except ChildGoneError as gone:
            problem = f"its process {gone}"
        self.close()
        return Run(error=problem)

    def close(self) -> None:
        child, self._child = self._child, None
        if child:
            child.close()

    def _restart(self) -> Child:
        try:
            return self._start()
        except InputError as error:
            raise BackendUnusableError(str(error)) from None

    def _start(self) -> Child:
        self._child = child = Child(function_host.__name__, self._directory, function_host.GRACE_S)
        child.send(self._reference)
        limit_s = max(self._timeout_s or 0, _SHORTEST_LOAD_LIMIT_S)
        place = f"python:{self._reference}"
        try:
            refusal = child.receive(limit_s)
        except TimeoutError:
            refusal = (
                f"{place}: did not load within {format_duration(limit_s)}. Check what it runs on import."
            )
        except ChildGoneError as gone:
            refusal = f"{place}: its process {gone} while loading. Check what it runs on import."
        if refusal is not None:
            self.close()
            raise InputError(refusal)
        return child
