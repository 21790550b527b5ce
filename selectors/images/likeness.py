"""Which images look alike: a compact embedding, and each image's nearest neighbours in it."""

import numpy as np
from sklearn.cluster import MiniBatchKMeans
from sklearn.utils.extmath import randomized_svd

from .pool import Ids, Matrix

_DIRECTIONS = 8
_CELL = 4
_COMPONENTS = 128
_ROWS_PER_CHUNK = 1000
# Up to this many images, all are compared with all. Beyond, each with about this many from nearby,
# so that the time grows in step with the pool.
_COMPARED = 10_000
_IMAGES_PER_REGION = 400


def edge_histograms(thumbnails: np.ndarray) -> Matrix:
    """How much edge of each direction lies in each part of an image. Blind to brightness, unlike pixels."""
    side = thumbnails.shape[1]
    offsets = np.arange(side) + 0.5 - np.arange(_CELL / 2, side, _CELL)[:, np.newaxis]
    cells = np.exp(-0.5 * (offsets / (_CELL / 2)) ** 2).astype(np.float32)
    histograms = np.empty((len(thumbnails), _DIRECTIONS, len(cells), len(cells)), dtype=np.float32)
    for start in range(0, len(thumbnails), _ROWS_PER_CHUNK):
        rows = slice(start, start + _ROWS_PER_CHUNK)
        down, right = np.gradient(thumbnails[rows].mean(axis=3, dtype=np.float32) / 255, axis=(1, 2))
        strength, angle = np.hypot(down, right), np.arctan2(down, right) * (_DIRECTIONS / 2 / np.pi)
        for direction in range(_DIRECTIONS):
            apart = np.abs(angle - (direction - _DIRECTIONS // 2))
            share = np.maximum(1 - np.minimum(apart, _DIRECTIONS - apart), 0)
            histograms[rows, direction] = cells @ (strength * share) @ cells.T
    return np.sqrt(histograms).reshape(len(thumbnails), -1)


def unit_rows(rows: Matrix) -> Matrix:
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)


def embedding(views: list[Matrix], rng: np.random.Generator) -> Matrix:
    """Unit vectors in which each view of the images has an equal say."""
    return unit_rows(np.hstack([unit_rows(_components(view, rng)) for view in views]))


def _components(view: Matrix, rng: np.random.Generator) -> Matrix:
    """Principal components, half whitened, so that the first few do not drown the details."""
    sample = view[np.sort(rng.permutation(len(view))[:_COMPARED])].astype(np.float32, copy=False)
    centre = sample.mean(axis=0)
    sample -= centre
    _, spread, axes = randomized_svd(
        sample, min(_COMPONENTS, *sample.shape), n_iter=3, random_state=int(rng.integers(2**31))
    )
    axes = axes.T / np.sqrt(np.maximum(spread, max(1e-3 * spread[0], 1e-12)))
    chunks = range(0, len(view), _ROWS_PER_CHUNK)
    return np.vstack([(view[at : at + _ROWS_PER_CHUNK] - centre) @ axes for at in chunks], dtype=np.float32)


def nearest_neighbours(points: Matrix, count: int, rng: np.random.Generator) -> Ids:
    """For each unit vector, the `count` others that are nearest, nearest first."""
    neighbours = np.empty((len(points), count), dtype=np.int64)
    for members, nearby in _regions(points, rng):
        others = points[nearby]
        for start in range(0, len(members), _ROWS_PER_CHUNK):
            rows = members[start : start + _ROWS_PER_CHUNK]
            likeness = points[rows] @ others.T
            likeness[np.arange(len(rows)), np.searchsorted(nearby, rows)] = -np.inf
            best = np.argpartition(likeness, -count, axis=1)[:, -count:]
            order = np.argsort(-np.take_along_axis(likeness, best, axis=1), axis=1, kind="stable")
            neighbours[rows] = nearby[np.take_along_axis(best, order, axis=1)]
    return neighbours


def _regions(points: Matrix, rng: np.random.Generator) -> list[tuple[Ids, Ids]]:
    """Groups of rows, each with the sorted rows among which its neighbours are sought."""
    if len(points) <= _COMPARED:
        return [(np.arange(len(points)), np.arange(len(points)))]
    means = MiniBatchKMeans(
        len(points) // _IMAGES_PER_REGION,
        init="random",
        n_init=1,
        max_iter=3,
        random_state=rng.integers(2**31),
    ).fit(points)
    centres = unit_rows(means.cluster_centers_)
    members = [np.flatnonzero(means.labels_ == region) for region in range(len(centres))]
    sizes = np.array([len(rows) for rows in members])
    regions = []
    for region in np.flatnonzero(sizes):
        likeness = centres @ centres[region]
        likeness[region] = np.inf
        order = np.argsort(-likeness)
        enough = np.searchsorted(np.cumsum(sizes[order]), _COMPARED) + 1
        regions.append((members[region], np.sort(np.concatenate([members[near] for near in order[:enough]]))))
    return regions
