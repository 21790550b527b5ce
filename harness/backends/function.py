"""`python:FILE:FUNCTION`: the user's own function, from a dict of variables to a dict of measures."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from types import ModuleType
from typing import Any

from pydantic import StrictStr

from ...scenarios.errors import BackendUnusableError, InputError
from ...scenarios.options import Options
from ...scenarios.plugin import BackendSetup, Run
from ...scenarios.variables import Scenario
from ..budget import format_duration
from ..plugins.crashes import signature_at, signature_of_hang
from ..process.child import Child, ChildGoneError, interpreter
from ..process.watch import OverdueError, SpoiltRunError, Watch
from . import function_host
from .answers import fields_of_answer
from .findings import as_finding, as_survived
from .scenario_files import ScenarioFiles
from .supervised import RunCount, SupervisedBackend
from .traces import TraceKeeper, run_of

# Importing a whole driving stack may take longer than a short time limit for one test.
_SHORTEST_LOAD_LIMIT_S = 300.0


class FunctionOptions(Options):
    restart_every: RunCount = 0
    python: StrictStr | None = None  # for this variant, whatever --python says


class FunctionBackend(SupervisedBackend, TraceKeeper):
    """Keeps the function in a child process, which is started again after it hangs or dies."""

    Options = FunctionOptions
    title = "your own function"
    takes_python = finds_crashes = True
    restarts_after_an_error = False

    def __init__(self, setup: BackendSetup) -> None:
        options = self.Options.parse(setup.options, "backend")
        super().__init__(setup, restart_every=options.restart_every)
        self._python = interpreter(options.python, "python =") if options.python else setup.python
        self._files = ScenarioFiles(setup.space)
        try:
            self.ensure_started()
        except BackendUnusableError as refusal:
            raise InputError(str(refusal)) from None

    def start_rig(self, held: ExitStack) -> None:
        self.load(held, function_host, self.setup.argument, f"python:{self.setup.argument}")

    def load(
        self,
        held: ExitStack,
        host: ModuleType,
        task: Any,
        place: str,
        environment: Mapping[str, str] | None = None,
    ) -> Any:
        finds = self.setup.crash_is_finding
        child = Child(
            host.__name__, self.directory, host.GRACE_S, environment, self._python, dumps_stacks=finds
        )
        self._child = held.enter_context(closing(child))
        return await_loading(child, task, place, self._python, self.setup.timeout_s, self.watch)

    def run_from(self, answer: Any) -> Run:
        return run_of(fields_of_answer(answer, self.space.measures), self.directory)

    def keywords(self, scenario: Scenario, seed: int) -> dict[str, Any]:
        """What the function may ask for by a parameter's name."""
        return {"seed": seed}

    def run_once(self, scenario: Scenario, seed: int, watch: Watch) -> Run:
        with self._files.written(scenario) as file:
            self._child.send([scenario, self.keywords(scenario, seed) | ({"file": file} if file else {})])
            return self._answer(watch)

    def close(self) -> None:
        super().close()
        self._files.close()

    def _answer(self, watch: Watch) -> Run:
        finds = self.setup.crash_is_finding
        try:
            reply = self._child.answer(watch)
        except ChildGoneError as gone:
            if not finds:
                raise SpoiltRunError(f"its process {gone}") from None
            reply = {"error": f"its process {gone}", "crash": signature_at(gone.ending, gone.stack)}
        except OverdueError as overdue:
            if not finds:
                raise
            reply = {"error": str(overdue), "crash": signature_of_hang(self._child.sample_stacks())}
        run = self.run_from(reply["answer"]) if "answer" in reply else Run()
        if "error" not in reply:
            return as_survived(run) if finds else run
        run, crash = replace(run, error=reply["error"]), finds and reply.get("crash")
        if crash or self.restarts_after_an_error:
            self.stop_rig()  # what it has left behind must not spoil the next test too
        return as_finding(run, crash) if crash else run


def await_loading(
    child: Child,
    task: Any,
    place: str,
    python: str | None,
    timeout_s: float | None = None,
    watch: Callable[[float], Watch] = Watch,
) -> Any:
    """Give a host its task, and return its answer. A text is its refusal."""
    child.send(task)
    limit_s = max(timeout_s or 0, _SHORTEST_LOAD_LIMIT_S)
    remedy = "Check what it runs on import" + (
        f", and that {python} is Python 3.8 or later." if python else "."
    )
    try:
        answer = child.answer(watch(limit_s))
    except SpoiltRunError:
        answer = f"{place}: did not load within {format_duration(limit_s)}. {remedy}"
    except ChildGoneError as gone:
        answer = f"{place}: its process {gone} while loading. {remedy}"
    if isinstance(answer, str):
        raise BackendUnusableError(answer)
    return answer
