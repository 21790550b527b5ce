"""Arrays that took long to work out, kept between commands. The folder can be deleted at any time."""

import hashlib
import logging
import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from ....scenarios.errors import InputError
from ....scenarios.io.text import replacing

log = logging.getLogger(__name__)

_FORMAT = 1
_MOST_BYTES = 2**33


def cached(key: tuple[object, ...], compute: Callable[[], np.ndarray]) -> np.ndarray:
    """`key` must hold everything that the array depends on."""
    folder = Path(os.environ.get("HAIRPIN_CACHE") or user_cache_path("hairpin")) / "images"
    path = folder / f"{hashlib.sha256(repr((_FORMAT, key)).encode()).hexdigest()[:32]}.npy"
    try:
        os.utime(path)  # recently used
        return np.load(path, mmap_mode="r", allow_pickle=False)
    except (OSError, ValueError, EOFError):
        array = compute()
    try:
        with replacing(path) as draft:
            np.save(draft, array)
        _drop_oldest(folder)
    except (InputError, OSError):
        log.warning("The cache in %s cannot be written. Set HAIRPIN_CACHE to another folder.", folder)
    return array


def _drop_oldest(folder: Path) -> None:
    held = 0
    for path in sorted(folder.glob(f"{'[0-9a-f]' * 32}.npy"), key=lambda path: -path.stat().st_mtime):
        if held > _MOST_BYTES:
            path.unlink(missing_ok=True)
        else:
            held += path.stat().st_size
