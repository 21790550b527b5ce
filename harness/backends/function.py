"""`python:FILE:FUNCTION`: the user's own function, from a dict of variables to a dict of measures."""

from contextlib import ExitStack, closing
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
        self.load(held, function_host.__name__, self.setup.argument, f"python:{self.setup.argument}")

    def load(self, held: ExitStack, host: str, task: Any, place: str) -> Any:
        """Start the host, and give it its task. It answers with a text if it refuses."""
        finds = self.setup.crash_is_finding
        child = Child(host, self.directory, function_host.GRACE_S, python=self._python, dumps_stacks=finds)
        self._child = held.enter_context(closing(child))
        child.send(task)
        limit_s = max(self.setup.timeout_s or 0, _SHORTEST_LOAD_LIMIT_S)
        remedy = "Check what it runs on import"
        remedy += f", and that {self._python} is Python 3.8 or later." if self._python else "."
        try:
            answer = child.answer(self.watch(limit_s))
        except SpoiltRunError:
            answer = f"{place}: did not load within {format_duration(limit_s)}. {remedy}"
        except ChildGoneError as gone:
            answer = f"{place}: its process {gone} while loading. {remedy}"
        if isinstance(answer, str):
            raise BackendUnusableError(answer)
        return answer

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
        if "answer" in reply:
            run = run_of(fields_of_answer(reply["answer"], self.space.measures), self.directory)
            return as_survived(run) if finds else run
        if finds and reply.get("crash"):
            self.stop_rig()  # what the crash has left behind must not crash the next test too
            return as_finding(Run(error=reply["error"]), reply["crash"])
        return Run(error=reply["error"])
