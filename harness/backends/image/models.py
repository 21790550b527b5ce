"""The model under test, whatever its format, and how images are prepared for it."""

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from ....scenarios import limits
from ....scenarios.errors import InputError, missing_file, require_extra, unknown_name
from ....scenarios.variables import Floats
from ....selectors.images.pool import Activations, Ids, Matrix
from ...plugins.user_code import describe_failure
from .meaning import as_probabilities, settle
from .networks import Network, OnnxNetwork, Outputs, as_rows, scores_output
from .sources import Images, Size

log = logging.getLogger(__name__)

Numbers = str | float | Sequence[float]

LIKELY_CAUSE = (
    "The preprocessing may be wrong: the model gets pixels from 0 to 1, so check --mean, --std and --resize."
)
_TRIED_IMAGES = 12
_PROBING_GAINS = (30, -30, 3000, -3000)
_ONE_CLASS_SHARE = 0.9
_FEWEST_TO_JUDGE = 20


def load_network(spec: str, trusted: bool) -> Network:
    path = Path(spec).expanduser()
    suffix = "" if spec.startswith(("python:", "timm:")) else path.suffix.lower()
    if suffix in (".pt", ".pth", ".pkl", ".ckpt", ".bin", ".safetensors", ".h5", ".keras", ".npz", ".py"):
        raise InputError(
            f"--model {spec}: this kind of file is not loaded. Write python:FILE:FUNCTION, for a function that "
            "builds and returns the torch module, or export the model to .pt2 or .onnx."
        )
    if suffix in (".onnx", ".pt2") and not path.is_file():
        raise missing_file(path)
    if suffix == ".onnx":
        return OnnxNetwork(path)
    if suffix == ".pt2" and not trusted:
        raise InputError(
            f"--model {spec}: loading a .pt2 file unpickles parts of it, which can run code. If you trust its "
            "maker, give --trust-model. Otherwise ask for the model as .onnx."
        )
    require_extra("images", "torch")
    from . import torch_models

    if suffix == ".pt2":
        return torch_models.exported(path)
    if spec.startswith("python:"):
        return torch_models.from_function(spec.removeprefix("python:"))
    return torch_models.from_timm(spec.removeprefix("timm:"), trusted)


def parse_size(text: str | int) -> Size:
    sides = re.fullmatch(r"\s*(\d{1,6})(?:\s*[x×,]\s*(\d{1,6}))?\s*", str(text).lower())
    size = (int(sides[1]), int(sides[2] or sides[1])) if sides else (0, 0)
    if not 0 < size[0] * size[1] <= limits.IMAGE_PIXELS:
        raise InputError(f"--resize {text}: is not a size. Write 224, or height and width as 480x640.")
    return size


def _per_channel(given: Numbers, flag: str) -> Matrix:
    try:
        values = np.array(given.split(",") if isinstance(given, str) else given, dtype=np.float32).ravel()
    except ValueError:
        values = np.empty(0, dtype=np.float32)
    if len(values) not in (1, 3) or not np.isfinite(values).all() or (flag == "--std" and values.min() <= 0):
        raise InputError(
            f"{flag} {given}: must be one number or three, such as 0.23,0.22,0.23, for pixels from 0 to 1"
            + (", and above zero." if flag == "--std" else ".")
        )
    return values


