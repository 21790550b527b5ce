"""The physics compiled for an NVIDIA GPU: one thread for each world, one warp for each block."""

import warnings
from functools import cache
from importlib.util import find_spec
from typing import Any

from numba import cuda

from ...scenarios.errors import BackendUnusableError
from .cpu import physics_digest
from .layout import FRAME, FRAMES, TO_THE_END, WIDTH, Blocks, Frames, Rules
from .stepping import advance

_THREADS_PER_GROUP = 128


def require_gpu() -> None:
    if find_spec("numba_cuda") is None:
        raise BackendUnusableError(
            "--device cuda needs numba-cuda. Install it with: pip install '.[cuda]' (in Hairpin's folder)."
        )
    if not cuda.is_available():
        raise BackendUnusableError(
            "--device cuda: found no usable NVIDIA GPU. Check that nvidia-smi lists one with CUDA 13 or later, "
            "and that the compiler is there: pip install '.[cuda]'. Or use --device cpu."
        )


@cache
def kernel() -> Any:
    digest = physics_digest()

    def run_world(blocks: Blocks, rings: Frames, delay_s: Any, driver: int, encounter: bool) -> None:
        _ = digest
        b, i = divmod(cuda.grid(1), WIDTH)  # type: ignore[call-arg]
        if b < len(blocks):
            advance(blocks[b], i, i + 1, rings[b], Rules(delay_s, driver, encounter), TO_THE_END)

    try:
        return cuda.jit(run_world, cache=True)
    except RuntimeError:  # no folder can be written
        return cuda.jit(run_world)


def run(blocks: Blocks, rules: Rules) -> None:
    """Run every world to its end, under a built-in driver."""
    on_device = cuda.to_device(blocks)
    rings = cuda.device_array((len(blocks), FRAMES), FRAME)
    groups = -(-len(blocks) * WIDTH // _THREADS_PER_GROUP)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*under-utilization")  # a small batch cannot fill a GPU
        kernel()[groups, _THREADS_PER_GROUP](on_device, rings, *rules)
    on_device.copy_to_host(blocks)
