"""The `hairpin images` commands."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Iterable
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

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

#: A flag for each field of `ImageInputs`: its type, what stands for its value, and its help.
_INPUTS: dict[str, tuple[type, str, str]] = {
    "images": (Path, "PATH", "A folder of images, or a .npy, .npz or IDX file."),
    "model": (str, "SPEC", "python:FILE:FUNCTION, FILE.pt2, FILE.onnx or timm:NAME."),
    "probabilities": (Path, "FILE", "The model's probabilities or logits, as .npy or CSV."),
    "features": (str, "NAME|FILE", "A timm name, vgg16, pixels, or a file. Default: resnet18."),
    "resize": (str, "N|HxW", "The size that the model takes."),
    "mean": (str, "M[,M,M]", "Subtracted from pixels that run from 0 to 1."),
    "std": (str, "S[,S,S]", "What the pixels are then divided by."),
    "classes": (str, "FILE|A,B,…", "The names of the classes, in the model's order."),
    "training": (Path, "PATH", "The images that the model was trained on."),
    "trust_model": (bool, "", "Load a model file that can run code as it loads, such as a .pt2."),
    "outputs": (str, "KIND", "What the scores are: probabilities, percent, logits or log-probabilities."),
    "model_output": (str, "NAME|N", "Which of the model's outputs holds the scores."),
    "bits": (int, "N", "The bit depth of images whose files do not state it."),
    "pixel_range": (str, "BLACK,WHITE", "In place of --bits: the values of black and white."),
    "order": (str, "HOW", "How rows without file names follow a folder: text, folders or natural."),
    "ids": (str, "KIND", "places, where ids count from 0; names, where they are in the files' names."),
    "labels_are": (str, "KIND", "Whether labels such as 2 are the classes' names or numbers."),
    "label_column": (str, "TITLE", "The column that holds the true classes."),
}
_REPORT_INPUTS = (
    "images",
    "classes",
    "features",
    "trust_model",
    "bits",
    "pixel_range",
    "labels_are",
    "label_column",
)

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
Command = Callable[..., None]


def _with_inputs(
    names: Iterable[str] = _INPUTS, *, without: str = "", need_images: bool = True
) -> Callable[[Command], Command]:
    """Gives a command these flags of `_INPUTS`, which reach it as `**inputs`."""

    def flag(name: str) -> Parameter:
        kind, metavar, about = _INPUTS[name]
        option = Option(f"--{name.replace('_', '-')}", metavar=metavar or None, help=about)
        default = Parameter.empty if name == "images" and need_images else False if kind is bool else None
        return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, option])

    def extend(command: Command) -> Command:
        *own, _ = signature(command, eval_str=True).parameters.values()
        every = [*own, *(flag(name) for name in names if name != without)]
        every.sort(key=lambda parameter: parameter.default is not Parameter.empty)
        command.__signature__ = Signature([p.replace(kind=p.KEYWORD_ONLY) for p in every])  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in every}
        return command

    return extend


@_with_inputs()
def select(
    budget: Budget,
    out: flags.OutFile,
    method: Annotated[str, Option(metavar="M", help=f"One of {_METHODS}.")] = "scout",
    exclude: Exclude = None,
    labelled: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="Labels from an earlier round, to skip and learn from."),
    ] = None,
    seed: Seed = 0,
    config: Config = None,
    as_json: flags.Json = False,
    **inputs: Any,
) -> None:
    """Pick the images that will reveal the most different faults."""
    options: dict[str, Any] = {"method": method, "exclude": exclude, "labelled": labelled or (), "seed": seed}
    with working():
        selection = harness.select_images(
            harness.ImageInputs(**inputs), budget, **options, config=config, out=out
        )
    if as_json:
        print_json(selection.to_json())
        return
    say(f"Wrote {out}: {len(selection.table):,} images, picked by {method} in {selection.seconds:.1f} s.")
    say(f"Contact sheet: {', '.join(map(str, selection.sheets))}")
    say(f"Report: {selection.report}")
    say(f"Fill in the column 'label', then run: hairpin images report {shlex.quote(str(out))}")


@_with_inputs(_REPORT_INPUTS, need_images=False)
def report(
    selection: Annotated[
        Path, Argument(metavar="FILE", help="A selection, with some or all labels filled in.")
    ],
    seed: Seed = 0,
    out: Annotated[
        Path | None, Option(metavar="FILE.html|DIR", help="Default: beside the selection.")
    ] = None,
    as_json: flags.Json = False,
    **inputs: Any,
) -> None:
    """Show the faults that a labelled selection reveals. Its inputs default to those that it was made from."""
    page = out or selection.parent / f"{selection.stem}.html"
    with working():
        found = harness.report_selection(selection, **inputs, seed=seed, out=page)
    _print_faults(found, as_json)


@_with_inputs(without="training")
def faults(
    labels: Labels,
    out: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Gets each image's fault; a page goes beside it.")
    ] = None,
    seed: Seed = 0,
    as_json: flags.Json = False,
    **inputs: Any,
) -> None:
    """Cluster the mispredictions on labelled images into faults."""
    with working():
        found = harness.find_faults(harness.ImageInputs(**inputs), labels, seed=seed, out=out)
    _print_faults(found, as_json)


@_with_inputs()
def compare(
    labels: Labels,
    budget: Annotated[str, Option(metavar="N,N,…", help="How many images to pick.")],
    methods: Methods = "scout,gini,maxp,ats,random",
    repetitions: Repetitions = 10,
    exclude: Exclude = None,
    seed: Seed = 0,
    config: Config = None,
    out: OutFolder = None,
    as_json: flags.Json = False,
    **inputs: Any,
) -> None:
    """Compare selectors on images whose labels are known."""
    options: dict[str, Any] = {"methods": methods, "repetitions": repetitions, "exclude": exclude}
    with working():
        result = harness.compare_selectors(
            harness.ImageInputs(**inputs), labels, budget, **options, seed=seed, config=config, out=out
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


@_with_inputs(without="probabilities")
def retrain(
    labels: Labels,
    budget: Budget,
    methods: Methods = "scout,gini,random",
    training_labels: Annotated[
        Path | None, Option(metavar="FILE", help="The training images' classes.")
    ] = None,
    repetitions: Repetitions = 3,
    steps: Annotated[int, Option(metavar="N", help="Batches of 64 images to train on.")] = 300,
    learning_rate: Annotated[float, Option(metavar="R", help="Adam's, at the start.")] = 3e-4,
    exclude: Exclude = None,
    seed: Seed = 0,
    config: Config = None,
    out: OutFolder = None,
    as_json: flags.Json = False,
    **inputs: Any,
) -> None:
    """Retrain a python: or timm: model with each selection, and measure what it gains."""
    options: dict[str, Any] = {"methods": methods, "repetitions": repetitions, "exclude": exclude}
    options |= {"training_labels": training_labels, "steps": steps, "learning_rate": learning_rate}
    with working():
        result = harness.retrain(
            harness.ImageInputs(**inputs), labels, budget, **options, seed=seed, config=config, out=out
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


COMMANDS: dict[str, Command] = {
    "select": select,
    "report": report,
    "faults": faults,
    "compare": compare,
    "retrain": retrain,
}
