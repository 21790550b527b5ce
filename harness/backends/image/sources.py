"""Images as users have them: a folder of files, or one array. They are read batch by batch."""

import hashlib
import logging
import math
import os
import warnings
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ....scenarios import limits
from ....scenarios.errors import InputError
from ....selectors.images.pool import Ids, Matrix
from ...budget import counted
from ...progress import in_batches
from .arrays import cached, read_array
from .files import as_viewed, decoded, has_image_ending, list_folder
from .stated import NOTHING_STATED, Stated

log = logging.getLogger(__name__)

Size = tuple[int, int]  # height, width
Framing = Callable[[Image.Image], Image.Image]  # brings a picture to the size that a model takes

THUMBNAIL = (28, 28)
_ARRAY_NAMES = ("images", "x", "x_test", "test_images", "data")
_LUMA = np.array([0.299, 0.587, 0.114], dtype=np.float32)
_PIXELS_PER_BATCH = 400_000
_MOST_NAMED = 20
# Each usual value of white, and what the brightest pixel must exceed to show it. 14 bits reach 16,383.
_WHITES = {1.0: -1.0, 255.0: 255 / 8, 65535.0: 16383.0}
_OVERSHOOT = 0.02  # as resampling leaves it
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
    stated: Stated
    count: int
    names: list[str] | None = None
    readable: Ids
    #: Every file or image that is not used, with the reason.
    left_out: dict[str, str]
    #: Height, width and channels of the commonest kind of image; 3 channels if any image has them.
    shape: tuple[int, int, int]
    mixed_sizes: bool = False
    #: Changes when the images do.
    fingerprint: str

    @abstractmethod
    def read(self, ids: Ids, size: Size, channels: int) -> Matrix:
        """Image, height, width, channel; from 0 to 1."""

    def picture(self, image: int) -> Image.Image:
        return as_picture(self.read(np.array([image]), self.size_of(image), self.shape[2])[0])

    def framed(self, ids: Ids, framing: Framing, channels: int) -> Matrix:
        """As `read`, with each picture brought to size by `framing`."""

        def pixels(image: int) -> np.ndarray:
            picture = framing(self.picture(image).convert("L" if channels == 1 else "RGB"))
            return np.atleast_3d(np.asarray(picture))

        with ThreadPoolExecutor(_THREADS) as threads, warnings.catch_warnings(action="ignore"):
            return from_bytes(np.array(list(threads.map(pixels, ids))))

    def size_of(self, image: int) -> Size:
        return self.shape[:2]

    def name(self, image: int) -> str:
        return f"image {image}" if self.names is None else self.names[image]

    def batches(
        self, ids: Ids, size: Size, channels: int, title: str, framing: Framing | None = None
    ) -> Iterator[tuple[slice, Matrix]]:
        largest = max(math.prod(size), math.prod(self.shape[:2]) // 16)
        for place, batch in in_batches(ids, max(_PIXELS_PER_BATCH // largest, 8), title):
            yield (
                place,
                self.framed(batch, framing, channels) if framing else self.read(batch, size, channels),
            )

    @cached_property
    def thumbnails(self) -> NDArray[np.uint8]:
        """Of the readable images."""
        return self._small(self.readable)

    def _small(self, ids: Ids) -> NDArray[np.uint8]:
        small = np.empty((len(ids), *THUMBNAIL, self.shape[2]), dtype=np.uint8)
        for place, batch in self.batches(ids, THUMBNAIL, self.shape[2], "Reading images"):
            small[place] = as_bytes(batch)
        return small

    def _skip(self, reasons: dict[int, str]) -> None:
        self.readable = np.setdiff1d(np.arange(self.count), np.array(list(reasons), dtype=np.int64))
        if not len(self.readable):
            raise InputError(f"{self.path}: no image can be read ({self.name(0)}: {reasons[0]}). Check them.")
        self.left_out |= {self.name(image): reason for image, reason in reasons.items()}
        for image, reason in list(reasons.items())[:_MOST_NAMED]:
            log.warning("%s: %s is skipped (%s). The other ids stay.", self.path, self.name(image), reason)
        if more := list(reasons)[_MOST_NAMED:]:
            log.warning("%s: more images are skipped: %s.", self.path, _named(list(map(self.name, more))))

    def _levels(self, low: float, high: float, whites: dict[float, float]) -> tuple[float, float]:
        """Black and white, for all images whose values together run from `low` to `high`."""
        found = f"{self.path}: its values run from {low:g} to {high:g}"
        if stated := self.stated.levels():
            slack = _OVERSHOOT * (stated[1] - stated[0])
            if low < stated[0] - slack or high > stated[1] + slack:
                flag = "--pixel-range" if self.stated.bits is None else "--bits"
                raise InputError(f"{found}, but {flag} allows {stated[0]:g} to {stated[1]:g}. Correct it.")
            return stated
        for white, least in whites.items():
            if low >= -_OVERSHOOT * white and (least < high <= (1 + _OVERSHOOT) * white or high == 0):
                return 0.0, white
        if low < 0:
            raise InputError(
                f"{found}, which does not show what black and white are. Give both, as in --pixel-range -1,1. "
                "If the images are normalised for a model, give the raw ones, with --mean and --std."
            )
        raise InputError(
            f"{found}, which does not show what white is. Give the camera's bit depth, such as "
            f"--bits {math.ceil(math.log2(high + 1))}, or black and white, as in --pixel-range 0,{high:g}."
        )


def _named(names: list[str]) -> str:
    more = f", and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more


def _as_text(name: str) -> str:
    """A name that is not valid text still has to fit in a UTF-8 file."""
    return name.encode(errors="backslashreplace").decode()


def open_images(path: str | Path, stated: Stated = NOTHING_STATED) -> Images:
    path = Path(path).expanduser()
    if has_image_ending(path) and path.is_file():
        raise InputError(f"{path}: is a single image. Name its folder.")
    return FolderImages(path, stated) if path.is_dir() else ArrayImages(path, stated)


class ArrayImages(Images):
    def __init__(self, path: Path, stated: Stated) -> None:
        self.path, self.stated, self.left_out = path, stated, {}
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
        broken = np.flatnonzero(~(np.isfinite(lows) & np.isfinite(highs)))
        self._skip(dict.fromkeys(broken.tolist(), "it holds NaN or infinity"))
        low, high = float(lows[self.readable].min()), float(highs[self.readable].max())
        # A depth that is stated for a camera's images does not hold for training images in 8 bits.
        if self._array.dtype == np.uint8 and high > 1 and (stated.levels() or (0, 255))[1] >= 255:
            self._black, self._white = 0.0, 255.0
        else:
            self._black, self._white = self._levels(low, high, _WHITES)
        self.fingerprint = f"{digest.hexdigest()} {self._black} {self._white}"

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


class FolderImages(Images):
    """The image files in a folder and below it, in the order of their paths as text."""

    def __init__(self, path: Path, stated: Stated) -> None:
        self.path, self.stated = path, stated
        with warnings.catch_warnings(action="ignore"):
            self._files, others = list_folder(path)
        self.count, self.names = len(self._files), list(map(_as_text, self._files))
        self.left_out = {_as_text(name): reason for name, reason in others.items()}
        self._name_what_is_left_out()
        if not self._files:
            raise InputError(f"{path}: holds no image. Name a folder of PNG or JPEG files, or an array file.")
        stamps = hashlib.sha256(repr([self._stamp(name) for name in self._files]).encode()).hexdigest()
        survey = cached(("files", stamps), self._survey)
        self._skip({int(image): survey["fault"][image].decode() for image in np.flatnonzero(survey["fault"])})
        if films := [self.name(image) for image in np.flatnonzero(survey["frames"] > 1).tolist()]:
            log.warning(
                "%s: only the first frame is read of %s: %s.",
                path,
                counted(len(films), "file"),
                _named(films),
            )
        self._shapes, self._kinds = np.array(survey["shape"]), np.array(survey["kind"])
        shapes = self._shapes[self.readable]
        sizes = Counter(map(tuple, shapes[:, :2].tolist()))
        height, width = sizes.most_common(1)[0][0]
        self.shape, self.mixed_sizes = (height, width, int(shapes[:, 2].max())), len(sizes) > 1

        self._levels_by_kind = {
            kind: self._deep_levels(survey["extremes"], deep, whites)
            for kind, whites in ((b"i", {65535.0: _WHITES[65535.0]}), (b"f", _WHITES))
            if len(deep := np.flatnonzero(self._kinds == kind))
        }
        self.fingerprint = f"{stamps} {self._levels_by_kind}"
        thumbnails = np.array(survey["thumbnail"][..., : self.shape[2]])
        if len(deep := np.flatnonzero(self._kinds)):
            thumbnails[deep] = cached(("deep", self.fingerprint), lambda: self._small(deep))
        self.thumbnails = thumbnails if len(self.readable) == self.count else thumbnails[self.readable]

    def _name_what_is_left_out(self) -> None:
        by_reason = defaultdict(list)
        for name, reason in self.left_out.items():
            by_reason[reason].append(name)
        for reason, names in by_reason.items():
            log.warning(
                "%s: %s left out (%s): %s.", self.path, counted(len(names), "file"), reason, _named(names)
            )

    def _deep_levels(self, extremes: np.ndarray, ids: Ids, whites: dict[float, float]) -> tuple[float, float]:
        lows, highs = extremes[ids].T
        black, white = self._levels(float(lows.min()), float(highs.max()), whites)
        # Beside files of 16 bits, those of 12 or fewer would pass for black.
        dark = ids[(highs > black) & (highs - black <= (white - black) / 16)]
        if len(dark) and self.stated.levels() is None:
            flag = "--pixel-range 0,1" if white == 1 else f"--bits {round(math.log2(white))}"
            raise InputError(
                f"{self.path}: white is {white:g} in some files, but {counted(len(dark), 'file')} would then be "
                f"nearly black: {_named(list(map(self.name, dark)))}. Give {flag} if that is right; "
                "if their bit depth differs, keep them in a folder of their own."
            )
        return black, white

    def size_of(self, image: int) -> Size:
        return int(self._shapes[image, 0]), int(self._shapes[image, 1])

    def _stamp(self, name: str) -> tuple[object, ...]:
        try:
            facts = (self.path / name).stat()
        except OSError:
            return (name,)
        return name, facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns

    def _survey(self) -> np.ndarray:
        """A file of more than 8 bits gets its `kind` of number and its `extremes`, since its look is still open."""
        facts = [
            ("shape", "i4", 3),
            ("frames", "i4"),
            ("kind", "S1"),
            ("extremes", "f8", 2),
            ("fault", "S60"),
        ]
        survey = np.zeros(self.count, [*facts, ("thumbnail", "u1", (*THUMBNAIL, 3))])

        def inspect(image: int) -> None:
            try:
                file = decoded(self.path / self._files[image])
                picture = as_viewed(file)
            except Exception as error:  # decoders raise nearly every kind
                unknown = isinstance(error, Image.UnidentifiedImageError)
                reason = "not an image" if unknown else getattr(error, "strerror", None) or str(error)
                survey["fault"][image] = (reason or "damaged").encode("ascii", "replace")
                return
            if isinstance(file.pixels, np.ndarray):
                survey["kind"][image] = "f" if file.pixels.dtype.kind == "f" else "i"
                survey["extremes"][image] = file.pixels.min(), file.pixels.max()
            survey["frames"][image] = file.frames
            survey["shape"][image] = picture.height, picture.width, len(picture.mode)
            survey["thumbnail"][image] = picture.resize(THUMBNAIL, Image.Resampling.BILINEAR).convert("RGB")

        with ThreadPoolExecutor(_THREADS) as threads, warnings.catch_warnings(action="ignore"):
            for _, batch in in_batches(np.arange(self.count), 256, "Reading images"):
                list(threads.map(inspect, batch))
        return survey

    def picture(self, image: int) -> Image.Image:
        try:
            file = decoded(self.path / self._files[image])
            return as_viewed(file, self._levels_by_kind.get(self._kinds[image], (0, 1)))
        except Exception:
            raise InputError(f"{self.path}: {self.name(image)} changed while in use. Try again.") from None

    def read(self, ids: Ids, size: Size, channels: int) -> Matrix:
        return self.framed(
            ids, lambda picture: picture.resize(size[::-1], Image.Resampling.BILINEAR), channels
        )
