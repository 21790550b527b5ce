"""`hairpin images retrain`: how much each selection teaches the model."""

import copy
import logging
import math
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ....scenarios.errors import InputError
from ....selectors.images.pool import UNLABELLED, Ids, Matrix
from ...backends.image.conditions import blurred, warped
from ...backends.image.labels import read_labels
from ...backends.image.matching import Matcher
from ...backends.image.models import Model
from ...backends.image.sources import Images
from ...budget import whole_number
from ...output.writing import write_csv
from ...plugins.user_code import describe_failure
from ...progress import progress
from ..setup import Names
from .compare import paired_tests
from .methods import Method, Round, choose_contenders, take_turns
from .saving import TABLES, guarded_tables, job
from .subject import ImageInputs, PathLike, Subject

log = logging.getLogger(__name__)

DEFAULT_METHODS = "scout,gini,random"
CONTROL = "(no selection)"
_BATCH, _SELECTED_PER_BATCH = 64, 8
# The paper's five; each takes a strength from -1 to 1.
_TRANSFORMS: tuple[Callable[[Matrix, float], Matrix], ...] = (
    lambda image, strength: warped(image, shear=0.25 * strength),
    lambda image, strength: warped(image, rotation=15 * strength),
    lambda image, strength: warped(image, zoom=1 + 0.15 * strength),
    lambda image, strength: (image * (1 + 0.4 * strength)).clip(0, 1),
    lambda image, strength: blurred(image, 0.035 * abs(strength)),
)


@dataclass(frozen=True)
class Retraining:
    #: A row per method and repetition: accuracy and gain, on images not selected and on transformed ones.
    runs: pd.DataFrame
    summary: pd.DataFrame
    pairs: pd.DataFrame
    #: The accuracies before retraining, and how many images they are measured on.
    before: dict[str, float]
    held_out: int
    out: Path | None

    def to_json(self) -> dict[str, Any]:
        tables = {name: getattr(self, name).to_dict("records") for name in ("summary", "pairs", "runs")}
        return {"before": self.before, "held_out": self.held_out, **tables, "out": self.out}


class _Schedule(NamedTuple):
    budget: int
    repetitions: int
    steps: int
    learning_rate: float
    seed: int


class _Examples(NamedTuple):
    images: Images
    ids: Ids
    labels: Ids
    per_step: int


def retrain(
    inputs: ImageInputs,
    labels: PathLike,
    budget: int,
    *,
    methods: Names = DEFAULT_METHODS,
    training_labels: PathLike | None = None,
    repetitions: int = 3,
    steps: int = 300,
    learning_rate: float = 3e-4,
    exclude: PathLike | None = None,
    seed: int = 0,
    config: PathLike | None = None,
    out: PathLike | None = None,
) -> Retraining:
    """Fine-tune a copy of the model on the training images plus each selection. The model's files stay as they are.

    A random half of the images is held out before anything is selected. Scoring on whatever the methods
    left over would score them on the easy images only.
    """
    contenders = choose_contenders(methods, config)
    for flag, value, least in (("--repetitions", repetitions, 1), ("--steps", steps, 1), ("--seed", seed, 0)):
        whole_number(value, flag, least)
    if not 0 < learning_rate < math.inf:
        raise InputError(f"--learning-rate {learning_rate}: must be above zero, such as 0.0003.")
    if (inputs.training is None) != (training_labels is None):
        raise InputError("--training and --training-labels belong together. Give both.")
    if inputs.model is None:
        raise InputError("Retraining needs the model itself. Give --model.")
    settings = (
        labels,
        training_labels,
        exclude,
        config,
        list(contenders),
        budget,
        repetitions,
        steps,
        learning_rate,
    )
    with guarded_tables(out, job("retrain", *asdict(inputs).values(), *settings, seed)) as folder:
        subject = Subject(inputs)
        schedule = _Schedule(budget, repetitions, steps, learning_rate, seed)
        result = replace(
            _measured(subject, contenders, labels, training_labels, exclude, schedule), out=folder
        )
        if folder is not None:
            for name in TABLES:
                write_csv(getattr(result, name), folder / f"{name}.csv")
    return result


