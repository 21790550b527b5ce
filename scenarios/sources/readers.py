"""Which reader makes a space of which kind of scenario file."""

from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..variables import Variable

#: Gives what a space file would hold, with a `SpaceSource` under "source". It may leave "requirements" out.
#: It is told the variables of the space file that names it, which will replace its own of the same name.
Reader = Callable[[Path, Sequence[Variable]], dict[str, Any]]
#: By suffix, the module here whose `read` is the reader.
SOURCE_KINDS = {".xosc": "openscenario", ".scenic": "scenic"}


def read_source(path: Path, given: Sequence[Variable], readers: Mapping[str, Reader]) -> dict[str, Any]:
    """`readers` stand in for the usual ones, by suffix."""
    suffix = path.suffix.lower()
    if suffix not in SOURCE_KINDS:
        raise InputError(f"{path}: is no source of variables. Name a {' or '.join(SOURCE_KINDS)} file.")
    reader: Reader = readers.get(suffix) or import_module(f"..{SOURCE_KINDS[suffix]}", __name__).read
    return reader(path, given)
