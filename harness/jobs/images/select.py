"""`hairpin images select`: which images to label."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from ....scenarios.errors import InputError
from ....scenarios.io.text import read_text, replacing
from ....selectors.images.pool import Front, Ids
from ...backends.image.labels import LABEL_COLUMNS
from ...backends.image.matching import column, headed_sheet
from ...backends.image.pictures import write_contact_sheets
from ...backends.image.sources import Images
from ...budget import whole_number
from ...output.writing import json_text, output_path, write_csv
from .methods import Round, choose_method
from .page import made_by, write_selection_page
from .subject import ImageInputs, PathLike, Subject


@dataclass(frozen=True)
class Selection:
    table: pd.DataFrame  # id, file, predicted, confidence and an empty label; best first
    method: str
    seconds: float  # of the choice itself, without reading images or working out features
    features: str | None
    #: For deepgd, the Pareto front: uncertainty, diversity, and which set was `chosen`.
    front: pd.DataFrame | None
    out: Path | None
    sheets: list[Path]
    report: Path | None

    def to_json(self) -> dict[str, Any]:
        facts = {
            name: getattr(self, name) for name in ("method", "seconds", "features", "out", "sheets", "report")
        }
        return facts | {"budget": len(self.table), "ids": self.table["id"].tolist()}


def select_images(
    inputs: ImageInputs,
    budget: int,
    *,
    method: str = "scout",
    exclude: PathLike | None = None,
    labelled: PathLike | Sequence[PathLike] = (),
    seed: int = 0,
    config: PathLike | None = None,
    out: PathLike | None = None,
) -> Selection:
    """Choose `budget` images. With `out`, write the table, contact sheets, a page, and a record of how it was made."""
    chosen = choose_method(method, config)
    whole_number(budget, "--budget", 1)
    whole_number(seed, "--seed", 0)
    earlier = [labelled] if isinstance(labelled, str | Path) else list(labelled)
    path = None if out is None else table_path(out, inputs, exclude, config, *earlier)
    subject = Subject(inputs)
    picks, seconds = Round.of(subject, exclude, earlier).pick(chosen, budget, seed)
    table = identified(subject.images, subject.ids[picks.rows]).assign(
        predicted=[subject.classes.names[code] for code in subject.predicted[picks.rows]],
        confidence=subject.probabilities[picks.rows].max(axis=1).round(4),
        label=None,
    )
    front, sheets, page = _front_table(picks.front), [], None
    if path is not None:
        write_csv(table, path)
        sheets = write_contact_sheets(subject.images, subject.ids[picks.rows], path)
        record = {
            "hairpin": version("hairpin"),
            "directory": Path.cwd(),
            "inputs": asdict(inputs) | {"features": subject.features_name or inputs.features},
            "method": method,
            "options": chosen.options.model_dump(),
            "budget": budget,
            "seed": seed,
            "exclude": exclude,
            "labelled": earlier,
            "pool": subject.images.count,
            "classes": subject.classes.names,
            "front": None if front is None else front.to_dict("list"),
        }
        with replacing(record_path(path)) as draft:
            draft.write_text(json_text(record, indent=1), encoding="utf-8")
        words = ["select", *(word for file in earlier for word in ("--labelled", file))]
        flags = {
            "method": method,
            "budget": budget,
            "exclude": exclude,
            "config": config,
            "seed": seed,
            "out": out,
        }
        page = write_selection_page(
            table, method, front, subject.images, path, made_by(words, asdict(inputs) | flags)
        )
    return Selection(table, method, seconds, subject.features_name, front, path, sheets, page)


def identified(images: Images, ids: Ids) -> pd.DataFrame:
    if images.names is None:
        return pd.DataFrame({"id": ids})
    return pd.DataFrame({"id": ids, "file": [images.names[image] for image in ids]})


def record_path(table: Path) -> Path:
    return table.with_name(f"{table.stem}.selection.json")


def read_record(table: Path) -> dict[str, Any]:
    """How a selection was made; empty where its table has travelled alone."""
    path = record_path(table)
    if not path.is_file():
        return {}
    try:
        record = json.loads(read_text(path))
        ImageInputs(**record["inputs"])
        return record | {"directory": str(record["directory"]), "classes": list(map(str, record["classes"]))}
    except (ValueError, KeyError, TypeError, RecursionError):
        raise InputError(f"{path}: is damaged. Delete it, and give --images and --classes.") from None


def table_path(out: PathLike, inputs: ImageInputs, *others: PathLike | None, derived: bool = False) -> Path:
    """Labels cost more than anything else here, so a file that holds some is never replaced.

    A table of faults is `derived`: it only repeats another file's labels, and may replace its own kind.
    """
    sources = (*asdict(inputs).values(), *others)
    path = output_path(
        out, *(Path(source).expanduser() for source in sources if isinstance(source, str | Path))
    )
    if path.suffix.lower() in (".xlsx", ".npy", ".npz", ".png", ".json", ".html"):
        raise InputError(f"--out {path}: the table is written as CSV. End the name in .csv.")
    sheet = headed_sheet(path, LABEL_COLUMNS) if path.is_file() else None
    if sheet is not None and not (derived and sheet.header[-3:] == ["label", "predicted", "fault"]):
        position = column(sheet, LABEL_COLUMNS) or 0
        if any(cells[position].strip() for _, cells in sheet.rows):
            raise InputError(f"--out {path}: holds labels, which would be lost. Name another file.")
    return path


def _front_table(front: Front | None) -> pd.DataFrame | None:
    if front is None:
        return None
    table = pd.DataFrame({"uncertainty": front.uncertainty, "diversity": front.diversity})
    return table.assign(chosen=table.index == front.knee)
