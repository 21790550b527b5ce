"""`command:'PROGRAM ARGS'`: any simulator in any language. The scenario goes in as JSON, the measures come out."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from pydantic import Field

from ...scenarios.limits import OUTPUT_MB
from ...scenarios.options import Options
from ...scenarios.plugin import BackendSetup, Check, Preview, Run
from ...scenarios.variables import Scenario
from ..process.child import Program, command_words, ending_of
from ..process.watch import OverdueError, SpoiltRunError, Watch
from .answers import answer_keys, fields_of_output
from .findings import as_finding, as_survived, signature_of_exit
from .logs import new_folder
from .scenario_files import FILE_NAME, ScenarioFiles
from .supervised import Port, Seconds, SupervisedBackend, is_free, port_of_rig
from .traces import TraceKeeper, run_of

_KEPT_BYTES = 2**16
_RIG_ERROR = re.compile(r'"status"\s*:\s*"error"')


class CommandOptions(Options):
    stall_s: Seconds | None = None
    max_output_mb: Annotated[float, Field(gt=0, le=1e9, strict=True)] = OUTPUT_MB
    port: Port = 20_000


class CommandBackend(SupervisedBackend, TraceKeeper):
    """Starts the program anew for every run."""

    Options = CommandOptions
    title = "your own program"
    finds_crashes = True
    is_exclusive = True  # a second one would get the same HAIRPIN_PORT

    def __init__(self, setup: BackendSetup) -> None:
        self._options = CommandOptions.parse(setup.options, "backend command")
        super().__init__(setup, self._options.stall_s)
        self._command = command_words(setup.argument, f"command:{setup.argument}")
        self._port = port_of_rig(self._options.port, setup.rig)
        self._files = ScenarioFiles(setup.space)

    def close(self) -> None:
        super().close()
        self._files.close()

    def run_once(self, scenario: Scenario, seed: int, watch: Watch) -> Run:
        with self._files.written(scenario) as file:
            return self._run_program(scenario, seed, file, watch)

    def _run_program(self, scenario: Scenario, seed: int, file: str | None, watch: Watch) -> Run:
        program = Program(
            self._command,
            given=_input(scenario).encode(),
            directory=self.directory,
            environment=self._environment(seed, file),
            on_output=watch.progress,
            marks=[name.encode() + b'"' for name in answer_keys(self.space)],
        )
        failure = crash = None
        with program:
            try:
                program.finish(watch, round(self._options.max_output_mb * 2**20))
                if code := program.exit_code:
                    failure = program.obituary()
                    crash = signature_of_exit(ending_of(code), code, program.stderr.text)
            except SpoiltRunError as spoilt:
                failure, crash = str(spoilt), "hang" if isinstance(spoilt, OverdueError) else None
        run = run_of(fields_of_output(program.stdout.marked_text, self.space), self.directory)
        blames_the_rig = run.invalid or _RIG_ERROR.search(program.stdout.text)
        if failure:
            has_answered = run.measures or run.invalid
            run = replace(run, error=f"{failure}; {run.error}" if has_answered and run.error else failure)
        if self.setup.crash_is_finding:
            run = as_finding(run, crash) if crash and not blames_the_rig else as_survived(run)
        if run.error is not None and not run.invalid and self.setup.folder is not None:
            _keep_output(program, new_folder(self.setup.folder, scenario, seed))
        return run

    def preview(self, scenario: Scenario, seed: int) -> Preview:
        content = self._files.content(scenario)
        files = {FILE_NAME: content.decode()} if content else {}
        settings = [f"{name}={value}" for name, value in self._environment(seed, *files).items()]
        return Preview([[*settings, *self._command]], {"standard input": _input(scenario)} | files)

    def examine(self) -> Iterator[Check]:
        yield Check("program", "ok", self._command[0])
        if is_free(self._port):
            yield Check("port", "ok", f"{self._port} is free")
        else:
            remedy = "If the program listens on HAIRPIN_PORT, set another `port` in the config file."
            yield Check("port", "warning", f"Port {self._port} is taken", remedy)

    def _environment(self, seed: int, file: str | None = None) -> dict[str, str]:
        return {
            **({"HAIRPIN_SCENARIO": file} if file else {}),
            "HAIRPIN_SEED": str(seed),
            "HAIRPIN_RIG": str(self.setup.rig),
            "HAIRPIN_PORT": str(self._port),
            **(
                {"PYTHONFAULTHANDLER": "1"} if self.setup.crash_is_finding else {}
            ),  # for the line of a segfault
        }


def _input(scenario: Scenario) -> str:
    return json.dumps(scenario) + "\n"


def _keep_output(program: Program, folder: Path) -> None:
    with suppress(OSError):
        for name, stream in (("stdout.log", program.stdout), ("stderr.log", program.stderr)):
            (folder / name).write_bytes(stream.tail[-_KEPT_BYTES:])
