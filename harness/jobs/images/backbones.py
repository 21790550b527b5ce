"""Features from a pretrained network."""

from typing import Any

import numpy as np
import torch
from torch.nn.functional import adaptive_avg_pool2d, normalize

from ....scenarios.errors import InputError
from ....selectors.images.pool import Ids, Matrix
from ...backends.image.sources import Images
from ...backends.image.torch_models import best_device, pretrained

_SMALL_SIDE = 48
_LARGER_SIDE = 96
_REMEDY = "Give --features pixels, or a file of your own."


class Backbone:
    """Small grey images, and all for VGG, go in at 48×48, as in the DeepGD paper, and give the 3×3 map at
    stride 16: for VGG-16 that is its last convolution. Photographs go in larger, and add the last stage.
    """

    def __init__(self, name: str, images: Images) -> None:
        self._images, self._device = images, best_device()
        if name.startswith(("vit_", "deit", "beit", "eva")):  # one size, and no stages
            network = pretrained(name, "--features", _REMEDY, num_classes=0)
            self._side, self._stages = network.pretrained_cfg["input_size"][1], None
        else:
            network = pretrained(name, "--features", _REMEDY, features_only=True)
            small = name.startswith("vgg") or (images.shape[2] == 1 and max(images.shape[:2]) <= _SMALL_SIDE)
            strides = network.feature_info.reduction()
            middle = max((at for at, stride in enumerate(strides) if stride <= 16), default=0)
            self._side = _SMALL_SIDE if small else _LARGER_SIDE
            self._stages = (middle,) if small else (middle, len(strides) - 1)
            if small:  # the later stages need not run
                network = pretrained(
                    name, "--features", _REMEDY, features_only=True, out_indices=self._stages
                )
        self._name, self._facts = name, network.pretrained_cfg
        self._network = network.to(self._device, memory_format=torch.channels_last)

    def _vectors(self, batch: Any) -> Any:
        output = self._network(batch)
        if self._stages is None:
            return output
        if len(self._stages) == 1:
            return output[0].flatten(1)
        parts = (adaptive_avg_pool2d(output[at], grid) for at, grid in zip(self._stages, (3, 1), strict=True))
        return torch.cat([normalize(part.flatten(1)) for part in parts], dim=1)

    def features(self, ids: Ids) -> Matrix:
        mean, std = (np.array(self._facts[key], dtype=np.float32) for key in ("mean", "std"))
        features = np.empty((0, 0), dtype=np.float32)
        for place, batch in self._images.batches(ids, (self._side, self._side), 3, "Working out features"):
            inputs = torch.from_numpy(np.ascontiguousarray((batch - mean) / std)).permute(0, 3, 1, 2)
            try:
                with torch.inference_mode():
                    vectors = self._vectors(inputs.to(self._device)).cpu().numpy()
            except (RuntimeError, AssertionError) as error:
                raise InputError(
                    f"--features {self._name}: does not run on these images ({error}). {_REMEDY}"
                ) from None
            if not features.size:
                features = np.empty((len(ids), vectors.shape[1]), dtype=np.float32)
            features[place] = vectors
        return features
