"""Image files: which of a folder's files they are, and their pixels as a viewer shows them."""

import os
import re
import sys
from collections import deque
from functools import cache
from os.path import isdir, isfile  # unlike Path's, they never raise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageOps

from ....scenarios import limits

#: Contact sheets may land in the images' own folder, and must not move the ids.
CONTACT_SHEET = re.compile(r"\.sheet(-\d+)?\.png$")
_WRITE_LOCK = re.compile(r"\..+\.lock")
# Pillow would hand the first to Ghostscript, which runs it. The others it recognises, but cannot read.
_NOT_READ = {"EPS", "BUFR", "GRIB", "HDF5", "MPEG", "WMF"}
_DEEP_COLOUR = re.compile(r"(RGB[AX]?;16)([BLN])")
_TIFF_BITS = 258


class Listing(NamedTuple):
    images: list[str]  # paths within the folder, sorted as text
    left_out: dict[str, str]  # every other file, with the reason


class Decoded(NamedTuple):
    #: A picture of 8 bits; or deeper pixels, for which the file does not say what white is.
    pixels: Image.Image | np.ndarray
    frames: int
    alpha: Image.Image | None = None  # of deeper pixels


@cache
def _formats() -> tuple[str, ...]:
    Image.init()
    return tuple(name for name in Image.ID if name not in _NOT_READ)


def has_image_ending(path: Path) -> bool:
    return Image.registered_extensions().get(path.suffix.lower()) in (*_formats(), "MPO")


def list_folder(root: Path) -> Listing:
    """Links are followed. A folder that several paths lead to is read once, by its own name if it has one here."""
    images, left_out, seen = [], {}, set()
    waiting = deque([root])

    def name(path: Path) -> str:
        return path.relative_to(root).as_posix()

    while waiting:
        folder = waiting.popleft()
        real = folder.resolve()
        if real in seen or (
            folder != root and real in (*root.resolve().parents, *folder.parent.resolve().parents)
        ):
            left_out[f"{name(folder)}/"] = "a link to a folder that is read already, or that holds it"
            continue
        seen.add(real)
        try:
            paths = sorted(folder.iterdir())
        except OSError as error:
            left_out[f"{name(folder)}/"] = error.strerror or "cannot be listed"
            continue
        for path in paths:
            if _WRITE_LOCK.fullmatch(path.name) and isfile(path) and not path.stat().st_size:  # noqa: PTH113
                continue  # of this very command, where it writes among the images
            if path.name.startswith("."):
                below = [Path(at, file) for at, _, files in os.walk(path) for file in files]
                left_out |= dict.fromkeys(map(name, below or [path]), "hidden")
            elif isdir(path):  # noqa: PTH112
                (waiting.append if path.is_symlink() else waiting.appendleft)(path)
            elif reason := _why_no_image(path):
                left_out[name(path)] = reason
            else:
                images.append(name(path))
    return Listing(sorted(images), dict(sorted(left_out.items())))


def _why_no_image(path: Path) -> str | None:
    """A file with an image's ending counts as one even if it is damaged, so that the other ids stay."""
    if CONTACT_SHEET.search(path.name):
        return "a contact sheet"
    if has_image_ending(path):
        return None
    if not isfile(path):  # noqa: PTH113
        return "a broken link, or no plain file"
    try:
        Image.open(path, formats=_formats()).close()
    except Image.DecompressionBombError:
        return None
    except Exception as error:  # decoders raise nearly every kind
        return getattr(error, "strerror", None) or "no image that Pillow reads"
    return None


def decoded(path: Path) -> Decoded:
    """The first frame, upright."""
    if path.exists() and not path.is_file():
        raise ValueError("it is no plain file")  # reading a pipe would never end
    with Image.open(path, formats=_formats()) as opened:
        if opened.width * opened.height > limits.IMAGE_PIXELS:
            raise ValueError(f"it has over {limits.IMAGE_PIXELS:,} pixels")
        frames = 1 if opened.format == "MPO" else getattr(opened, "n_frames", 1)  # a camera's own preview
        twelve_bits = getattr(opened, "tag_v2", {}).get(_TIFF_BITS) == (12,)
        deep_colour = _deep_colour_tiles(opened)
        if deep_colour:
            opened.tile = deep_colour[0]
        picture = ImageOps.exif_transpose(opened)
    if deep_colour:
        with Image.open(path, formats=_formats()) as opened:
            opened.tile = deep_colour[1]
            low_bytes = np.asarray(ImageOps.exif_transpose(opened))
        pixels = 256 * np.asarray(picture, dtype=np.uint16) + low_bytes
        return Decoded(pixels[..., :3], frames, picture.getchannel("A") if picture.mode == "RGBA" else None)
    if not picture.mode.startswith(("I", "F")):
        return Decoded(picture, frames)
    if not np.isfinite(pixels := np.asarray(picture)).all():
        raise ValueError("it holds NaN or infinity")
    return Decoded(_in_8_bits(pixels, 0, 4095) if twelve_bits else pixels, frames)


def _deep_colour_tiles(opened: Any) -> tuple[list[Any], list[Any]] | None:
    """Of 16-bit colour Pillow keeps the high bytes, in which 10 or 12 bits are nearly black.

    Told the opposite byte order, it keeps the low ones. So these are the instructions for two readings.
    """
    high, low = [], []
    for tile in opened.tile:
        if (tile.codec_name, tile.args) == ("ppm", ("RGB", 65535)):
            tile = tile._replace(codec_name="raw", args=("RGB;16B", 0, 1))
        layout, *rest = tile.args if isinstance(tile.args, tuple) and tile.args else (tile.args,)
        if not (found := _DEEP_COLOUR.fullmatch(str(layout))):
            return None
        is_big = found[2] == "B" or (found[2] == "N" and sys.byteorder == "big")
        opposite = found[1] + ("L" if is_big else "B")
        high.append(tile)
        low.append(tile._replace(args=(opposite, *rest) if rest else opposite))
    return (high, low) if high else None


def _in_8_bits(pixels: np.ndarray, black: float, white: float) -> Image.Image:
    shares = ((pixels.astype(np.float32) - black) / (white - black)).clip(0, 1)
    return Image.fromarray((shares * 255 + 0.5).astype(np.uint8))


def as_viewed(file: Decoded, levels: tuple[float, float] = (0, 1)) -> Image.Image:
    """On white, in 8 bits of grey or RGB. `levels` are black and white, for deeper pixels."""
    picture = _in_8_bits(file.pixels, *levels) if isinstance(file.pixels, np.ndarray) else file.pixels
    if file.alpha is not None:
        picture.putalpha(file.alpha)
    mode = "L" if picture.mode in ("1", "L", "LA") else "RGB"
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    return picture.convert(mode)
