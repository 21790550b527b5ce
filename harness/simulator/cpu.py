"""The physics compiled for the CPU, with vector instructions across the worlds of a block."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numba
import numpy as np

from ...scenarios.compiling import compiled
from .layout import FRAME, FRAMES, TO_THE_END, WIDTH, Blocks, Frames, Rules
from .stepping import advance

_PHYSICS = (
    "arithmetic built_in_drivers contact dawdling geometry layout observation reference_drivers stepping"
)


@cache
def physics_digest() -> str:
    """Numba's cache watches only the file of the function that it holds, and that function's closure.

    So a cached kernel closes over this digest, and is compiled anew whenever the physics changes.
    """
    sources = (Path(__file__).with_name(f"{module}.py") for module in _PHYSICS.split())
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


@cache
def _kernel() -> Callable[..., bool]:
    digest = physics_digest()

    def advance_blocks(blocks: Blocks, rings: Frames, rules: Rules, steps: tuple[int, int]) -> bool:
        _ = digest
        going = False
        for b in range(len(blocks)):
            going |= advance(blocks[b], 0, WIDTH, rings[b % len(rings)], rules, steps)
        return going

    return compiled(advance_blocks)


def available_threads() -> int:
    """The cores that this process may use, or NUMBA_NUM_THREADS."""
    return numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]


def run(blocks: Blocks, rules: Rules) -> None:
    """Run every world to its end, under a built-in driver. Other threads can run meanwhile."""
    # One block ends before the next starts, so they can all use one ring of frames.
    _kernel()(blocks, np.empty((1, FRAMES), FRAME), rules, TO_THE_END)


def run_stepwise(blocks: Blocks, rules: Rules, between: Callable[[int], object]) -> None:
    """Run every world to its end, and call `between(step)` after each step, the last one too."""
    kernel = _kernel()
    rings = np.empty((len(blocks), FRAMES), FRAME)
    for step in range(*TO_THE_END):
        going = kernel(blocks, rings, rules, (step, step + 1))
        between(step)
        if not going:
            return
