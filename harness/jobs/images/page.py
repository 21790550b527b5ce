"""The pages of a selection, of its faults, and of a comparison of selectors."""

import io
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from platform import python_version
from typing import Any, NamedTuple

import pandas as pd

from ...backends.image.labels import NO_FAULT
from ...backends.image.pictures import png_bytes, tile
from ...backends.image.sources import Images
from ...budget import counted
from ...output import document
from ...output.charts import front_chart
from ...output.document import bar
from ...output.figures import colour
from ...output.provenance import command
from ...output.text import Answer, listed, p_equals
from ...results.statistics import mean_interval
from .results import Faults, SelectorComparison

_MOST_PER_GALLERY = 24
_MOST_IN_ALL = 800
_MOST_PICKS = 300
_LARGEST_KEPT_SHARP = 64
_UNDER_A_MISTAKE = "Under each image: its label → the model's prediction."


class Made(NamedTuple):
    """How to get a page's results again."""

    command_line: str
    facts: dict[str, str]


class _Shelf(NamedTuple):
    """A section of galleries."""

    id: str
    title: str
    note: str
    galleries: list[dict[str, Any]]


def made_by(
    words: Sequence[object], flags: Mapping[str, Any], selection: Mapping[str, Any] | None = None
) -> Made:
    """`selection` is the record of the selection that the command read."""
    given = {
        name: ",".join(map(str, own)) if isinstance(own, list | tuple) else own for name, own in flags.items()
    }
    inputs = (selection or {}).get("inputs") or given
    facts = {name.capitalize(): inputs.get(name) for name in ("images", "model", "probabilities", "features")}
    if selection:
        facts["Selected"] = f"by {selection.get('method')}, with seed {selection.get('seed')}"
    facts |= {"Seed": flags["seed"], "Versions": f"python {python_version()}, hairpin {version('hairpin')}"}
    return Made(
        command("images", *words, **given),
        {name: str(fact) for name, fact in facts.items() if fact is not None},
    )


def write_page(
    found: Faults, images: Images, path: Path, made: Made, waiting: Sequence[int] = (), table: str = ""
) -> None:
    """`waiting` are the picks that the selection's `table` has no label for yet. Labelling goes on from this page."""
    wrong, faults = len(found.mistakes), found.faults
    labelled = counted(len(found.table), "labelled image")
    answers = [Answer("What was found", "No mistake", f"In {labelled}.", "good")]
    if wrong:
        answers = [
            Answer(
                "What was found",
                counted(len(faults), "fault"),
                f"From {counted(wrong, 'mistake')} in {labelled}.",
                "alarm",
            )
        ]
    if len(faults):
        largest = faults.loc[faults["images"].idxmax()]
        confusion = f"{largest['label']} taken for {largest['predicted']}"
        answers.append(
            Answer(
                "The largest fault",
                confusion,
                f"{counted(largest['images'], 'image')}, of which {largest['so_confused']:,} so confused.",
            )
        )
    if found.unlabelled:
        answers.append(
            Answer("How sure", f"{found.unlabelled:,} not labelled yet", "They may hold more faults.")
        )
    else:
        answers.append(
            Answer("How sure", "All are labelled", "Images that were not looked at may hold more faults.")
        )
    _write(
        path,
        found.front,
        made,
        subject="Faults of an image model",
        headline=found.headline,
        caution=found.caution,
        answers=answers,
        next_command=made.command_line if waiting else "",
        shelves=[
            *([_to_label("Still to label", waiting, images, table)] if waiting else []),
            *([_Shelf("faults", "Faults", _UNDER_A_MISTAKE, galleries(found, images))] if wrong else []),
        ],
    )


def write_selection_page(
    picks: pd.DataFrame, method: str, front: pd.DataFrame | None, images: Images, table: Path, made: Made
) -> Path:
    """Beside the `table`, where `images report` will add the faults, and leave the picks that have no label yet."""
    picked = counted(len(picks), "image")
    _write(
        table.with_suffix(".html"),
        front,
        made,
        subject="Image selection",
        headline=f"{method} picked {picked} to label, of {images.count:,}.",
        answers=[
            Answer("What was picked", picked, f"By {method}, best first."),
            Answer("What was found", "Nothing yet", "A fault shows only once the true class is known."),
            Answer(
                "What comes next", "Label them", f"Fill in the column 'label' of {table.name}, then run this:"
            ),
        ],
        next_command=command("images", "report", table),
        shelves=[_to_label("The picks", picks["id"].tolist(), images, table.name)],
    )
    return table.with_suffix(".html")


