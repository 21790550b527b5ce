"""The images and the model that a command is about, and whatever has been worked out about them so far."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ....scenarios.errors import InputError
from ....scenarios.variables import Floats
from ....selectors.images.pool import UNLABELLED, Activations, Ids, Matrix
from ...backends.image.labels import Classes, Labels, check_class_order, read_class_names, read_labels
from ...backends.image.matching import Matcher
from ...backends.image.models import Model, Numbers, warn_of_one_class
from ...backends.image.scores import read_probabilities
from ...backends.image.sources import Images, open_images
from ...backends.image.stated import Stated
from .features import features_of

log = logging.getLogger(__name__)

PathLike = str | Path

_NUDGE_SHARE = 1 / 32


@dataclass(frozen=True)
class ImageInputs(Stated):
    """The images and the model under test. Each field is the flag of that name."""

    images: PathLike
    model: PathLike | None = None
    probabilities: PathLike | None = None
    features: PathLike | None = None
    resize: str | int | None = None
    mean: Numbers | None = None
    std: Numbers | None = None
    classes: PathLike | Sequence[str] | None = None
    training: PathLike | None = None


class Subject:
    """Selectors see *rows*: places among the images that can be read. `ids` turns rows into ids."""

    def __init__(self, inputs: ImageInputs) -> None:
        if inputs.model is None and inputs.probabilities is None:
            raise InputError("There are no predictions to go by. Give --model or --probabilities.")
        self.inputs = inputs
        self.images = open_images(inputs.images, inputs)
        self.ids = self.images.readable
        self.matcher = Matcher(self.images)
        names = None if inputs.classes is None else read_class_names(inputs.classes)
        if inputs.probabilities is None:
            batches = self.model.batches(self.images, self.ids, "Running the model")
            self.probabilities = np.vstack([self.model.probabilities(batch) for _, batch in batches])
            columns = None
        else:
            path = Path(inputs.probabilities).expanduser()
            self.probabilities, columns = read_probabilities(path, self.matcher, names)
        self.predicted = self.probabilities.argmax(axis=1)
        count = self.probabilities.shape[1]
        if names is not None and len(names) != count:
            raise InputError(
                f"--classes: names {len(names)} classes, but the model has {count}. Name each once."
            )
        self.classes = Classes(names or columns or [str(code) for code in range(count)], names is not None)
        #: Which features were used, once any were.
        self.features_name: str | None = None
        warn_of_one_class(self.predicted, self.classes.names)

    @cached_property
    def model(self) -> Model:
        inputs = self.inputs
        if inputs.model is None:
            raise InputError("This needs the model itself, not only its probabilities. Give --model.")
        return Model(str(inputs.model), self.images, inputs.resize, inputs.mean, inputs.std)

    @cached_property
    def training(self) -> Images:
        if self.inputs.training is None:
            raise InputError("This needs the images that the model was trained on. Give --training.")
        return open_images(self.inputs.training, self.inputs)

    def rows(self, ids: Ids) -> Ids:
        """In the same order, less those that cannot be read."""
        return np.searchsorted(self.ids, ids[np.isin(ids, self.ids)])

    def labels(self, path: PathLike) -> Labels:
        """By row."""
        found = read_labels(path, self.matcher, self.classes)
        by_row = replace(found, classes=found.classes[self.ids])
        check_class_order(path, by_row, self.predicted, len(self.classes.names))
        return replace(by_row, faults=None if found.faults is None else found.faults[self.ids])

    def all_labels(self, path: PathLike, rows: Ids) -> Labels:
        """By row, for a measurement that needs the label of each of these."""
        labels = self.labels(path)
        if len(missing := rows[labels.classes[rows] == UNLABELLED]):
            raise InputError(
                f"{path}: has no label for {len(missing):,} images, such as {self.images.name(self.ids[missing[0]])}. "
                "Label them, or leave them out with --exclude."
            )
        return labels

    @cached_property
    def originals(self) -> Ids:
        """For each row, the first that shows the same picture and gets the same answer."""
        first: dict[bytes, int] = {}
        answers = self.probabilities.max(axis=1).round(3) + self.predicted
        keys = (
            small.tobytes() + answer.tobytes()
            for small, answer in zip(self.thumbnails(), answers, strict=True)
        )
        return np.array([first.setdefault(key, row) for row, key in enumerate(keys)])

    # What selectors may ask for

    def features(self) -> Matrix:
        return self._features

    def thumbnails(self) -> NDArray[np.uint8]:
        return self.images.thumbnails

    def nudged(self) -> list[Floats]:
        return self._nudged

    def activations(self) -> Activations:
        return self._activations

    def training_activations(self) -> Activations:
        return self._training_activations

    @cached_property
    def _features(self) -> Matrix:
        features, self.features_name = features_of(self.matcher, self.inputs.features)
        return features

    @cached_property
    def _nudged(self) -> list[Floats]:
        """Copies shifted each way, and a mirrored one."""
        if self.inputs.model is None:
            return []
        model, outputs = self.model, []
        height, width = model.size
        step = max(1, round(min(model.size) * _NUDGE_SHARE))
        corners = ((0, step), (2 * step, step), (step, 0), (step, 2 * step))
        for _, batch in model.batches(self.images, self.ids, "Nudging the images"):
            padded = np.pad(batch, ((0, 0), (step, step), (step, step), (0, 0)), mode="edge")
            copies = [padded[:, top : top + height, left : left + width] for top, left in corners]
            outputs.append([model.probabilities(copy) for copy in (*copies, batch[:, :, ::-1])])
        nudged = [np.vstack(batches) for batches in zip(*outputs, strict=True)]
        if nudged[0].shape != self.probabilities.shape:
            raise InputError(
                f"--model {model.spec}: has {nudged[0].shape[1]} classes, but {self.inputs.probabilities} has "
                f"{self.probabilities.shape[1]}. Give the model that made those probabilities."
            )
        if max((copy.argmax(axis=1) == self.predicted).mean() for copy in nudged) < 0.5:
            log.warning(
                "The model seldom repeats its predictions on nudged images, so those are not used. "
                "Check --mean, --std and --resize."
            )
            return []
        return nudged

    @cached_property
    def _activations(self) -> Activations:
        return self.model.activations(self.images)

    @cached_property
    def _training_activations(self) -> Activations:
        training = self.training
        return self.model.activations(training)
