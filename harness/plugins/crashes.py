"""The signature of a crash or hang of the user's code: what happened, and at which of their lines.

It holds no message, since one with a number in it would make each crash a way to fail of its own.
"""

from __future__ import annotations

import ast
import errno
import re
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Sequence

from .user_code import OWN_FOLDERS, is_library

#: These say that something is missing on the machine, and nothing of the scenario.
SET_UP_FAULTS = (ImportError, SyntaxError, FileNotFoundError, PermissionError, ConnectionRefusedError)
_MACHINE_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EADDRINUSE)
_INSTALLED = re.compile(r".*/(?:site|dist)-packages/[^/]+")


def signature_of_exception(error: BaseException) -> str | None:
    """None for a fault of the set-up."""
    if isinstance(error, SET_UP_FAULTS) or (isinstance(error, OSError) and error.errno in _MACHINE_FAULTS):
        return None
    stack = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    return signature_at(type(error).__name__, stack)


def signature_at(what: str, stack: Sequence[tuple[str, int]]) -> str:
    """The last of the user's own lines. The planner may be an installed library, so its last line is named too."""
    stack = _without_hairpin(stack)
    last_own = max((depth for depth, (file, _) in enumerate(stack) if not is_library(file)), default=-1)
    installed = [
        (found[0], frame) for frame in stack[last_own + 1 :] if (found := _INSTALLED.match(frame[0]))
    ]
    called = [frame for package, frame in installed if package == installed[0][0]]
    places = [f"{Path(file).name}:{line}" for file, line in stack[: last_own + 1][-1:] + called[-1:]]
    return f"{what} at {' > '.join(places)}" if places else what


def signature_of_hang(samples: Sequence[Sequence[tuple[str, int]]]) -> str:
    """An endless loop is caught on another line each time, so it is named by its own first line."""
    common: list[tuple[str, int]] = []
    for frames in zip(*map(_without_hairpin, samples)):
        file, lines = frames[0][0], {line for _, line in frames}
        if is_library(file) and len(set(frames)) > 1:
            break
        common.append((file, _loop_around(file, lines)))
        if len(lines) > 1:
            break
    own = [frame for frame in common if not is_library(frame[0])]
    return signature_at("hang", own or common)


def _loop_around(file: str, lines: set[int]) -> int:
    """The innermost `while` that holds all the lines, or else the first of them."""
    loops = []
    with suppress(OSError, SyntaxError, ValueError):
        loops = [
            node.lineno
            for node in ast.walk(ast.parse(Path(file).read_bytes()))
            if isinstance(node, ast.While)
            and node.lineno <= min(lines) <= max(lines) <= (node.end_lineno or 0)
        ]
    return max(loops, default=min(lines))


def _without_hairpin(stack: Sequence[tuple[str, int]]) -> list[tuple[str, int]]:
    return [(file, line) for file, line in stack if not file.startswith(("<", *OWN_FOLDERS))]
