"""Loading the user's own functions and classes, and pointing to their line when one fails.

This runs in the child process of a `python:` backend too, in any interpreter, so it imports nothing heavy.
"""

from __future__ import annotations

import ast
import hashlib
import importlib
import importlib.util
import os
import re
import sys
import sysconfig
import traceback
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import Any, Iterator, NamedTuple

from ...scenarios.errors import InputError, missing_file, unknown_name

OWN_FOLDERS = tuple(
    str(Path(__file__).parents[2] / name) for name in ("harness", "scenarios", "selectors", "causal")
)
_LIBRARY_FOLDERS = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_ANY_PYTHONS_LIBRARIES = re.compile(r"/(site|dist)-packages/|/lib(64)?/python3\.\d+/")


class Whereabouts(NamedTuple):
    """Where the user's code is: its name in `sys.modules`, and the folder of its neighbours."""

    module: str
    folder: Path
    file: Path | None = None


def source_of(reference: str, kind: str) -> Whereabouts:
    written, _, name = reference.rpartition(":")
    if not written or not name.isidentifier():
        raise InputError(f"python:{reference}: names no {kind}. Write python:FILE:{kind.upper()}.")
    if not written.endswith(".py") and all(part.isidentifier() for part in written.split(".")):
        return Whereabouts(written, Path.cwd())
    if not os.path.isfile(path := Path(os.path.expanduser(written))):  # noqa: PTH111, PTH113 (these never raise)
        raise missing_file(path)
    path = path.resolve()
    # A name of its own for each file and content: `random.py` shadows nothing, and an edit is seen.
    try:
        digest = hashlib.blake2b(bytes(path) + path.read_bytes(), digest_size=6).hexdigest()
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Check its permissions.") from None
    return Whereabouts(f"hairpin_user_{digest}", path.parent, path)


def load_object(reference: str, kind: str) -> Any:
    """The callable that `FILE_OR_MODULE:NAME` names. `kind` is "function" or "class", for messages."""
    place, name = f"python:{reference}", reference.rpartition(":")[2]
    source = source_of(reference, kind)
    if str(source.folder) not in sys.path:
        sys.path.append(str(source.folder))  # last, since a neighbour must not hide any library
    try:
        with ending_forks():
            module = _load_file(source.module, source.file) if source.file else _import(source.module, place)
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(
            f"{place}: loading it failed with {describe_failure(error)}. Mend that first."
        ) from None
    if not hasattr(module, name):
        own = [
            key for key, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__
        ]
        raise unknown_name(kind, name, own, place)
    found = getattr(module, name)
    if not callable(found):
        raise InputError(f"{place}: {name} is of type {type(found).__name__}. It must be a {kind}.")
    return found


def names_a_class(reference: str) -> bool:
    """Whether `FILE:NAME` is a class statement, without running the file: a function's file runs only in a child."""
    source, _, name = reference.rpartition(":")
    try:
        statements = ast.parse(Path(source).expanduser().read_bytes()).body
    except (OSError, SyntaxError, ValueError):
        return False
    return any(isinstance(statement, ast.ClassDef) and statement.name == name for statement in statements)


def describe_failure(error: BaseException) -> str:
    """The exception in one line, with the last place in the user's own code that it passed."""
    text = f"{type(error).__name__}: {error}" if str(error) else type(error).__name__
    if isinstance(error, SyntaxError):
        return text
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith(("<", *OWN_FOLDERS))
    ]
    frames = [frame for frame in frames if not is_library(frame.filename)] or frames
    return f"{text} ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else text


def is_library(file: str) -> bool:
    return file.startswith(_LIBRARY_FOLDERS) or bool(_ANY_PYTHONS_LIBRARIES.search(file))


@contextmanager
def ending_forks() -> Iterator[None]:
    """A process that the user's code forks ends with that code, as in a script. It must not go on as Hairpin."""
    own, code = os.getpid(), 0
    try:
        yield
    except BaseException as error:
        if os.getpid() == own:
            raise
        said = error.code if isinstance(error, SystemExit) else describe_failure(error)
        code = said if isinstance(said, int) else int(said is not None)
        if said and not isinstance(said, int):
            print(said, file=sys.stderr)
    if os.getpid() != own:
        with suppress(OSError, ValueError):
            sys.stderr.flush()
        os._exit(code & 255)


def _import(name: str, place: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name is None or not f"{name}.".startswith(f"{error.name}."):
            raise
        raise InputError(
            f"{place}: there is no module '{name}'. Install it, or give a file's path."
        ) from None


def _load_file(name: str, path: Path) -> ModuleType:
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        if spec is None:
            raise InputError(f"{path}: is not a Python file. Its name must end in .py.")
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        try:
            # From the source, since a cached copy misses an edit made within the same second.
            exec(compile(path.read_bytes(), path, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
