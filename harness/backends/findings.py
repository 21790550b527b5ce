"""`--crash-is-finding`: a crash or hang of the user's code as a violation."""

import re
from dataclasses import replace
from pathlib import Path

from ...scenarios.plugin import STACK_FAILED, Run
from ..plugins.crashes import SET_UP_FAULTS, signature_at
from ..process.stacks import frames_in, stack_at_death

_CANNOT_RUN = (126, 127)  # the exit codes of a shell, and of the loader of shared libraries
_PYTHON_FAULTS = "|".join(kind.__name__ for base in SET_UP_FAULTS for kind in (base, *base.__subclasses__()))
_SET_UP_FAULT = re.compile(
    rf"^(?:{_PYTHON_FAULTS})\b|No such file|No module named|Cannot find module|Could not find or load|"
    r"ClassNotFoundException|cannot open|Permission denied|Connection refused|No space left|Address already in use|"
    r"^usage: |: (?:command )?not found$",
    re.MULTILINE | re.IGNORECASE,
)
_TRACEBACK = "Traceback (most recent call last):"
#: As C's assert, Rust, Go, Java and Node print it.
_SOURCE_LINE = re.compile(r"([\w.-]+\.(?:c|cc|cpp|cxx|h|hpp|rs|go|java|kt|js|ts|jl|lua|rb)):(\d+)")
_LAST_LINES = 30


def as_finding(run: Run, signature: str) -> Run:
    return replace(run, measures={**run.measures, STACK_FAILED: 1.0}, signature=signature)


def as_survived(run: Run) -> Run:
    """The user's code may say for itself that its stack failed. Of a run without an answer nothing is known."""
    has_answered = run.measures or run.trace is not None
    return replace(run, measures={STACK_FAILED: 0.0, **run.measures}) if has_answered else run


def signature_of_exit(ending: str, exit_code: int, stderr: str) -> str | None:
    """From a program's last words. None where they tell of a fault of the set-up."""
    if stack := stack_at_death(stderr):
        return signature_at(ending, stack)
    if _TRACEBACK in stderr and exit_code > 0:
        report = stderr.rpartition(_TRACEBACK)[2]
        if raised := re.search(r"^[A-Za-z_][\w.]*", report, re.MULTILINE):
            if _SET_UP_FAULT.match(raised[0]) or re.search(r"\[Errno (28|30|98|122)\]", report):
                return None
            return signature_at(raised[0].rpartition(".")[2], frames_in(report[: raised.start()]))
    lines = stderr.strip().splitlines()
    if exit_code in _CANNOT_RUN or (exit_code > 0 and _SET_UP_FAULT.search("\n".join(lines[-_LAST_LINES:]))):
        return None
    place = _SOURCE_LINE.search("\n".join(lines[-_LAST_LINES:]))
    return f"{ending} at {Path(place[1]).name}:{place[2]}" if place else ending
