"""Loading the user's own functions and classes, and pointing to their line when one fails.

This runs in the child process of a `python:` backend too, so it imports nothing heavy.
"""

import ast
import hashlib
import importlib
import importlib.util
import sys
import sysconfig
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any

from ...scenarios.errors import InputError, unknown_name
from ...scenarios.io.text import missing_file

_OWN_FOLDERS = tuple(
    str(Path(__file__).parents[2] / name) for name in ("harness", "scenarios", "selectors", "causal")
)
_LIBRARY_FOLDERS = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def load_object(reference: str, kind: str) -> Any:
    """The callable that `FILE_OR_MODULE:NAME` names. `kind` is "function" or "class", for messages."""
    place = f"python:{reference}"
    source, _, name = reference.rpartition(":")
    if not source or not name.isidentifier():
        raise InputError(f"{place}: names no {kind}. Write python:FILE:{kind.upper()}.")
    try:
        module = _load_file(Path(source).expanduser()) if _is_file(source) else _import(source, place)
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
    text = f"{type(error).__name__}: {error}".removesuffix(": ")
    if isinstance(error, SyntaxError):
        return text
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith(("<", *_OWN_FOLDERS))
    ]
    frames = [frame for frame in frames if not frame.filename.startswith(_LIBRARY_FOLDERS)] or frames
    return f"{text} ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else text


def _is_file(source: str) -> bool:
    return source.endswith(".py") or not all(part.isidentifier() for part in source.split("."))


def _import(name: str, place: str) -> ModuleType:
    _add_to_path(Path.cwd())
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name is None or not f"{name}.".startswith(f"{error.name}."):
            raise
        raise InputError(
            f"{place}: there is no module '{name}'. Install it, or give a file's path."
        ) from None


def _load_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise missing_file(path)
    path = path.resolve()
    # A name of its own for each file and content: `random.py` shadows nothing, and an edit is seen.
    digest = hashlib.blake2b(bytes(path) + path.read_bytes(), digest_size=6).hexdigest()
    name = f"hairpin_user_{digest}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        if spec is None:
            raise InputError(f"{path}: is not a Python file. Its name must end in .py.")
        _add_to_path(path.parent)
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        try:
            # From the source, since a cached copy misses an edit made within the same second.
            exec(compile(path.read_bytes(), path, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _add_to_path(folder: Path) -> None:
    """The user's code may import its neighbours, which must not hide any library."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
