"""Which of the user's files a backend, driver or generator is made of."""

import ast
import os
import shlex
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

_SCRIPTS = (".py", ".sh", ".js", ".jar", ".jl", ".lua", ".m", ".pl", ".r", ".rb")


class UserFile(NamedTuple):
    path: Path  # absolute
    written: str = ""  # as the user named it; empty for a module that their code imports
    #: False for an absolute path in a command or a setting, which each machine has for itself.
    travels: bool = True
    #: False for an argument of a command that may as well be its output.
    is_source: bool = True

    @property
    def is_relative(self) -> bool:
        return _is_relative(self.written)


def located(written: str, directory: str) -> Path:
    # Links are kept, since a copy has to be found under the name that was written.
    return Path(os.path.normpath(Path(directory, os.path.expanduser(written))))  # noqa: PTH111 (never raises)


def files_of(use: str, options: Mapping[str, Any], directory: str) -> Iterator[UserFile]:
    """The files that `use` and its settings name, and the modules beside them that those import."""
    kind, _, argument = use.partition(":")
    if kind == "python":
        yield from _python_source(argument.rpartition(":")[0], directory)
    elif kind == "command":
        yield from _in_command(argument, directory)
    elif argument:
        yield from _named(argument, directory, travels=kind != "image" or _is_relative(argument))
    for value in options.values():
        for text in value if isinstance(value, list) else [value]:
            if isinstance(text, str):
                yield from _named(text, directory, travels=_is_relative(text))


def _is_relative(written: str) -> bool:
    return not Path(written).is_absolute() and not written.startswith("~")


def _is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 (any word may come here, and this never raises)


def _named(written: str, directory: str, travels: bool = True) -> Iterator[UserFile]:
    if _is_file(path := located(written, directory)):
        yield UserFile(path, written, travels)
        if path.suffix == ".py":
            yield from (UserFile(module, travels=travels) for module in _imported([path], path.parent))


def _python_source(source: str, directory: str) -> Iterator[UserFile]:
    yield from _named(source, directory)
    if not source.endswith(".py"):
        modules = list(_modules(Path(directory), source))
        yield from map(UserFile, [*modules, *_imported(modules, Path(directory))])


def _in_command(command: str, directory: str) -> Iterator[UserFile]:
    words: list[str] = []
    with suppress(ValueError):  # the backend says what is wrong with it
        words = shlex.split(command)
    for place, word in enumerate(words):
        if place and words[place - 1] == "-m":  # as in `python -m simulator`
            yield from _python_source(word, directory)
        written = word.partition("=")[2] if word.startswith("-") else word
        path = located(written, directory)
        if place == 0 and (path.is_symlink() or Path(written).name == written):
            continue  # an installed program, such as a virtual environment's Python
        for file in _named(written, directory, travels=_is_relative(written)):
            yield file._replace(is_source=place == 0 or file.path.suffix.lower() in _SCRIPTS)


def _imported(entries: Iterable[Path], root: Path) -> list[Path]:
    """Found by reading the import statements, so none of the user's code runs."""
    found = list(entries)
    known = len(found)
    for path in found:  # which grows meanwhile
        try:
            tree = ast.parse(path.read_bytes())
        except (OSError, SyntaxError, ValueError, RecursionError):
            continue
        for node in ast.walk(tree):
            if isinstance(node, ast.Import | ast.ImportFrom):
                level = min(getattr(node, "level", 0), len(path.parents))
                base, package = (
                    path.parents[level - 1] if level else root,
                    getattr(node, "module", None) or "",
                )
                modules = (m for alias in node.names for m in _modules(base, f"{package}.{alias.name}"))
                found += [module for module in dict.fromkeys(modules) if module not in found]
    return found[known:]


def _modules(folder: Path, dotted: str) -> Iterator[Path]:
    for name in filter(str.isidentifier, dotted.split(".")):
        yield from filter(_is_file, (folder / f"{name}.py", folder / name / "__init__.py"))
        folder /= name
