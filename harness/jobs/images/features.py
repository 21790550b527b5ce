"""What images look like, as vectors: from a pretrained backbone, the user's file, or the pixels."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np

from ....scenarios.errors import InputError, require_extra
from ....selectors.images.likeness import edge_histograms
from ....selectors.images.pool import Ids, Matrix
from ...backends.image.arrays import cached
from ...backends.image.matching import Matcher
from ...backends.image.scores import read_scores
from ...backends.image.sources import Images

DEFAULT_BACKBONE = "resnet18"
_BACKBONES = {"resnet18": "resnet18.a1_in1k", "resnet50": "resnet50.a1_in1k", "vgg16": "vgg16.tv_in1k"}
_FILE_SUFFIXES = (".npy", ".npz", ".csv", ".tsv", ".txt", ".xlsx", ".parquet", ".pt", ".pkl")
_COLOUR_CELL = 4
_SMALL_SIDE = 48
_LARGER_SIDE = 96
_REMEDY = "Give --features pixels, or a file of your own."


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
            advice = "" if _REMEDY in str(error) else "\nOr give --features pixels, which needs nothing more."
            raise InputError(
                f"The default features, {DEFAULT_BACKBONE}'s, are not at hand. {error}{advice}"
            ) from None
    if choice == "pixels":
        return pixel_features(images.thumbnails[chosen]), "pixels"
    path = Path(choice).expanduser()
    if path.is_file() or path.suffix.lower() in _FILE_SUFFIXES:
        values = read_scores(path, matcher, ("features", "embeddings")).values
        return np.asarray(values[chosen], dtype=np.float32), str(choice)
    name = str(choice).removeprefix("timm:")
    name = _BACKBONES.get(name.lower().replace("-", ""), name)
    ids = images.readable[chosen]
    key = "features", name, images.fingerprint, hashlib.sha256(ids.tobytes()).hexdigest()
    return cached(key, lambda: Backbone(name, images).features(ids)), name


class Backbone:
    """Small grey images, and all for VGG, go in at 48×48, as in the DeepGD paper, and give the 3×3 map at
    stride 16: for VGG-16 that is its last convolution. Photographs go in larger, and add the last stage.
    """

    def __init__(self, name: str, images: Images) -> None:
        self._torch = torch = require_extra("images", "torch")
        from ...backends.image.torch_models import best_device, pretrained

        self._images, self._device = images, best_device()
        trusted = images.stated.trust_model
        if name.startswith(("vit_", "deit", "beit", "eva")):  # one size, and no stages
            network = pretrained(name, "--features", _REMEDY, trusted, num_classes=0)
            self._side, self._stages = network.pretrained_cfg["input_size"][1], None
        else:
            network = pretrained(name, "--features", _REMEDY, trusted, features_only=True)
            small = name.startswith("vgg") or (images.shape[2] == 1 and max(images.shape[:2]) <= _SMALL_SIDE)
            strides = network.feature_info.reduction()
            middle = max((at for at, stride in enumerate(strides) if stride <= 16), default=0)
            self._side = _SMALL_SIDE if small else _LARGER_SIDE
            self._stages = (middle,) if small else (middle, len(strides) - 1)
            if small:  # the later stages need not run
                network = pretrained(
                    name, "--features", _REMEDY, trusted, features_only=True, out_indices=self._stages
                )
        self._name, self._facts = name, network.pretrained_cfg
        self._network = network.to(self._device, memory_format=torch.channels_last)

    def _vectors(self, batch: Any) -> Any:
        output = self._network(batch)
        if self._stages is None:
            return output
        if len(self._stages) == 1:
            return output[0].flatten(1)
        functions, grids = self._torch.nn.functional, zip(self._stages, (3, 1), strict=True)
        parts = (functions.adaptive_avg_pool2d(output[at], grid) for at, grid in grids)
        return self._torch.cat([functions.normalize(part.flatten(1)) for part in parts], dim=1)

    def features(self, ids: Ids) -> Matrix:
        mean, std = (np.array(self._facts[key], dtype=np.float32) for key in ("mean", "std"))
        features = np.empty((0, 0), dtype=np.float32)
        for place, batch in self._images.batches(ids, (self._side, self._side), 3, "Working out features"):
            inputs = self._torch.from_numpy(np.ascontiguousarray((batch - mean) / std)).permute(0, 3, 1, 2)
            try:
                with self._torch.inference_mode():
                    vectors = self._vectors(inputs.to(self._device)).cpu().numpy()
            except (RuntimeError, AssertionError) as error:
                raise InputError(
                    f"--features {self._name}: does not run on these images ({error}). {_REMEDY}"
                ) from None
            if not features.size:
                features = np.empty((len(ids), vectors.shape[1]), dtype=np.float32)
            features[place] = vectors
        return features
