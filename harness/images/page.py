"""A page with a gallery for each fault: one file that needs nothing else."""

from __future__ import annotations

import base64
import io
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ...scenarios.files import replacing
from ..budget import counted
from .labels import NO_FAULT
from .pictures import png_bytes, tile
from .sources import Images

if TYPE_CHECKING:
    from .faults import Faults

_MOST_PER_GALLERY = 24
_MOST_IN_ALL = 800
_LARGEST_KEPT_SHARP = 64


def galleries(found: Faults, images: Images) -> list[dict[str, Any]]:
    """For each fault, a title and its images with their captions, as data URLs."""
    groups = sorted(found.mistakes.groupby("fault"), key=lambda pair: (pair[0] == NO_FAULT, pair[0]))
    shown = max(1, min(_MOST_PER_GALLERY, _MOST_IN_ALL // max(len(groups), 1)))
    listed = []
    for fault, members in groups:
        confusions = members.value_counts(["label", "predicted"])
        label, predicted = confusions.index[0]
        confusion = f"{'' if len(confusions) == 1 else 'most often '}{label} taken for {predicted}"
        title = "In no group" if fault == NO_FAULT else f"Fault {fault}: {confusion}"
        tiles = [
            {
                "name": images.name(row.id),
                "label": row.label,
                "predicted": row.predicted,
                "url": _url(images, row.id),
            }
            for row in members.head(shown).itertuples()
        ]
        size = counted(len(members), "image") + (f", {len(tiles)} shown" if len(tiles) < len(members) else "")
        listed.append({"title": title, "size": size, "tiles": tiles})
    return listed


def _url(images: Images, image: int) -> str:
    picture = tile(images, image)
    if max(images.size_of(image)) <= _LARGEST_KEPT_SHARP:
        return f"data:image/png;base64,{base64.b64encode(png_bytes(picture)).decode()}"
    content = io.BytesIO()
    picture.save(content, "JPEG", quality=85)
    return f"data:image/jpeg;base64,{base64.b64encode(content.getvalue()).decode()}"


def _front_url(front: pd.DataFrame) -> str:
    from matplotlib.figure import Figure

    from ..report.figures import colour, styled

    content = io.BytesIO()
    with styled():
        figure = Figure(figsize=(6.0, 3.6), layout="constrained")
        axes = figure.subplots()
        axes.plot("uncertainty", "diversity", ".", data=front, color=colour(0), label="Sets on the front")
        axes.plot(
            "uncertainty", "diversity", "D", data=front[front["chosen"]], color=colour(3), label="Chosen"
        )
        axes.set(xlabel="Mean Gini score", ylabel="Geometric diversity (log)")
        axes.legend(loc="lower left")
        figure.savefig(content, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(content.getvalue()).decode()}"


def write_page(found: Faults, images: Images, path: Path) -> None:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined
    )
    page = environment.get_template("page.html").render(
        headline=found.headline,
        caution=found.caution,
        galleries=galleries(found, images),
        front=None if found.front is None else _front_url(found.front),
    )
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8", errors="replace")
