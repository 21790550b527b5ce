"""`hairpin images select`: which images to label."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from ....selectors.images.pool import Front, Ids
from ...backends.image.pictures import sheet_paths, sheets_beside, write_contact_sheets
from ...backends.image.sources import Images
from ...budget import whole_number
from ...output.writing import guarded_file, write_csv
from .methods import Round, choose_method
from .page import write_selection_page
from .saving import guarded_table, job, provenance, record_path, shown, write_record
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
    #: Every file or image that could not be picked, with the reason.
    left_out: dict[str, str]

    def to_json(self) -> dict[str, Any]:
        facts = {
            name: getattr(self, name) for name in ("method", "seconds", "features", "out", "sheets", "report")
        }
        return facts | {
            "budget": len(self.table),
            "ids": self.table["id"].tolist(),
            "left_out": self.left_out,
        }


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
    maker = job("select", inputs.images)
    with ExitStack() as guards:
        path = guards.enter_context(guarded_table(out, maker, inputs, exclude, config, *earlier))
        old_sheets = [] if path is None else sheets_beside(path)
        for file in [] if path is None else [record_path(path), *old_sheets]:
            guards.enter_context(guarded_file(file, *maker))
        subject = Subject(inputs)
        picks, seconds = Round.of(subject, exclude, earlier).pick(chosen, budget, seed)
        images, ids, front = subject.images, subject.ids[picks.rows], _front_table(picks.front)
        table = identified(images, ids).assign(
            predicted=[subject.classes.names[code] for code in subject.predicted[picks.rows]],
            confidence=subject.probabilities[picks.rows].max(axis=1).round(4),
            label=None,
        )
        selection = Selection(
            table, method, seconds, subject.features_name, front, path, [], None, images.left_out
        )
        if path is None:
            return selection

        sheets = sheet_paths(path, len(ids))
        for sheet in set(sheets) - set(old_sheets):
            guards.enter_context(guarded_file(sheet, *maker))
        write_csv(table, path)
        write_contact_sheets(images, ids, sheets)
        for sheet in set(old_sheets) - set(sheets):
            sheet.unlink()  # a page of a longer selection that this one replaces
        flags = {"method": method, "budget": budget, "exclude": shown(exclude), "seed": seed}
        facts = {
            "hairpin": version("hairpin"),
            "options": chosen.options.model_dump(),
            "labelled": shown(earlier),
            "pool": images.count,
            "classes": subject.classes.names,
            "front": None if front is None else front.to_dict("list"),
        }
        write_record(
            path, asdict(inputs) | {"features": subject.features_name or inputs.features}, flags | facts
        )
        words = ["select", *(word for file in earlier for word in ("--labelled", file))]
        made = provenance(words, asdict(inputs) | flags | {"config": config, "out": out})
        return replace(
            selection, sheets=sheets, report=write_selection_page(table, method, front, images, path, made)
        )


def identified(images: Images, ids: Ids) -> pd.DataFrame:
    if images.names is None:
        return pd.DataFrame({"id": ids})
    return pd.DataFrame({"id": ids, "file": [images.names[image] for image in ids]})


def _front_table(front: Front | None) -> pd.DataFrame | None:
    if front is None:
        return None
    table = pd.DataFrame({"uncertainty": front.uncertainty, "diversity": front.diversity})
    return table.assign(chosen=table.index == front.knee)
