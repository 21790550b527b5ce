"""The model under test, whatever its format, and how images are prepared for it."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ....scenarios import limits
from ....scenarios.errors import InputError, require_extra
from ....scenarios.io.text import missing_file
from ....scenarios.variables import Floats
from ....selectors.images.pool import Matrix
from ...plugins.user_code import describe_failure
from .networks import Network, OnnxNetwork
from .scores import as_probabilities
from .sources import Images, Size

log = logging.getLogger(__name__)

Numbers = str | float | Sequence[float]


def load_network(spec: str) -> Network:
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
    require_extra("images", "torch")
    from . import torch_models

    if suffix == ".pt2":
        return torch_models.exported(path)
    if spec.startswith("python:"):
        return torch_models.from_function(spec.removeprefix("python:"))
    return torch_models.from_timm(spec.removeprefix("timm:"))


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
    """A network with its preprocessing, tried out on the first images."""

    def __init__(
        self, spec: str, images: Images, resize: str | int | None, mean: Numbers | None, std: Numbers | None
    ) -> None:
        self.spec = spec
        size = None if resize is None else parse_size(resize)
        self.network = network = load_network(spec)
        self._mean = _per_channel(network.mean if mean is None else mean, "--mean")
        self._std = _per_channel(network.std if std is None else std, "--std")
        adapts = network.resizes or images.mixed_sizes
        self.size = size or (network.size if adapts else None) or images.shape[:2]
        if network.size and network.size != self.size and not network.resizes:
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
                self.scores(images.read(images.readable[:2], self.size, channels))
                return channels
            except InputError as failure:
                failures.append(failure)
        raise failures[0]

    def prepared(self, batch: Matrix) -> Matrix:
        """From images as `Images.read` gives them to what the network takes."""
        return ((batch - self._mean) / self._std).transpose(0, 3, 1, 2)

    def scores(self, batch: Matrix) -> np.ndarray:
        inputs = self.prepared(batch)
        try:
            scores = np.asarray(self.network(inputs), dtype=float)
        except Exception as error:
            raise InputError(
                f"--model {self.spec}: failed on an input of shape {inputs.shape} (images, channels, height, "
                f"width) with {describe_failure(error)}. If it takes another size, give --resize."
            ) from None
        if scores.shape[:1] != (len(batch),) or sum(extent > 1 for extent in scores.shape[1:]) > 1:
            raise InputError(
                f"--model {self.spec}: returned shape {scores.shape} for {len(batch)} images. "
                "It must return a row of logits for each."
            )
        scores = scores.reshape(len(batch), -1)
        if not np.isfinite(scores.max(axis=1)).all():
            raise InputError(
                f"--model {self.spec}: returned NaN or infinity. Check its weights, --mean and --std."
            )
        return scores

    def probabilities(self, batches: Sequence[np.ndarray]) -> Floats:
        """From the `scores` of all batches, since one alone may not show whether they are logits."""
        return as_probabilities(np.vstack(batches), f"--model {self.spec}")