def _to_label(title: str, ids: Sequence[int], images: Images, table: str) -> _Shelf:
    tiles = [_tile(images, image, f"id {image}" if images.names else "") for image in ids[:_MOST_PICKS]]
    note = f"Their labels go into {table}. The model's predictions are left out, so that they sway no one."
    return _Shelf(
        "picks", title, note, [{"title": "Best first", "size": _size(len(ids), len(tiles)), "tiles": tiles}]
    )


def write_comparison_page(result: SelectorComparison, path: Path, made: Made) -> None:
    means = result.runs.groupby("method", sort=False)["faults"].mean()
    best = means.index[means == means.max()].tolist()
    pairs = result.pairs[(result.pairs["metric"] == "faults") & (result.pairs["a"] == best[0])]
    sure = Answer("How sure", "No rival", "Compare two or more methods.")
    if len(pairs):
        close = pairs["b"][~pairs["significant"]].tolist()
        evidence = f"Wilcoxon {p_equals(pairs['p_holm'].max())}, with Holm's correction"
        sure = Answer("How sure", "Significant", f"It beats every rival (the closest: {evidence}).", "good")
        if close:
            sure = Answer(
                "How sure",
                "Could be chance",
                f"The lead over {listed(close)} is not significant ({evidence}).",
            )
    each = f"{means.max():.1f} faults a selection"
    _write(
        path,
        None,
        made,
        subject="Comparison of image selectors",
        headline=f"{listed(best)} found {'the most, ' * (len(best) < len(means))}{each}.",
        answers=[
            Answer(
                "What there is to find", counted(result.total_faults, "fault"), "Among all the candidates."
            ),
            Answer("Which method won", best[0] if len(best) == 1 else "A tie", f"{each}, over all budgets."),
            sure,
        ],
        rankings={
            counted(budget, "image"): _ranking(runs, list(means.index))
            for budget, runs in result.runs.groupby("budget")
        },
    )


def _ranking(runs: pd.DataFrame, methods: list[str]) -> list[dict[str, Any]]:
    by_method = runs.groupby("method")
    return [
        {"name": name, "colour": colour(methods.index(name))}
        | {
            key: bar(*mean_interval(by_method.get_group(name)[key].to_numpy(float)), 0, runs[key].max())
            for key in ("faults", "mispredictions")
        }
        for name in by_method["faults"].mean().sort_values(ascending=False, kind="stable").index
    ]


def galleries(found: Faults, images: Images) -> list[dict[str, Any]]:
    """For each fault, a title and its images with their captions, as data URLs."""
    groups = sorted(found.mistakes.groupby("fault"), key=lambda pair: (pair[0] == NO_FAULT, pair[0]))
    shown = max(1, min(_MOST_PER_GALLERY, _MOST_IN_ALL // max(len(groups), 1)))
    drawn = []
    for fault, members in groups:
        confusions = members.value_counts(["label", "predicted"])
        label, predicted = confusions.index[0]
        confusion = f"{'' if len(confusions) == 1 else 'most often '}{label} taken for {predicted}"
        title = "In no group" if fault == NO_FAULT else f"Fault {fault}: {confusion}"
        tiles = [
            _tile(images, row.id, f"{row.label} → {row.predicted}")
            for row in members.head(shown).itertuples()
        ]
        drawn.append({"title": title, "size": _size(len(members), len(tiles)), "tiles": tiles})
    return drawn


def _write(path: Path, front: pd.DataFrame | None, made: Made, **content: Any) -> None:
    charts = {} if front is None else {"front": front_chart(front)}
    blank: dict[str, Any] = {"caution": None, "next_command": "", "rankings": {}, "shelves": []}
    document.write_page("images.html", path, charts=charts, made=made, **blank | content)


def _size(count: int, shown: int) -> str:
    return counted(count, "image") + f", {shown} shown" * (shown < count)


def _tile(images: Images, image: int, caption: str) -> dict[str, str]:
    picture = tile(images, image)
    if max(images.size_of(image)) <= _LARGEST_KEPT_SHARP:
        url = document.data_url(png_bytes(picture), "image/png")
    else:
        content = io.BytesIO()
        picture.save(content, "JPEG", quality=85)
        url = document.data_url(content.getvalue(), "image/jpeg")
    return {"name": images.name(image), "caption": caption, "url": url}
