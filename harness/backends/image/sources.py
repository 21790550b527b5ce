"""Images as users have them: a folder of files, or one array. They are read batch by batch."""

import hashlib
import logging
import math
import os
import re
import warnings
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from ....scenarios import limits
from ....scenarios.errors import InputError
from ....selectors.images.pool import Ids, Matrix
from ...progress import in_batches
from .arrays import cached, read_array

log = logging.getLogger(__name__)

Size = tuple[int, int]  # height, width

THUMBNAIL = (28, 28)
#: Contact sheets may land in the images' own folder, and must not move the ids.
CONTACT_SHEET = re.compile(r"\.sheet(-\d+)?\.png$")
_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp", ".tif", ".tiff", ".ppm", ".pgm")
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "WEBP", "TIFF", "PPM")
_ARRAY_NAMES = ("images", "x", "x_test", "test_images", "data")
_LUMA = np.array([0.299, 0.587, 0.114], dtype=np.float32)
_PIXELS_PER_BATCH = 400_000
_MOST_NAMED = 20
_THREADS = min(os.cpu_count() or 1, 8)


def as_bytes(pixels: Matrix) -> NDArray[np.uint8]:
    return (pixels * 255 + 0.5).astype(np.uint8)


def from_bytes(pixels: NDArray[np.uint8]) -> Matrix:
    return np.divide(pixels, 255, dtype=np.float32)


def as_picture(pixels: Matrix) -> Image.Image:
    """Of one image: height, width, channel."""
    return Image.fromarray(as_bytes(pixels[..., 0] if pixels.shape[2] == 1 else pixels))


@cache
def _resampling(old: int, new: int) -> Matrix:
    """Pillow's own weights as a matrix, so that a batch of arrays is resized as files are."""
    return np.asarray(
        Image.fromarray(np.eye(old, dtype=np.float32)).resize((old, new), Image.Resampling.BILINEAR)
    )


