"""Arrays on disk: the user's .npy, .npz and IDX files, and the cache. Nothing is ever unpickled."""

import gzip
import hashlib
import logging
import math
import os
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from ....scenarios import limits
from ....scenarios.errors import InputError, missing_file
from ....scenarios.io.text import cache_folder, replacing

log = logging.getLogger(__name__)

_CACHE_FORMAT = 1
_CACHE_BYTES = 2**33
_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_NPY, _ZIP, _GZIP, _PICKLE = b"\x93NUMPY", b"PK\x03\x04", b"\x1f\x8b", b"\x80"


def _start(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(6)
    except FileNotFoundError:
        raise missing_file(path) from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Name a readable file.") from None


def _is_idx(start: bytes) -> bool:
    return len(start) >= 4 and start[:2] == b"\0\0" and start[2] in _IDX_TYPES and 0 < start[3] <= 4


def is_array_file(path: Path) -> bool:
    """As opposed to a table of text, or a workbook."""
    start = _start(path)
    named_so = path.suffix.lower() in (".npy", ".npz", ".pkl", ".pickle", ".pt", ".pth")
    return named_so or start.startswith((_NPY, _GZIP)) or _is_idx(start)


def read_array(path: Path, names: Sequence[str]) -> np.ndarray:
    """A .npy file is mapped, not loaded. Of several arrays in a .npz file, the first with one of the `names`."""
    start = _start(path)
    if start.startswith(_PICKLE) or path.suffix.lower() in (".pt", ".pth"):
        raise InputError(f"{path}: is a pickle, which could run code when read. Save it with numpy.save.")
    try:
        if start.startswith(_NPY):
            return np.load(path, mmap_mode="r", allow_pickle=False)
        if start.startswith(_ZIP):
            return _from_archive(path, names)
        return _from_idx(path, compressed=start.startswith(_GZIP))
    except InputError:
        raise
    except Exception as error:  # on a damaged file, numpy, zipfile and zlib raise nearly every kind
        if "object" in str(error).lower():
            raise InputError(
                f"{path}: holds pickled Python objects, which could run code when read. "
                "Save one array of numbers instead; for images of mixed sizes, use a folder."
            ) from None
        raise InputError(f"{path}: is damaged or cut short ({error}). Save or copy it again.") from None


def _check_size(path: Path, size: int) -> None:
    if size > limits.ARRAY_BYTES:
        most = limits.size_text(limits.ARRAY_BYTES)
        raise InputError(f"{path}: unpacks to over {most}. Save it as .npy, which is read piece by piece.")


def _from_archive(path: Path, names: Sequence[str]) -> np.ndarray:
    with zipfile.ZipFile(path) as archive:
        members = {m.filename[:-4].casefold(): m for m in archive.infolist() if m.filename.endswith(".npy")}
        fitting = list(members) if len(members) == 1 else [name for name in names if name in members]
        if not fitting:
            held = f"the arrays {', '.join(members)}" if members else "no array"
            raise InputError(f"{path}: holds {held}. Save the one to use under the name '{names[0]}'.")
        _check_size(path, members[fitting[0]].file_size)
        with archive.open(members[fitting[0]]) as file:
            return np.lib.format.read_array(file, allow_pickle=False)


def _from_idx(path: Path, compressed: bool) -> np.ndarray:
    with gzip.open(path) if compressed else path.open("rb") as file:
        magic = file.read(4)
        if not _is_idx(magic):
            raise InputError(f"{path}: is not a .npy, .npz or IDX file. Save it with numpy.save.")
        shape = [int(size) for size in np.frombuffer(file.read(4 * magic[3]), ">u4", magic[3])]
        kind = np.dtype(_IDX_TYPES[magic[2]])
        _check_size(path, math.prod(shape) * kind.itemsize)
        return np.frombuffer(file.read(math.prod(shape) * kind.itemsize), kind).reshape(shape)


def cached(key: tuple[object, ...], compute: Callable[[], np.ndarray]) -> np.ndarray:
    """An array that is kept between commands. `key` must hold everything that it depends on."""
    folder = cache_folder() / "images"
    path = folder / f"{hashlib.sha256(repr((_CACHE_FORMAT, key)).encode()).hexdigest()[:32]}.npy"
    try:
        os.utime(path)  # recently used
        return np.load(path, mmap_mode="r", allow_pickle=False)
    except (OSError, ValueError, EOFError):
        array = compute()
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)  # it holds small copies of the user's images
        with replacing(path) as draft:
            np.save(draft, array)
        _drop_oldest(folder)
    except (InputError, OSError):
        log.warning("The cache in %s cannot be written. Set HAIRPIN_CACHE to another folder.", folder)
    return array


def _drop_oldest(folder: Path) -> None:
    held = 0
    for path in sorted(folder.glob(f"{'[0-9a-f]' * 32}.npy"), key=lambda path: -path.stat().st_mtime):
        if held > _CACHE_BYTES:
            path.unlink(missing_ok=True)
        else:
            held += path.stat().st_size