def _measured(
    subject: Subject,
    contenders: dict[str, Method | Path],
    labels: PathLike,
    training_labels: PathLike | None,
    exclude: PathLike | None,
    schedule: _Schedule,
) -> Retraining:
    budget, repetitions, steps, learning_rate, seed = schedule
    model = subject.model
    if not model.network.trainable:
        raise InputError(
            f"--model {model.spec}: cannot be trained. Give python:FILE:FUNCTION for a module with parameters, "
            "or a timm name."
        )
    round_ = Round.of(subject, exclude)
    round_.check(budget)
    truth = subject.all_labels(labels, round_.open_rows).classes
    held_out = np.sort(
        np.random.default_rng(seed).permutation(round_.open_rows)[: len(round_.open_rows) // 2]
    )
    stored = {name: path for name, path in contenders.items() if isinstance(path, Path)}
    chosen = list(take_turns(dict(stored), round_, [budget], repetitions, seed))
    held_out = np.setdiff1d(held_out, [row for turn in chosen for row in turn.rows])
    # A copy of a held-out image would give its label away.
    offered = round_.open_rows[~np.isin(subject.originals[round_.open_rows], subject.originals[held_out])]
    if budget > len(offered) or not len(held_out):
        raise InputError(
            f"--budget {budget}: is too large, since half of the {len(round_.open_rows):,} images are held out "
            "to measure the gain. Lower it."
        )
    live = {name: method for name, method in contenders.items() if name not in stored}
    chosen += take_turns(live, Round(subject, offered, round_.labels), [budget], repetitions, seed)

    base = []
    if training_labels is None:
        log.warning("With no --training, only the selection is learnt, and the model may forget the rest.")
    else:
        known = read_labels(training_labels, Matcher(subject.training), subject.classes).classes
        ids = subject.training.readable[known[subject.training.readable] != UNLABELLED]
        if not len(ids):
            raise InputError(f"{training_labels}: holds no label. Fill in its column 'label'.")
        base = [_Examples(subject.training, ids, known[ids], _BATCH - _SELECTED_PER_BATCH)]
    plans = [(CONTROL, repetition, base) for repetition in range(repetitions if base else 0)]
    for turn in chosen:
        share = _SELECTED_PER_BATCH if base else _BATCH
        selection = _Examples(subject.images, subject.ids[turn.rows], truth[turn.rows], share)
        plans.append((turn.method, turn.repetition, [*base, selection]))

    exam = _Exam(subject, subject.ids[held_out], truth[held_out], seed)
    before, rows = exam.accuracies(model), []
    for name, repetition, sources in plans:
        after = exam.accuracies(_retrained(model, name, sources, steps, learning_rate, seed + repetition))
        gains = {f"gain_{kind}": after[kind] - before[kind] for kind in before}
        rows.append({"method": name, "budget": budget, "repetition": repetition, **after, **gains})
    runs = pd.DataFrame(rows)
    summary = runs.drop(columns=["budget", "repetition"]).groupby("method", sort=False).mean().reset_index()
    return Retraining(runs, summary, paired_tests(runs, list(gains)), before, len(held_out), None)


def _retrained(
    model: Model, name: str, sources: list[_Examples], steps: int, rate: float, seed: int
) -> Model:
    """Each source has its own random stream, so that two runs with one seed differ only in the selection."""
    streams = np.random.default_rng(seed).spawn(len(sources))

    def batches() -> Iterator[tuple[Matrix, Ids]]:
        with progress(f"Retraining with {name}") as advance:
            for step in range(steps):
                pixels, labels = [], []
                for source, rng in zip(sources, streams, strict=True):
                    drawn = rng.integers(len(source.ids), size=source.per_step)
                    pixels.append(model.read(source.images, source.ids[drawn]))
                    labels.append(source.labels[drawn])
                yield model.prepared(np.concatenate(pixels)), np.concatenate(labels)
                advance((step + 1) / steps)

    tuned = copy.copy(model)
    try:
        tuned.network = model.network.tuned(batches(), steps, rate, model.meaning)
    except RuntimeError as error:
        raise InputError(f"--model {model.spec}: training failed with {describe_failure(error)}.") from None
    return tuned


class _Exam:
    """The held-out images, plain and transformed: the same for every model."""

    def __init__(self, subject: Subject, ids: Ids, labels: Ids, seed: int) -> None:
        self._images, self._ids, self._labels = subject.images, ids, labels
        self._strengths = np.random.default_rng(seed).uniform(-1, 1, (len(_TRANSFORMS), len(ids)))

    def accuracies(self, model: Model) -> dict[str, float]:
        predicted = []
        for place, batch in model.batches(self._images, self._ids, "Measuring accuracy"):
            changed = [
                np.array(list(map(transform, batch, strengths[place].tolist())))
                for transform, strengths in zip(_TRANSFORMS, self._strengths, strict=True)
            ]
            predicted.append([model.probabilities(one).argmax(axis=1) for one in (batch, *changed)])
        right = np.hstack(predicted) == self._labels
        return {"unselected": float(right[0].mean()), "transformed": float(np.mean(right[1:]))}
