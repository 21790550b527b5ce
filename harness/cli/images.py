"""The `hairpin images` commands."""

from __future__ import annotations

import shlex
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from ... import harness
from . import flags
from .output import complain, print_json, print_table, say, working

if TYPE_CHECKING:
    import pandas as pd

    from ..jobs.images.faults import Faults

ABOUT = "Choose which images to label, and see what their labels show."
_MOST_FAULTS_PRINTED = 15
_METHODS = "scout, deepgd, gini, maxp, ats, random, nc, nbc, snac, lsa, dsa"

Images = Annotated[Path, Option(metavar="PATH", help="A folder of images, or a .npy, .npz or IDX file.")]
Model = Annotated[
    str | None, Option(metavar="SPEC", help="python:FILE:FUNCTION, FILE.pt2, FILE.onnx or timm:NAME.")
]
Probabilities = Annotated[
    Path | None, Option(metavar="FILE", help="The model's probabilities or logits, as .npy or CSV.")
]
Features = Annotated[
    str | None, Option(metavar="NAME|FILE", help="A timm name, vgg16, pixels, or a file. Default: resnet18.")
]
Resize = Annotated[str | None, Option(metavar="N|HxW", help="The size that the model takes.")]
Mean = Annotated[str | None, Option(metavar="M[,M,M]", help="Subtracted from pixels that run from 0 to 1.")]
Std = Annotated[str | None, Option(metavar="S[,S,S]", help="What the pixels are then divided by.")]
Classes = Annotated[
    str | None, Option(metavar="FILE|A,B,…", help="The names of the classes, in the model's order.")
]
Training = Annotated[Path | None, Option(metavar="PATH", help="The images that the model was trained on.")]
Exclude = Annotated[Path | None, Option(metavar="FILE", help="Ids or file names that must not be picked.")]
Labels = Annotated[
    Path, Option(metavar="FILE", help="The true classes: a table with a column label, or an array.")
]
Budget = Annotated[int, Option(metavar="N", help="How many images to pick.")]
Methods = Annotated[str, Option(metavar="M,M,…", help=f"Of {_METHODS}; or files of earlier selections.")]
Repetitions = Annotated[int, Option(metavar="N", help="How often, each time with a new seed.")]
Seed = Annotated[int, Option(metavar="N", help="The same seed gives the same result.")]
Config = Annotated[Path | None, Option(metavar="FILE.toml", help="Named variants, as [selectors.NAME].")]
OutFolder = Annotated[Path | None, Option("--out", metavar="DIR", help="Where to write the tables as CSV.")]


def select(
    images: Images,
    budget: Budget,
    out: flags.OutFile,
    method: Annotated[str, Option(metavar="M", help=f"One of {_METHODS}.")] = "scout",
    model: Model = None,
    probabilities: Probabilities = None,
    features: Features = None,
    exclude: Exclude = None,
    labelled: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="Labels from an earlier round, to skip and learn from."),
    ] = None,
    resize: Resize = None,
    mean: Mean = None,
    std: Std = None,
    classes: Classes = None,
    training: Training = None,
    seed: Seed = 0,
    config: Config = None,
    as_json: flags.Json = False,
) -> None:
    """Pick the images that will reveal the most different faults."""
    with working():
        inputs = harness.ImageInputs(
            images, model, probabilities, features, resize, mean, std, classes, training
        )
        selection = harness.select_images(
            inputs,
            budget,
            method=method,
            exclude=exclude,
            labelled=labelled or (),
            seed=seed,
            config=config,
            out=out,
        )
    if as_json:
        print_json(selection.to_json())
        return
    say(f"Wrote {out}: {len(selection.table):,} images, picked by {method} in {selection.seconds:.1f} s.")
    say(f"Contact sheet: {', '.join(map(str, selection.sheets))}")
    say(f"Report: {selection.report}")
    say(f"Fill in the column 'label', then run: hairpin images report {shlex.quote(str(out))}")


def report(
    selection: Annotated[
        Path, Argument(metavar="FILE", help="A selection, with some or all labels filled in.")
    ],
    images: Annotated[
        Path | None, Option(metavar="PATH", help="Default: those that it was picked from.")
    ] = None,
    classes: Classes = None,
    features: Features = None,
    seed: Seed = 0,
    out: Annotated[
        Path | None, Option(metavar="FILE.html|DIR", help="Default: beside the selection.")
    ] = None,
    as_json: flags.Json = False,
) -> None:
    """Show the faults that a labelled selection reveals."""
    page = out or selection.parent / f"{selection.stem}.html"
    with working():
        found = harness.report_selection(
            selection, images=images, classes=classes, features=features, seed=seed, out=page
        )
    _print_faults(found, as_json)


def faults(
    images: Images,
    labels: Labels,
    out: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Gets each image's fault; a page goes beside it.")
    ] = None,
    model: Model = None,
    probabilities: Probabilities = None,
    features: Features = None,
    resize: Resize = None,
    mean: Mean = None,
    std: Std = None,
    classes: Classes = None,
    seed: Seed = 0,
    as_json: flags.Json = False,
) -> None:
    """Cluster the mispredictions on labelled images into faults."""
    with working():
        inputs = harness.ImageInputs(images, model, probabilities, features, resize, mean, std, classes)
        found = harness.find_faults(inputs, labels, seed=seed, out=out)
    _print_faults(found, as_json)


