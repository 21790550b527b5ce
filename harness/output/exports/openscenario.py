"""A scenario file and its road for each test."""

import logging
from pathlib import Path
from xml.etree import ElementTree

from ....scenarios.errors import InputError, require_extra
from ....scenarios.io.text import replacing, unwritable
from ...budget import counted
from ...progress import Occasionally
from ...results.record import Record
from .entries import Entry, entries, origin
from .staging import stager_for
from .xml_text import xml_text

log = logging.getLogger(__name__)


def write_openscenario(record: Record, path: Path) -> list[int]:
    """Into the folder `path`, or for one test to `path` itself. Returns the positions of those written."""
    stage = stager_for(record)
    require_extra("export", "scenariogeneration")
    from .opendrive import opendrive
    from .storyboard import openscenario

    written, refusals, line = [], [], Occasionally()
    for position, (entry, file) in enumerate(zip(entries(record), _files(record, path), strict=True)):
        try:
            staging = stage(entry.scenario, entry.seed or 0)
        except InputError as refusal:
            refusals.append(f"test {entry.test}: {refusal}")
            continue
        road_file = file.with_suffix(".xodr")
        # The road goes first, so that no scenario is ever without it.
        _write(opendrive(staging, xml_text(record.space.name)), road_file)
        _write(
            openscenario(staging, road_file.name, _description(entry, record), _facts(entry, record)), file
        )
        written.append(position)
        if line.is_due():
            log.info("%d of %d tests written. --violations writes fewer.", len(written), len(record.tests))
    if refusals and not written:
        raise InputError(f"{record.source}, {refusals[0]} Correct it, or use --format json.")
    if refusals:
        log.warning(
            "%s cannot be staged, and left out. First, %s", counted(len(refusals), "test"), refusals[0]
        )
    return written


def _files(record: Record, path: Path) -> list[Path]:
    numbers = record.tests["test"].tolist()
    if path.suffix.lower() == ".xosc" and not path.is_dir():
        if len(numbers) != 1:
            raise InputError(
                f"--out {path}: holds one test, and there are {len(numbers):,}. Add --test N, or name a folder."
            )
        return [path]
    try:
        path.mkdir(parents=True, exist_ok=True)
    except FileExistsError:
        raise InputError(f"--out {path}: is a file. Name a folder.") from None
    except OSError as error:
        raise unwritable(path, error) from None
    # A table's column `test` may hold anything, and must not steer where files go.
    if len(set(numbers)) == len(numbers) and all(isinstance(number, int) for number in numbers):
        return [path / f"test-{number}.xosc" for number in numbers]
    return [path / f"row-{row}.xosc" for row in range(1, len(numbers) + 1)]


def _description(entry: Entry, record: Record) -> str:
    outcome = "; ".join(entry.breaches(record.space)) or entry.status
    return f"Test {entry.test} of {record.space.name} ({outcome})"


def _facts(entry: Entry, record: Record) -> dict[str, object]:
    facts: dict[str, object] = {"space": record.space.name, **origin(record)}
    for name, value in vars(entry).items():
        facts |= (
            {f"{name}.{key}": item for key, item in value.items()}
            if isinstance(value, dict)
            else {name: value}
        )
    return {name: value for name, value in facts.items() if value is not None}


def _write(element: ElementTree.Element, path: Path) -> None:
    # scenariogeneration's own writer doubles every pair of spaces, also within the user's text.
    ElementTree.indent(element)
    with replacing(path) as draft:
        draft.write_bytes(ElementTree.tostring(element, "utf-8", xml_declaration=True) + b"\n")
