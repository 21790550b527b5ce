"""What a network is, whatever its format, and which of its outputs are scores; and networks in ONNX."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from ....scenarios.errors import InputError, require_extra
from ....scenarios.variables import Floats
from ....selectors.images.pool import Ids, Matrix
from .meaning import as_probabilities, is_ranked, is_whole, top_k_error
from .sources import Framing, Size
from .stated import Meaning

Outputs = dict[str, np.ndarray]  # by name, or by place where they have none

_SCORE_NAMES = ("logits", "probabilities", "probs", "output_probability")


class Network(ABC):
    """Takes float32 batches of image, channel, height, width."""

    #: What the format states about the input, where it does.
    size: Size | None = None
    channels: int | None = None
    mean: Sequence[float] = (0.0,)
    std: Sequence[float] = (1.0,)
    #: Its own way to bring any picture to its size, where it has one.
    framing: Framing | None = None
    trainable: bool = False
    #: Which of its outputs holds the scores of the classes.
    output: str = ""

    @abstractmethod
    def __call__(self, batch: Matrix) -> Outputs: ...

    def neurons(self, batch: Matrix) -> Outputs:
        """By layer, in their order. The scores come last."""
        raise InputError("The white-box methods cannot look inside an ONNX model. Give a torch model.")

    def tuned(
        self, batches: Iterable[tuple[Matrix, Ids]], steps: int, rate: float, meaning: Meaning
    ) -> "Network":
        """A copy of a `trainable` one, after Adam's steps on inputs and labels, with a rate that falls to zero."""
        raise NotImplementedError


def in_fixed_batches(run: Callable[[Matrix], Outputs], batch: Matrix, size: int | None) -> Outputs:
    """For a model that was exported with one batch size."""
    if size is None:
        return run(batch)
    padded = np.concatenate([batch, np.zeros((-len(batch) % size, *batch.shape[1:]), batch.dtype)])
    parts = [run(part) for part in np.split(padded, len(padded) // size)]
    return {name: np.concatenate([np.atleast_1d(p[name]) for p in parts])[: len(batch)] for name in parts[0]}


class OnnxNetwork(Network):
    def __init__(self, path: Path) -> None:
        runtime = require_extra("images", "onnxruntime")
        runtime.disable_telemetry_events()
        options = runtime.SessionOptions()
        options.log_severity_level = 4  # its errors come as exceptions too
        local = [
            p
            for p in ("CUDAExecutionProvider", "CPUExecutionProvider")
            if p in runtime.get_available_providers()
        ]
        try:
            self._session = runtime.InferenceSession(str(path), options, providers=local)
        except Exception as error:
            raise InputError(f"{path}: is not a usable ONNX model ({error}). Export it again.") from None
        inputs = self._session.get_inputs()
        self._input = inputs[0]
        shape = [extent if isinstance(extent, int) and extent > 0 else None for extent in self._input.shape]
        kinds = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(double)": np.float64}
        if len(inputs) > 1 or len(shape) != 4 or self._input.type not in kinds:
            takes = " and ".join(f"{one.type} of shape {one.shape}" for one in inputs)
            raise InputError(f"{path}: takes {takes}. Export it with one float input of shape (N, C, H, W).")
        self._kind = kinds[self._input.type]
        self._channels_last = shape[3] in (1, 3) and shape[1] not in (1, 3)
        self._batch, self.channels, height, width = (
            (shape[0], shape[3], *shape[1:3]) if self._channels_last else shape
        )
        self.size = (height, width) if height and width else None

    def __call__(self, batch: Matrix) -> Outputs:
        def run(part: Matrix) -> Outputs:
            results = self._session.run(None, {self._input.name: part})
            return {
                one.name: _as_array(r) for one, r in zip(self._session.get_outputs(), results, strict=True)
            }

        laid_out = batch.transpose(0, 2, 3, 1) if self._channels_last else batch
        return in_fixed_batches(run, np.ascontiguousarray(laid_out, self._kind), self._batch)


def _as_array(result: Any) -> np.ndarray:
    """A classifier from scikit-learn gives a mapping from class to probability for each image."""
    if isinstance(result, list):
        return np.array([[row[key] for key in sorted(row)] for row in result if isinstance(row, dict)])
    return np.asarray(result)


def as_rows(output: np.ndarray, count: int) -> np.ndarray | None:
    """None unless it holds a row of numbers for each of `count` images."""
    fits = output.shape[:1] == (count,) and sum(extent > 1 for extent in output.shape[1:]) <= 1
    return output.reshape(count, -1) if fits and output.size and output.dtype.kind in "buif" else None


def scores_output(outputs: Outputs, count: int, place: str) -> str:
    """The name of the output that scores the classes, from the outputs for `count` images."""
    tables = {name: rows for name, output in outputs.items() if (rows := as_rows(output, count)) is not None}
    labels = {
        name: rows
        for name, rows in tables.items()
        if rows.dtype in (np.int32, np.int64) or _is_one_label(rows)
    }
    scores = {name: rows.astype(float) for name, rows in tables.items() if name not in labels}
    if not scores:
        return next(iter(tables or outputs), "")
    named = [name for name in _SCORE_NAMES if name in scores]
    chosen = named[0] if named else next(iter(scores))
    rows, remedy = (
        scores[chosen],
        f"Name the one with a score for every class by --model-output: {', '.join(outputs)}",
    )
    if rows.shape[1] > 1 and is_ranked(rows) and any(own.shape == rows.shape for own in labels.values()):
        raise top_k_error(place)
    if not named and not all(other is rows or _say_the_same(rows, other) for other in scores.values()):
        raise InputError(f"{place}: has several outputs that may be the scores. {remedy}.")
    for name, own in labels.items():
        if own.shape[1] == 1 and not _follows(own[:, 0], rows):
            raise InputError(
                f"{place}: its output {name} holds classes that do not follow from its output {chosen}, which may "
                f"be the top class's score alone. {remedy}."
            )
    return chosen


def _is_one_label(rows: np.ndarray) -> bool:
    return rows.shape[1] == 1 and is_whole(rows.astype(float))


def _say_the_same(first: Floats, second: Floats) -> bool:
    """As logits and their probabilities do."""
    if first.shape != second.shape:
        return False
    spellings = [(one, as_probabilities(one, "logits", "")[:, -one.shape[1] :]) for one in (first, second)]
    return any(np.allclose(a, b, atol=0.01) for a, b in product(*spellings))


def _follows(labels: np.ndarray, scores: Floats) -> bool:
    if scores.shape[1] == 1:
        return any(np.array_equal(labels, scores[:, 0] > threshold) for threshold in (0, 0.5))
    best = scores.argmax(axis=1)
    return len(set(zip(labels, best, strict=True))) == len(set(labels)) == len(set(best))
