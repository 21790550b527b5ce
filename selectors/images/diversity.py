"""Geometric diversity: the log of the squared volume that a set of feature vectors spans."""

import ctypes
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numba
import numpy as np
from numba.extending import get_cython_function_address
from numpy.typing import NDArray

from ...scenarios.compiling import compiled
from ...scenarios.variables import Floats
from .pool import Ids, Matrix

# As a share of the mean squared length. Without it, one duplicate, or more images than features,
# makes every volume zero; with it, such an image merely adds very little.
_RIDGE = 1e-4
_FLOATS_PER_CHUNK = 4_000_000
_FLOPS_WORTH_A_THREAD = 1e7

_POTRF = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 5)(
    get_cython_function_address("scipy.linalg.cython_lapack", "spotrf")
)


def min_max_scaled(features: Matrix) -> Matrix:
    low, width = features.min(axis=0), np.ptp(features, axis=0)
    scaled = np.subtract(features, low, dtype=np.float32)
    scaled /= np.where(width > 0, width, 1)
    return scaled


def geometric_diversity(features: Matrix, sets: list[Ids]) -> list[float]:
    """Of a few sets, straight from the features. `Volumes` is for very many."""
    scaled = min_max_scaled(features)
    ridge = _RIDGE * (float(np.einsum("ij,ij->i", scaled, scaled).mean()) or 1.0)
    rows = (scaled[members].astype(float) for members in sets)
    return [float(np.linalg.slogdet(row @ row.T + ridge * np.eye(len(row)))[1]) for row in rows]


@compiled
def _factor(potrf: Any, gram: Matrix, sets: Ids, heads: Floats, tails: Floats) -> None:
    """Each set's Cholesky factor: the trailing corner goes to `tails`, the rest's log determinant to `heads`."""
    size, tail = sets.shape[1], tails.shape[1]
    head = size - tail
    work = np.empty((size, size), dtype=np.float32)
    lower, order, failed = np.full(1, 76, np.uint8), np.full(1, size, np.int32), np.zeros(1, np.int32)
    for s in range(len(sets)):
        members = sets[s].astype(np.uint32)  # unsigned, so that no index is tested for being negative
        stiffening = 0.0
        while True:
            for i in range(size):
                source, target, later = gram[members[i]], work[i, i:], members[i:]
                for j in range(size - i):
                    target[j] = source[later[j]]
                target[0] *= 1 + stiffening
            potrf(lower.ctypes, order.ctypes, work.ctypes, order.ctypes, failed.ctypes)
            if failed[0] == 0 or stiffening > 1:
                break
            stiffening = 10 * stiffening + _RIDGE  # rounding outweighed the ridge
        heads[s] = 2 * np.log(np.diag(work)[:head].astype(np.float64)).sum()
        for i in range(tail):
            for j in range(i + 1):
                tails[s, i, j] = work[head + j, head + i]


class Volumes:
    """The diversity of many sets from one pool. One Gram matrix serves them all."""

    def __init__(self, gram: Matrix) -> None:
        """Takes over `gram`, which can be large."""
        self._gram = np.ascontiguousarray(gram, dtype=np.float32)
        self._gram[np.diag_indices(len(gram))] += _RIDGE * (float(gram.diagonal().mean()) or 1.0)
        self._threads: int = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]

    def of(self, sets: Ids) -> Floats:
        return self._factored(sets, 0)[0]

    def exchange(self, kept: Ids, doubted: Ids, newcomers: Ids) -> tuple[NDArray[np.intp], Floats]:
        """In each set, kept + doubted, the newcomers replace the doubted members that add least.

        Gives the columns of `doubted` that go, and the new sets' diversity. One factorisation, with the
        doubted and the newcomers last, yields every leave-one-out change and the result as well.
        """
        count, leaving = doubted.shape[1], newcomers.shape[1]
        sets = np.hstack([kept, doubted, newcomers])
        step = max(1, _FLOATS_PER_CHUNK // (count + leaving) ** 2)
        columns, volumes = [], []
        for start in range(0, len(sets), step):
            heads, tails = self._factored(sets[start : start + step], count + leaving)
            # Without member i, a determinant is (K⁻¹)ᵢᵢ times what it was.
            redundancy = np.square(np.linalg.inv(tails[:, :count, :count])).sum(axis=1)
            order = np.argsort(-redundancy, axis=1, kind="stable")
            staying = np.take_along_axis(tails, order[:, leaving:, np.newaxis], axis=1)
            rows = np.concatenate([staying, tails[:, count:]], axis=1)
            columns.append(order[:, :leaving])
            volumes.append(heads + np.linalg.slogdet(rows @ rows.transpose(0, 2, 1))[1])
        return np.vstack(columns), np.concatenate(volumes)

    def _factored(self, sets: Ids, tail: int) -> tuple[Floats, Floats]:
        sets = np.ascontiguousarray(sets, dtype=np.int64)
        heads, tails = np.empty(len(sets)), np.zeros((len(sets), tail, tail))

        def work(rows: slice) -> None:
            _factor(_POTRF, self._gram, sets[rows], heads[rows], tails[rows])

        if self._threads == 1 or len(sets) * sets.shape[1] ** 3 / 3 < _FLOPS_WORTH_A_THREAD:
            work(slice(None))
        else:
            step = -(-len(sets) // (2 * self._threads))
            with ThreadPoolExecutor(self._threads) as threads:
                list(threads.map(work, [slice(start, start + step) for start in range(0, len(sets), step)]))
        return heads, tails
