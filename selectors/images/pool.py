"""What a selector may know about the images, and what it hands back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from ...scenarios.variables import Floats

Ids = NDArray[np.int64]
Matrix = NDArray[np.float32]

UNLABELLED = -1


class Activations(NamedTuple):
    """A model's insides on some images, a row for each."""

    neurons: Matrix  # of every layer; a convolution's channel counts as one, by its mean
    layer_sizes: tuple[int, ...]
    trace: Matrix  # what the last layer takes in
    predicted: Ids


class ImageEvidence(Protocol):
    """What is costly to work out, so that only a selector that asks pays for it. A row for each image."""

    def features(self) -> Matrix: ...

    def thumbnails(self) -> NDArray[np.uint8]:
        """Small square copies: image, height, width, channel."""

    def nudged(self) -> list[Floats]:
        """The model's probabilities for slightly changed copies. Empty where the model cannot be called."""

    def activations(self) -> Activations: ...

    def training_activations(self) -> Activations: ...


@dataclass(frozen=True)
class ImagePool:
    """Only `candidates` may be chosen; the other rows, such as those labelled earlier, can still inform."""

    probabilities: Floats
    candidates: Ids
    labels: Ids  # from earlier rounds, else UNLABELLED
    evidence: ImageEvidence


class Front(NamedTuple):
    """The sets that no other beats on both counts, and which of them was taken."""

    uncertainty: Floats
    diversity: Floats
    knee: int


class Picks(NamedTuple):
    rows: Ids  # best first
    front: Front | None = None


@dataclass(frozen=True)
class Request:
    budget: int
    rng: np.random.Generator
    options: Any = None  # an instance of the method's own Options
    #: Told the share of the work that is done.
    progress: Callable[[float], None] = lambda share: None


def highest(scores: Floats | Matrix, pool: ImagePool, request: Request) -> Picks:
    """The candidates with the highest scores; of equals, the earlier."""
    order = np.argsort(-scores[pool.candidates], kind="stable")
    return Picks(pool.candidates[order[: request.budget]])
