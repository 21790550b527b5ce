"""DeepGini, and the other baselines that go by the probabilities alone: MaxP, ATS and chance."""

import heapq

import numpy as np

from ...scenarios.variables import Floats
from .pool import ImagePool, Picks, Request, highest

_CONFIDENT = 0.99
_RADIUS = 0.005
_LEAST_GAIN = 0.001
# Pairs of classes grow with the square of their number. Beyond this, a group's likeliest rivals stand for all.
_MOST_RIVALS = 30


def gini(probabilities: Floats) -> Floats:
    return 1 - np.einsum("ij,ij->i", probabilities, probabilities)


def select_gini(pool: ImagePool, request: Request) -> Picks:
    """DeepGini (Feng et al., 2020): the images whose probabilities are spread most evenly."""
    return highest(gini(pool.probabilities), pool, request)


def select_maxp(pool: ImagePool, request: Request) -> Picks:
    """MaxP (Ma et al., 2021): the images whose likeliest class is least likely."""
    return highest(-pool.probabilities.max(axis=1), pool, request)


def select_random(pool: ImagePool, request: Request) -> Picks:
    """The baseline that knows nothing."""
    return Picks(request.rng.choice(pool.candidates, request.budget, replace=False))


def intervals(own: Floats, rivals: Floats) -> tuple[Floats, Floats]:
    """What each image covers on the edge between each two rival classes: starts and ends, image by pair."""
    first, second = np.triu_indices(rivals.shape[1], 1)
    p, q = rivals[:, first], rivals[:, second]
    lift = (1 - own[:, np.newaxis] - p - q) / 3  # the projection onto the plane where the three sum to 1
    centre = (q + lift) / np.maximum(p + q + 2 * lift, 1e-12)
    radius = _RADIUS * np.maximum(_CONFIDENT - own[:, np.newaxis] - lift, 0)
    return np.clip(centre - radius, 0, 1), np.clip(centre + radius, 0, 1)


def greedy_gains(starts: Floats, ends: Floats) -> Floats:
    """The length that each image added when it was taken, or 0 where it never was."""
    # All edges on one line, cut at every start and end: a piece is covered wholly or not at all.
    offsets = 2.0 * np.arange(starts.shape[1])
    cuts, places = np.unique(np.stack([starts + offsets, ends + offsets]), return_inverse=True)
    first, last = places.reshape(2, *starts.shape)
    bare = np.diff(cuts)
    gains = np.zeros(len(starts))
    waiting = [(-length, row) for row, length in enumerate((ends - starts).sum(axis=1).tolist())]
    heapq.heapify(waiting)
    # A gain can only shrink, so only the best of the stale figures has to be worked out again.
    while waiting and -waiting[0][0] > _LEAST_GAIN:
        _, row = heapq.heappop(waiting)
        counts = last[row] - first[row]
        pieces = np.repeat(last[row] - np.cumsum(counts), counts) + np.arange(counts.sum())
        gain = float(bare[pieces].sum())
        if gain > _LEAST_GAIN and (not waiting or gain >= -waiting[0][0]):
            gains[row], bare[pieces] = gain, 0.0
        else:
            heapq.heappush(waiting, (-gain, row))
    return gains


def select_ats(pool: ImagePool, request: Request) -> Picks:
    """Adaptive test selection (Gao et al., 2022): cover the directions in which predictions lean."""
    probabilities = pool.probabilities[pool.candidates]
    predicted, confidence = probabilities.argmax(axis=1), probabilities.max(axis=1)
    unsure = confidence < _CONFIDENT
    gains, lengths = np.zeros(len(predicted)), np.zeros(len(predicted))
    for own in np.unique(predicted[unsure]):
        group = np.flatnonzero(unsure & (predicted == own))
        rivals = np.delete(probabilities[group], own, axis=1)
        if rivals.shape[1] == 1:  # no pair of other classes: only the radius is left
            lengths[group] = _CONFIDENT - confidence[group]
            continue
        likeliest = np.sort(np.argsort(-rivals.sum(axis=0), kind="stable")[:_MOST_RIVALS])
        starts, ends = intervals(confidence[group], rivals[:, likeliest])
        gains[group], lengths[group] = greedy_gains(starts, ends), (ends - starts).sum(axis=1)
    order = np.lexsort((request.rng.random(len(predicted)), -lengths, -gains, ~unsure))
    return Picks(pool.candidates[order[: request.budget]])
