"""What can happen to an image on its way to the model."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ....selectors.images.pool import Matrix


class Levels(NamedTuple):
    neutral: float
    usual: tuple[float, float]  # the default range: mild enough for a person to still know the image
    possible: tuple[float, float]


#: Lengths are shares of the image's shorter side, so that they mean the same at every size.
CONDITIONS = {
    "brightness": Levels(0.0, (-0.2, 0.2), (-1.0, 1.0)),
    "contrast": Levels(1.0, (0.7, 1.3), (0.0, 10.0)),
    "blur": Levels(0.0, (0.0, 0.02), (0.0, 0.5)),
    "noise": Levels(0.0, (0.0, 0.08), (0.0, 1.0)),
    "rotation": Levels(0.0, (-15.0, 15.0), (-180.0, 180.0)),
    "shift_x": Levels(0.0, (-0.06, 0.06), (-1.0, 1.0)),
    "shift_y": Levels(0.0, (-0.06, 0.06), (-1.0, 1.0)),
    "fog": Levels(0.0, (0.0, 0.3), (0.0, 1.0)),
    "rain": Levels(0.0, (0.0, 0.3), (0.0, 1.0)),
}
_FOG_GREY, _RAIN_GREY = 0.8, 0.9
_STREAKS_IN_A_DOWNPOUR = 60
_STREAK_SLANT, _STREAK_SHARE, _STREAK_WIDTH = 0.25, 0.15, 0.005


def warped(
    image: Matrix, rotation: float = 0, shift: tuple[float, float] = (0, 0), zoom: float = 1, shear: float = 0
) -> Matrix:
    """Turned anticlockwise by degrees, then moved right and down. The border's colour fills the gaps."""
    if (rotation, shift, zoom, shear) == (0, (0, 0), 1, 0):
        return image
    cos, sin = np.cos(np.radians(rotation)), np.sin(np.radians(rotation))
    backwards = np.array([[cos, sin], [-sin, cos]]) @ np.array([[1, 0], [shear, 1]]) / zoom
    centre = (np.array(image.shape[:2]) - 1) / 2
    offset = centre - backwards @ (centre + np.array(shift[::-1]) * min(image.shape[:2]))
    planes = image.transpose(2, 0, 1)
    return np.dstack(
        [ndimage.affine_transform(p, backwards, offset, order=1, mode="nearest") for p in planes]
    )


def blurred(image: Matrix, share: float) -> Matrix:
    return ndimage.gaussian_filter(image, share * min(image.shape[:2]), mode="nearest", axes=(0, 1))


def _fog(size: tuple[int, int], density: float, rng: np.random.Generator) -> Matrix:
    banks = ndimage.zoom(rng.uniform(0.7, 1.3, (4, 4)), np.array(size) / 4, order=1, mode="nearest")
    return (density * banks).clip(0, 1).astype(np.float32)


def _rain(size: tuple[int, int], amount: float, rng: np.random.Generator) -> Matrix:
    """More rain adds streaks to those of less, so that the margin changes smoothly with it."""
    side, cover = min(size), np.zeros(size, dtype=np.float32)
    starts = (rng.random((_STREAKS_IN_A_DOWNPOUR, 2)) * size)[: round(amount * _STREAKS_IN_A_DOWNPOUR)]
    steps = np.arange(max(2, round(_STREAK_SHARE * side)))
    down = (starts[:, :1] + steps).astype(int) % size[0]
    right = (starts[:, 1:] + _STREAK_SLANT * steps).astype(int) % size[1]
    cover[down, right] = 0.6 * min(
        1.0, max(0.5, _STREAK_WIDTH * side)
    )  # a streak may be thinner than a pixel
    return ndimage.maximum_filter1d(cover, max(1, round(_STREAK_WIDTH * side)), axis=1)


def under(image: Matrix, conditions: Mapping[str, float], seed: int) -> Matrix:
    """One image (height, width, channel) as the camera's pose, the weather, the lens and the sensor leave it."""
    level = {name: float(conditions.get(name, condition.neutral)) for name, condition in CONDITIONS.items()}
    for_fog, for_rain, for_noise = np.random.default_rng(seed).spawn(3)
    size = image.shape[0], image.shape[1]
    image = warped(image, level["rotation"], (level["shift_x"], level["shift_y"]))
    if level["fog"]:
        image = image + _fog(size, level["fog"], for_fog)[..., np.newaxis] * (_FOG_GREY - image)
    if level["rain"]:
        image = image + _rain(size, level["rain"], for_rain)[..., np.newaxis] * (_RAIN_GREY - image)
    image = blurred(image, level["blur"])
    image = image + (level["contrast"] - 1) * (image - image.mean()) + level["brightness"]
    if level["noise"]:
        image = image + level["noise"] * for_noise.standard_normal(image.shape, dtype=np.float32)
    return image.clip(0, 1)