def fitted(batch: Matrix, size: Size, channels: int) -> Matrix:
    """A batch (image, height, width, channel) at another size, in grey or colour."""
    if batch.shape[3] > channels:
        batch = (batch @ _LUMA)[..., np.newaxis]
    if batch.shape[1:3] != size:
        planes = np.ascontiguousarray(batch.transpose(0, 3, 1, 2))
        planes = _resampling(batch.shape[1], size[0]) @ planes @ _resampling(batch.shape[2], size[1]).T
        batch = planes.transpose(0, 2, 3, 1)
    return np.repeat(batch, channels // batch.shape[3], axis=3).clip(0, 1)


class Images(ABC):
    """An image's id is its place in the input, whether or not it can be read."""

    path: Path
    count: int
    names: list[str] | None = None
    readable: Ids
    #: Height, width and channels of the commonest kind of image; 3 channels if any image has them.
    shape: tuple[int, int, int]
    mixed_sizes: bool = False
    #: Changes when the images do.
    fingerprint: str

    @abstractmethod
    def read(self, ids: Ids, size: Size, channels: int) -> Matrix:
        """Image, height, width, channel; from 0 to 1."""

    def size_of(self, image: int) -> Size:
        return self.shape[:2]

    def name(self, image: int) -> str:
        return f"image {image}" if self.names is None else self.names[image]

    def batches(self, ids: Ids, size: Size, channels: int, title: str) -> Iterator[tuple[slice, Matrix]]:
        largest = max(math.prod(size), math.prod(self.shape[:2]) // 16)
        for place, batch in in_batches(ids, max(_PIXELS_PER_BATCH // largest, 8), title):
            yield place, self.read(batch, size, channels)

    @cached_property
    def thumbnails(self) -> NDArray[np.uint8]:
        """Of the readable images."""
        small = np.empty((len(self.readable), *THUMBNAIL, self.shape[2]), dtype=np.uint8)
        for place, batch in self.batches(self.readable, THUMBNAIL, self.shape[2], "Reading images"):
            small[place] = as_bytes(batch)
        return small

    def _skip(self, reasons: dict[int, str]) -> None:
        self.readable = np.setdiff1d(np.arange(self.count), np.array(list(reasons), dtype=np.int64))
        if not len(self.readable):
            raise InputError(f"{self.path}: no image can be read ({self.name(0)}: {reasons[0]}). Check them.")
        for image, reason in list(reasons.items())[:_MOST_NAMED]:
            log.warning("%s: %s is skipped (%s). The other ids stay.", self.path, self.name(image), reason)
        if len(reasons) > _MOST_NAMED:
            log.warning("%s: %d more images are skipped.", self.path, len(reasons) - _MOST_NAMED)


def open_images(path: str | Path) -> Images:
    path = Path(path).expanduser()
    if path.suffix.lower() in _SUFFIXES and path.is_file():
        raise InputError(f"{path}: is a single image. Name its folder.")
    return FolderImages(path) if path.is_dir() else ArrayImages(path)


class ArrayImages(Images):
    def __init__(self, path: Path) -> None:
        self.path = path
        self._array = _channels_last(read_array(path, _ARRAY_NAMES), path)
        self.count, height, width, channels = self._array.shape
        limits.check_count(height * width, limits.IMAGE_PIXELS, "pixels an image", path, "Scale them down.")
        self.shape = height, width, 1 if channels < 3 else 3
        digest = hashlib.sha256(repr((self._array.shape, self._array.dtype)).encode())
        lows, highs = np.empty(self.count), np.empty(self.count)
        step = max(10 * _PIXELS_PER_BATCH // (height * width), 1)
        for start in range(0, self.count, step):
            rows = np.ascontiguousarray(self._array[start : start + step])
            digest.update(rows.data)
            lows[start : start + step], highs[start : start + step] = rows.min((1, 2, 3)), rows.max((1, 2, 3))
        self.fingerprint = digest.hexdigest()
        broken = np.flatnonzero(~(np.isfinite(lows) & np.isfinite(highs)))
        self._skip(dict.fromkeys(broken.tolist(), "it holds NaN or infinity"))
        self._black, self._white = self._levels(lows[self.readable].min(), highs[self.readable].max())

    def _levels(self, low: float, high: float) -> tuple[float, float]:
        if self._array.dtype == np.uint8 and high > 1:
            return 0.0, 255.0
        for white in (1.0, 255.0, 65535.0):
            # Resampling overshoots a little.
            if low >= -0.02 * white and white / 8 < max(high, 1) <= 1.02 * white:
                return 0.0, white
        log.warning(
            "%s: values run from %.3g to %.3g, not from 0 to 1 or 255, and are stretched to that. If they are "
            "already normalised, a model needs the raw images, with --mean and --std.",
            *(self.path, low, high),
        )
        return float(low), float(max(high, low + 1e-9))

    def read(self, ids: Ids, size: Size, channels: int) -> Matrix:
        batch = (np.asarray(self._array[ids], dtype=np.float32) - self._black) / (self._white - self._black)
        if batch.shape[3] in (2, 4):
            batch = batch[..., :-1] * batch[..., -1:] + (1 - batch[..., -1:])  # on white
        return fitted(batch, size, channels)


def _channels_last(array: np.ndarray, path: Path) -> np.ndarray:
    if array.dtype.kind in "buif" and array.size:
        if (
            array.ndim == 2
            and array.shape[1] > 1
            and (side := math.isqrt(array.shape[1])) ** 2 == array.shape[1]
        ):
            return array.reshape(-1, side, side, 1)
        if array.ndim == 3:
            return array[..., np.newaxis]
        if array.ndim == 4 and array.shape[3] <= 4:
            return array
        if array.ndim == 4 and array.shape[1] <= 4:
            return array.transpose(0, 2, 3, 1)
    raise InputError(
        f"{path}: holds {array.dtype} values of shape {array.shape}, which are not images. "
        "Give numbers of shape (N, H, W), (N, H, W, C) or (N, C, H, W)."
    )


def _decoded(path: Path) -> Image.Image:
    """As a viewer shows it: upright, on white, 8 bits of grey or RGB."""
    with Image.open(path, formats=_FORMATS) as opened:
        if opened.width * opened.height > limits.IMAGE_PIXELS:
            raise ValueError(f"it has over {limits.IMAGE_PIXELS:,} pixels")
        picture = ImageOps.exif_transpose(opened)
    if picture.mode.startswith("I"):
        picture = Image.fromarray(as_bytes(np.asarray(picture, dtype=np.float32).clip(0, 65535) / 65535))
    elif picture.mode == "F" and np.asarray(picture).max() <= 1:
        picture = Image.fromarray(as_bytes(np.asarray(picture).clip(0, 1)))
    mode = "L" if picture.mode in ("1", "L", "LA", "F") else "RGB"
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    return picture.convert(mode)


class FolderImages(Images):
    """The image files in a folder and below it, in the order of their paths as text."""

    def __init__(self, path: Path) -> None:
        self.path = path
        found = (file.relative_to(path).as_posix() for file in path.rglob("*") if not file.is_dir())
        self._files = sorted(
            name
            for name in found
            if name.lower().endswith(_SUFFIXES) and "/." not in f"/{name}" and not CONTACT_SHEET.search(name)
        )
        if not self._files:
            raise InputError(f"{path}: holds no image. Name a folder of PNG or JPEG files, or an array file.")
        self.count = len(self._files)
        # A name that is not valid text still has to fit in a UTF-8 file.
        self.names = [name.encode(errors="backslashreplace").decode() for name in self._files]
        self.fingerprint = hashlib.sha256(
            repr([self._stamp(name) for name in self._files]).encode()
        ).hexdigest()
        survey = cached(("survey", self.fingerprint), self._survey)
        self._skip({int(image): survey["fault"][image].decode() for image in np.flatnonzero(survey["fault"])})
        self._shapes = np.array(survey["shape"])
        shapes = self._shapes[self.readable]
        sizes = Counter(map(tuple, shapes[:, :2].tolist()))
        height, width = sizes.most_common(1)[0][0]
        self.shape, self.mixed_sizes = (height, width, int(shapes[:, 2].max())), len(sizes) > 1
        self.thumbnails = survey["thumbnail"][self.readable, ..., : self.shape[2]]

    def size_of(self, image: int) -> Size:
        return int(self._shapes[image, 0]), int(self._shapes[image, 1])

    def _stamp(self, name: str) -> tuple[object, ...]:
        try:
            facts = (self.path / name).stat()
        except OSError:
            return (name,)
        return name, facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns

    def _survey(self) -> np.ndarray:
        survey = np.zeros(
            self.count, [("shape", "i4", 3), ("fault", "S60"), ("thumbnail", "u1", (*THUMBNAIL, 3))]
        )

        def inspect(image: int) -> None:
            try:
                picture = _decoded(self.path / self._files[image])
            except Exception as error:  # decoders raise nearly every kind
                unknown = isinstance(error, Image.UnidentifiedImageError)
                reason = "not an image" if unknown else getattr(error, "strerror", None) or str(error)
                survey["fault"][image] = (reason or "damaged").encode("ascii", "replace")
                return
            survey["shape"][image] = picture.height, picture.width, len(picture.mode)
            survey["thumbnail"][image] = picture.resize(THUMBNAIL, Image.Resampling.BILINEAR).convert("RGB")

        with ThreadPoolExecutor(_THREADS) as threads, warnings.catch_warnings(action="ignore"):
            for _, batch in in_batches(np.arange(self.count), 256, "Reading images"):
                list(threads.map(inspect, batch))
        return survey

    def read(self, ids: Ids, size: Size, channels: int) -> Matrix:
        def resized(image: int) -> np.ndarray:
            try:
                picture = _decoded(self.path / self._files[image])
            except Exception:
                raise InputError(
                    f"{self.path}: {self.name(image)} changed while in use. Try again."
                ) from None
            picture = picture.resize(size[::-1], Image.Resampling.BILINEAR)
            return np.asarray(picture.convert("L" if channels == 1 else "RGB")).reshape(*size, channels)

        with ThreadPoolExecutor(_THREADS) as threads, warnings.catch_warnings(action="ignore"):
            return from_bytes(np.array(list(threads.map(resized, ids))))
