"""The files that a scenario names by paths relative to itself: catalogues, roads and models."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from ...errors import InputError
from ...variables import Value
from .document import Element, XoscFile
from .template import Template


def path_attributes(root: Element) -> Iterator[tuple[Element, str]]:
    for element in root.iter():
        names = ("filepath", "model3d", *["path"] * (element.tag == "Directory"))
        yield from ((element, name) for name in names if element.get(name))


def located(written: str, folder: Path) -> Path | None:
    """None for what a player finds by itself: an absolute path, or a name such as Town01."""
    relative = written.strip().replace("\\", "/")
    path = Path(os.path.normpath(folder / relative))
    is_there = relative and os.path.exists(path)  # noqa: PTH110 (any text may come here, and this never raises)
    return path if is_there and not Path(relative).is_absolute() else None


def needed_files(template: Template, values: Mapping[str, Sequence[Value]]) -> list[Path]:
    """Whatever values its parameters take. Catalogues come first, then roads."""
    named = [*_named(template, values)]
    catalogues = [
        file
        for path in named
        if path.is_dir()
        for file in sorted(path.iterdir())
        if file.suffix.lower() == ".xosc"
    ]
    for catalogue in catalogues:
        with suppress(InputError):  # which is for the player to say, if it needs that one
            named += _named(Template(XoscFile.read(catalogue)), {})
    named.sort(key=lambda path: path.suffix.lower() != ".xodr")
    return [path for path in (*catalogues, *named) if path.is_file()]


def _named(template: Template, values: Mapping[str, Sequence[Value]]) -> Iterator[Path]:
    for element, name in path_attributes(template.file.root):
        paths = (
            located(text, template.file.path.parent) for text in template.texts(element.attrib[name], values)
        )
        yield from filter(None, paths)
