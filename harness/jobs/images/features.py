"""What images look like, as vectors: from a pretrained backbone, the user's file, or the pixels."""

import hashlib
import logging
from pathlib import Path

import numpy as np

from ....scenarios.errors import InputError, require_extra
from ....selectors.images.likeness import edge_histograms
from ....selectors.images.pool import Ids, Matrix
from ...backends.image.cache import cached
from ...backends.image.matching import Matcher
from ...backends.image.scores import read_scores
from ...backends.image.sources import Images

log = logging.getLogger(__name__)

DEFAULT_BACKBONE = "resnet18"
_BACKBONES = {"resnet18": "resnet18.a1_in1k", "resnet50": "resnet50.a1_in1k", "vgg16": "vgg16.tv_in1k"}
_FILE_SUFFIXES = (".npy", ".npz", ".csv", ".tsv", ".txt", ".xlsx", ".pt", ".pkl")
_COLOUR_CELL = 4


def pixel_features(thumbnails: np.ndarray) -> Matrix:
    """Edges, and the rough colour of each part."""
    count, side, _, channels = thumbnails.shape
    cells = thumbnails.reshape(count, side // _COLOUR_CELL, _COLOUR_CELL, -1, _COLOUR_CELL, channels)
    colours = cells.mean(axis=(2, 4), dtype=np.float32).reshape(count, -1) / np.float32(255 * channels**0.5)
    return np.hstack([edge_histograms(thumbnails), colours])


def features_of(matcher: Matcher, choice: str | Path | None, rows: Ids | None = None) -> tuple[Matrix, str]:
    """For the readable images, or these rows of them; and which features they turned out to be."""
    images = matcher.images
    chosen = slice(None) if rows is None else rows
    if choice is None:
        try:
            return features_of(matcher, DEFAULT_BACKBONE, rows)
        except InputError as error:
            log.warning("Features come from the pixels, since the pretrained ones are not at hand. %s", error)
            choice = "pixels"
    if choice == "pixels":
        return pixel_features(images.thumbnails[chosen]), "pixels"
    path = Path(choice).expanduser()
    if path.is_file() or path.suffix.lower() in _FILE_SUFFIXES:
        values = read_scores(path, matcher, ("features", "embeddings")).values
        return np.asarray(values[chosen], dtype=np.float32), str(choice)
    name = str(choice).removeprefix("timm:")
    name = _BACKBONES.get(name.lower().replace("-", ""), name)
    return _from_backbone(name, images, images.readable[chosen]), name


def _from_backbone(name: str, images: Images, ids: Ids) -> Matrix:
    def compute() -> Matrix:
        require_extra("images", "torch")
        from .backbones import Backbone

        return Backbone(name, images).features(ids)

    return cached(("features", name, images.fingerprint, hashlib.sha256(ids.tobytes()).hexdigest()), compute)