def compare(
    images: Images,
    labels: Labels,
    budget: Annotated[str, Option(metavar="N,N,…", help="How many images to pick.")],
    methods: Methods = "scout,gini,maxp,ats,random",
    repetitions: Repetitions = 10,
    model: Model = None,
    probabilities: Probabilities = None,
    features: Features = None,
    exclude: Exclude = None,
    resize: Resize = None,
    mean: Mean = None,
    std: Std = None,
    classes: Classes = None,
    training: Training = None,
    seed: Seed = 0,
    config: Config = None,
    out: OutFolder = None,
    as_json: flags.Json = False,
) -> None:
    """Compare selectors on images whose labels are known."""
    with working():
        inputs = harness.ImageInputs(
            images, model, probabilities, features, resize, mean, std, classes, training
        )
        result = harness.compare_selectors(
            inputs,
            labels,
            budget,
            methods=methods,
            repetitions=repetitions,
            exclude=exclude,
            seed=seed,
            config=config,
            out=out,
        )
    if as_json:
        print_json(result.to_json())
        return
    say(f"Faults among all candidates: {result.total_faults}. Means over the repetitions:")
    columns = {
        "method": ("Method", "{}"),
        "budget": ("Budget", "{}"),
        "faults": ("Faults", "{:.1f}"),
        "fdr": ("Detection rate", "{:.1%}"),
        "fdr_sd": ("Its SD", "{:.1%}"),
        "overlap": ("Overlap", "{:.2f}"),
        "mispredictions": ("Wrong", "{:.1f}"),
        "diversity": ("Diversity", "{:.1f}"),
        "seconds": ("Seconds", "{:.2f}"),
    }
    _print_frame(result.summary, columns)
    _print_pairs(result.pairs[result.pairs["metric"] == "faults"], "More faults", "{:.1f}")


def retrain(
    images: Images,
    labels: Labels,
    budget: Budget,
    model: Annotated[str, Option(metavar="SPEC", help="python:FILE:FUNCTION or timm:NAME.")],
    methods: Methods = "scout,gini,random",
    training: Training = None,
    training_labels: Annotated[
        Path | None, Option(metavar="FILE", help="The training images' classes.")
    ] = None,
    repetitions: Repetitions = 3,
    steps: Annotated[int, Option(metavar="N", help="Batches of 64 images to train on.")] = 300,
    learning_rate: Annotated[float, Option(metavar="R", help="Adam's, at the start.")] = 3e-4,
    features: Features = None,
    exclude: Exclude = None,
    resize: Resize = None,
    mean: Mean = None,
    std: Std = None,
    classes: Classes = None,
    seed: Seed = 0,
    config: Config = None,
    out: OutFolder = None,
    as_json: flags.Json = False,
) -> None:
    """Retrain the model with each selection, and measure what it gains."""
    with working():
        result = harness.retrain(
            harness.ImageInputs(images, model, None, features, resize, mean, std, classes, training),
            labels,
            budget,
            methods=methods,
            training_labels=training_labels,
            repetitions=repetitions,
            steps=steps,
            learning_rate=learning_rate,
            exclude=exclude,
            seed=seed,
            config=config,
            out=out,
        )
    if as_json:
        print_json(result.to_json())
        return
    say(
        f"Before retraining: {result.before['unselected']:.2%} right on {result.held_out:,} images that no method "
        f"selected, and {result.before['transformed']:.2%} on transformed copies of them. Mean gains:"
    )
    gains = {"gain_unselected": ("Not selected", "{:+.2%}"), "gain_transformed": ("Transformed", "{:+.2%}")}
    _print_frame(result.summary, {"method": ("Method", "{}"), **gains})
    _print_pairs(result.pairs[result.pairs["metric"] == "gain_unselected"], "More gain", "{:.2%}")


def _print_frame(frame: pd.DataFrame, columns: dict[str, tuple[str, str]]) -> None:
    cells = [
        frame[name].map(form.format, na_action="ignore").astype(object).fillna("–")
        for name, (_, form) in columns.items()
    ]
    print_table([title for title, _ in columns.values()], list(zip(*cells, strict=True)))


def _print_pairs(pairs: pd.DataFrame, title: str, form: str) -> None:
    if len(pairs):
        say("Wilcoxon's signed-rank test, with Holm's correction:")
        columns = {
            "a": (title, "{}"),
            "b": ("than", "{}"),
            "difference": ("by", form),
            "p_holm": ("p", "{:.2g}"),
        }
        _print_frame(pairs, columns)


def _print_faults(found: Faults, as_json: bool) -> None:
    if found.caution:
        complain(f"Warning: {found.caution}")
    if as_json:
        print_json(found.to_json())
        return
    say(found.headline)
    if len(found.faults):
        titles = {"fault": "Fault", "images": "Images", "label": "Most often", "predicted": "taken for"}
        _print_frame(
            found.faults.head(_MOST_FAULTS_PRINTED), {name: (title, "{}") for name, title in titles.items()}
        )
    if found.report is not None:
        say(f"Report: {found.report}")


COMMANDS: dict[str, Callable[..., None]] = {
    "select": select,
    "report": report,
    "faults": faults,
    "compare": compare,
    "retrain": retrain,
}
