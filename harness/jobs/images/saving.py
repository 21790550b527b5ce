"""What the commands write: where they may, and how it is told without the user's own folders."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ....scenarios.errors import InputError
from ....scenarios.io.text import read_text, replacing
from ...backends.image.labels import LABEL_COLUMNS
from ...backends.image.matching import column, headed_sheet
from ...output.provenance import public
from ...output.writing import guarded_file, guarded_folder, json_text, output_path
from ..setup import output_folder
from .page import Made, made_by
from .subject import ImageInputs, PathLike

TABLES = ("runs", "summary", "pairs")
_OWN_PAGE = re.compile(rb"<title>Hairpin: (Image selection|Faults of an image model)</title>")


def shown(value: Any) -> Any:
    """A flag's value as a file may show it."""
    if isinstance(value, list | tuple):
        return list(map(shown, value))
    return public(str(value)) if isinstance(value, str | Path) else value


def provenance(
    words: Sequence[object], flags: Mapping[str, Any], record: Mapping[str, Any] | None = None
) -> Made:
    """For a page. `record` is that of the selection that the command read."""
    spelt = {name.replace("_", "-"): shown(value) for name, value in flags.items()}
    switches = [f"--{name}" for name, value in spelt.items() if value is True]
    valued = {name: value for name, value in spelt.items() if not isinstance(value, bool)}
    if record:
        record = {**record, "inputs": {name: shown(value) for name, value in record["inputs"].items()}}
    return made_by([*shown(list(words)), *switches], valued, record)


def job(command: str, *parts: object) -> tuple[object, ...]:
    """What tells one command's output from another's. A file counts as the same however it is named."""
    files = (Path(part).expanduser() if isinstance(part, str | Path) else None for part in parts)
    return (
        f"images {command}",
        *(f if f and os.path.exists(f) else p for f, p in zip(files, parts, strict=True)),  # noqa: PTH110
    )


@contextmanager
def guarded_table(
    out: PathLike | None, maker: tuple[object, ...], inputs: ImageInputs, *others: PathLike | None
) -> Iterator[Path | None]:
    """A table, and the page beside it. Neither takes the place of one of the `inputs` or the `others`."""
    if out is None:
        yield None
        return
    sources = (*asdict(inputs).values(), *others)
    path = output_path(out, *(Path(one).expanduser() for one in sources if isinstance(one, str | Path)))
    if path.suffix.lower() in (".npy", ".npz", ".png", ".json", ".html"):
        raise InputError(f"--out {path}: the table is written as CSV. End the name in .csv.")
    with ExitStack() as guards:
        try:
            guards.enter_context(guarded_file(path, *maker))
        except InputError:
            if _holds_labels(path):  # which nobody should be told to remove
                raise InputError(
                    f"--out {path}: holds labels, which would be lost. Name another file."
                ) from None
            raise
        guards.enter_context(guarded_file(path.with_suffix(".html"), *maker))
        yield path


def _holds_labels(path: Path) -> bool:
    try:
        sheet = headed_sheet(path, LABEL_COLUMNS)
        return bool(
            sheet and any(cells[column(sheet, LABEL_COLUMNS) or 0].strip() for _, cells in sheet.rows)
        )
    except InputError:
        return False


def guarded_tables(
    out: PathLike | None, maker: tuple[object, ...], *more: str
) -> AbstractContextManager[Path | None]:
    """The folder for the `TABLES`, and for `more` files."""
    if out is None:
        return nullcontext()
    return guarded_folder(output_folder(out, ""), [*(f"{name}.csv" for name in TABLES), *more], *maker)


def guarded_report(out: PathLike | None, selection: Path) -> AbstractContextManager[Path | None]:
    """The page of a selection's faults. Beside the table it follows the selection's own page, on any machine."""
    if out is None:
        return nullcontext()
    page = Path(out).expanduser()
    if page.suffix.lower() not in (".html", ".htm"):
        if page.is_file():
            raise InputError(f"--out {page}: is not a page. Name a folder, or a file that ends in .html.")
        page /= "report.html"
    if page.is_file() and page.absolute() == selection.absolute().with_suffix(".html"):
        with page.open("rb") as file:
            if _OWN_PAGE.search(file.read(4096)):
                return nullcontext(page)
    return guarded_file(page, *job("report", selection))


def record_path(table: Path) -> Path:
    return table.with_name(f"{table.stem}.selection.json")


def write_record(table: Path, inputs: Mapping[str, Any], facts: Mapping[str, Any]) -> None:
    """How a selection was made. It finds the images and the features from its own folder."""
    places = {
        name: os.path.relpath(source.resolve(), table.absolute().parent.resolve())
        for name in ("images", "features")
        if inputs[name] not in (None, "pixels") and (source := Path(inputs[name]).expanduser()).exists()
    }
    record = {
        "directory": ".",
        "inputs": {name: shown(value) for name, value in inputs.items()},
        "places": places,
    }
    with replacing(record_path(table)) as draft:
        draft.write_text(json_text({**facts, **record}, indent=1), encoding="utf-8")


def read_record(table: Path) -> dict[str, Any]:
    """Empty where the table has travelled alone. Its `places` are the paths of the images and the features."""
    path = record_path(table)
    if not path.is_file():
        return {}
    try:
        record = json.loads(read_text(path))
        inputs = ImageInputs(**record["inputs"])
        # In a record without places, the inputs themselves start from its directory.
        places = record.get("places") or {"images": inputs.images, "features": inputs.features}
        start = path.parent / record["directory"]
        found = {name: start / Path(place).expanduser() for name, place in places.items() if place}
        return record | {
            "places": {"images": found["images"]} | found,
            "classes": list(map(str, record["classes"])),
        }
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise InputError(f"{path}: is damaged. Delete it, and give --images and --classes.") from None