class Model:
    """A network with its preprocessing, and the meaning of its output, which a trial on a few images settles."""

    def __init__(
        self, spec: str, images: Images, resize: str | int | None, mean: Numbers | None, std: Numbers | None
    ) -> None:
        self.spec = spec
        size = None if resize is None else parse_size(resize)
        self.network = network = load_network(spec, images.stated.trust_model)
        self._mean = _per_channel(network.mean if mean is None else mean, "--mean")
        self._std = _per_channel(network.std if std is None else std, "--std")
        self._framing = None if size else network.framing
        adapts = network.framing is not None or images.mixed_sizes
        self.size = size or (network.size if adapts else None) or images.shape[:2]
        if network.size and network.size != self.size and network.framing is None:
            wanted = "{}x{}".format(*network.size)
            raise InputError(
                f"--model {spec}: takes images of {wanted}, but these are {self.size[0]}x{self.size[1]}. "
                f"Give --resize {wanted}."
            )
        if images.mixed_sizes and not (size or network.size):
            log.warning(
                "The images differ in size, so all get the commonest, %dx%d. --resize sets another.",
                *self.size,
            )
        self.channels = self._accepted_channels(images)
        if self.channels < images.shape[2]:
            log.warning("The model takes grey images, so the colour ones are turned grey.")
        self._place = f"--model {spec}"
        scores = self._trial(images)
        #: Whether it gave one and the same output to everything that it was tried on.
        self.is_constant = bool((scores == scores[0]).all())
        self.meaning = images.stated.outputs or settle(scores, self._place, probed=True)
        self.class_count = max(scores.shape[1], 2)

    def _accepted_channels(self, images: Images) -> int:
        if self.network.channels not in (None, 1, 3):
            raise InputError(
                f"--model {self.spec}: takes {self.network.channels} channels. It must take 1 or 3."
            )
        own = images.shape[2]
        failures = []
        for channels in [self.network.channels] if self.network.channels else [own, 4 - own]:
            if channels < max(len(self._mean), len(self._std)):
                failures.append(
                    InputError(f"--model {self.spec}: takes grey images. Give one --mean and --std.")
                )
                continue
            try:
                self._outputs(images.read(images.readable[:2], self.size, channels))
                return channels
            except InputError as failure:
                failures.append(failure)
        raise failures[0]

    def _trial(self, images: Images) -> np.ndarray:
        """Chooses the output, and gives its scores for some images, for plain patterns, and for wild inputs."""
        real = self.read(images, images.readable[:: -(-len(images.readable) // _TRIED_IMAGES)])
        noise = np.random.default_rng(0).random(real.shape[1:], dtype=np.float32)
        tame = np.concatenate([real, [0 * noise, 0 * noise + 0.5, 0 * noise + 1, noise]])
        outputs, given = self._outputs(tame), images.stated.model_output
        if given is not None and str(given) not in outputs:
            raise unknown_name("output", str(given), outputs, "--model-output")
        self.network.output = scores_output(outputs, len(tame), self._place) if given is None else str(given)
        scores = self._rows(outputs, len(tame))
        self._check_finite(scores[: len(real)])
        patterns = np.array([real[0] - real[0].mean(), noise - 0.5, 0 * noise + 0.5])
        wild = np.concatenate([gain * patterns for gain in _PROBING_GAINS])
        with suppress(InputError), np.errstate(all="ignore"):  # a model may refuse what is no image
            scores = np.vstack([scores, self._rows(self._outputs(wild), len(wild))])
        return scores[np.isfinite(scores.max(axis=1))]

    def read(self, images: Images, ids: Ids) -> Matrix:
        """At the model's size, from 0 to 1."""
        if self._framing:
            return images.framed(ids, self._framing, self.channels)
        return images.read(ids, self.size, self.channels)

    def batches(self, images: Images, ids: Ids, title: str) -> Iterator[tuple[slice, Matrix]]:
        return images.batches(ids, self.size, self.channels, title, self._framing)

    def prepared(self, batch: Matrix) -> Matrix:
        """From images as `read` gives them to what the network takes."""
        return ((batch - self._mean) / self._std).transpose(0, 3, 1, 2)

    def _outputs(self, batch: Matrix) -> Outputs:
        inputs = self.prepared(batch)
        try:
            return self.network(inputs)
        except Exception as error:
            raise InputError(
                f"--model {self.spec}: failed on an input of shape {inputs.shape} (images, channels, height, "
                f"width) with {describe_failure(error)}. If it takes another size, give --resize."
            ) from None

    def _rows(self, outputs: Outputs, count: int) -> Floats:
        output = outputs.get(self.network.output, np.empty(0))
        if (rows := as_rows(output, count)) is None:
            raise InputError(
                f"{self._place}: returned {output.dtype} of shape {output.shape} for {count} images. "
                "It must return a row of logits or probabilities for each."
            )
        return rows.astype(float)

    def _check_finite(self, scores: Floats) -> None:
        if not np.isfinite(scores.max(axis=1)).all():
            raise InputError(f"{self._place}: returned NaN or infinity. Check its weights, --mean and --std.")

    def probabilities(self, batch: Matrix) -> Floats:
        scores = self._rows(self._outputs(batch), len(batch))
        self._check_finite(scores)
        return as_probabilities(scores, self.meaning, self._place)

    def activations(self, images: Images) -> Activations:
        batches = self.batches(images, images.readable, f"Tracing {images.path.name}")
        parts = [list(self.network.neurons(self.prepared(batch)).values()) for _, batch in batches]
        sizes = tuple(layer.shape[1] for layer in parts[0])
        neurons: Matrix = np.block(parts)
        trace, scores = np.split(neurons[:, -sum(sizes[-2:]) :], [sizes[-2]], axis=1)
        return Activations(
            neurons, sizes, trace, as_probabilities(scores, self.meaning, self._place).argmax(axis=1)
        )


def warn_of_one_class(predicted: Ids, names: Sequence[str]) -> bool:
    """Whether nearly all predictions are of one class."""
    counts = np.bincount(predicted)
    least = _ONE_CLASS_SHARE if len(names) > 2 else 0.98
    if len(predicted) < _FEWEST_TO_JUDGE or counts.max() < least * len(predicted):
        return False
    share, name = counts.max() / len(predicted), names[int(counts.argmax())]
    log.warning("%.0f%% of the predictions are the class '%s'. %s", 100 * share, name, LIKELY_CAUSE)
    return True
