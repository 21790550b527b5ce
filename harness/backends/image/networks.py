"""What a network is, whatever its format; and those in ONNX."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ....scenarios.errors import InputError, require_extra
from ....selectors.images.pool import Activations, Ids, Matrix
from .sources import Size


class Network(ABC):
    """Takes float32 batches of image, channel, height, width."""

    #: What the format states about the input, where it does.
    size: Size | None = None
    channels: int | None = None
    mean: Sequence[float] = (0.0,)
    std: Sequence[float] = (1.0,)
    #: Whether images of another size are meant to be resized without being asked.
    resizes: bool = False
    trainable: bool = False

    @abstractmethod
    def __call__(self, batch: Matrix) -> np.ndarray: ...

    def activations(self, batch: Matrix) -> Activations:
        raise InputError("The white-box methods cannot look inside an ONNX model. Give a torch model.")

    def tuned(self, batches: Iterable[tuple[Matrix, Ids]], steps: int, rate: float) -> "Network":
        """A copy of a `trainable` one, after Adam's steps on inputs and labels, with a rate that falls to zero."""
        raise NotImplementedError


def in_fixed_batches(network: Any, batch: Matrix, size: int | None) -> np.ndarray:
    """For a model that was exported with one batch size."""
    if size is None:
        return network(batch)
    padded = np.concatenate([batch, np.zeros((-len(batch) % size, *batch.shape[1:]), batch.dtype)])
    return np.concatenate([network(part) for part in np.split(padded, len(padded) // size)])[: len(batch)]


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

    def __call__(self, batch: Matrix) -> np.ndarray:
        batch = np.ascontiguousarray(
            batch.transpose(0, 2, 3, 1) if self._channels_last else batch, self._kind
        )
        return in_fixed_batches(
            lambda part: self._session.run(None, {self._input.name: part})[0], batch, self._batch
        )
