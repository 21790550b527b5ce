"""Tests as JSON, with all that `replay` needs to run them again."""

from pathlib import Path
from typing import Any

from ....scenarios.io.text import replacing
from ....scenarios.sources.toml import space_to_dict
from ...results.record import Record
from ..writing import json_text
from .entries import entries, origin


def write_json(record: Record, path: Path) -> None:
    """One test a line, so that neither we nor `grep` need the whole file at once."""
    with replacing(path) as draft, draft.open("w", encoding="utf-8") as file:
        file.write(json_text(_shared(record)).removesuffix("}") + ', "tests": [')
        for position, entry in enumerate(entries(record)):
            file.write((",\n" if position else "\n") + json_text(vars(entry)))
        file.write("\n]}\n")


def write_test_file(record: Record, path: Path) -> None:
    """The record's only test, laid out to be read and edited."""
    (entry,) = entries(record)
    with replacing(path) as draft:
        draft.write_text(json_text(vars(entry) | _shared(record), indent=2) + "\n", encoding="utf-8")


def _shared(record: Record) -> dict[str, Any]:
    return {**origin(record), "space": space_to_dict(record.space)}
