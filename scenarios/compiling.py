"""How the simulator's and the selectors' inner loops are compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Cached beside the source, or in the user's cache folder where that is read-only."""
    kernel = numba.njit(function, nogil=True, error_model="numpy")
    with suppress(RuntimeError):  # no folder can be written
        kernel.enable_caching()
    return kernel
