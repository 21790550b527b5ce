"""Hairpin's own selector: the likeliest mistakes, less those that an earlier pick probably shows already.

A model is right about most images, so what it says of the images that look like this one is a second
opinion. It needs no labels, and does not share the model's slip on this very image.
"""

import numpy as np
from scipy import optimize, sparse
from scipy.linalg import solve_triangular
from scipy.special import log_softmax, softmax

from ...scenarios.variables import Floats
from .likeness import edge_histograms, embedding, nearest_neighbours, unit_rows
from .pool import UNLABELLED, Ids, ImagePool, Matrix, Picks, Request

_NEIGHBOURS = 30
_NEIGHBOURS_OF_FULL_WEIGHT = 5
_LANDMARKS = 1000
_KERNEL_SHARPNESS = 2.0
_RIDGE = 1e-4
_ROWS_PER_CHUNK = 5000
# The exponents with which the second opinion and the model's own are multiplied, until labels say otherwise.
_TRUST = np.array([1.0, 0.5])
_TRUST_SPREAD = 0.3
# Shared out among the classes, so that no single voice can rule one out.
_DOUBT = 0.1
_MODEL_DOUBT = 0.02
# How far a label's surprise carries to look-alikes, and how much of it is taken to be chance.
_SURPRISE_SHARPNESS = 3.0
_SURPRISE_NOISE = 1.0
_MOST_LABELS_PER_CLASS = 2000

_LEAST_SHORTLIST = 2000
_SHORTLIST_PER_PICK = 4
# The chance that a mistake's nearest fellow has the same cause; how many mistakes away that has halved;
# and the share of it that is left where the two confuse different classes.
_SAME_CAUSE = 0.3
_REACH = 1.5
_OTHER_CONFUSION = 0.5
# A confusion that is rare in the pool is likelier to be a fault of its own.
_RARITY = 0.05
# A change that upsets this many more predictions than the typical one alters what the images mean.
_UPSET_TOLERATED = 0.1


def _shares(weights: Floats) -> Floats:
    return weights / weights.sum(axis=1, keepdims=True)


class Peers:
    """What the other images suggest for each: its near neighbours, and a smooth fit to them all."""

    def __init__(self, points: Matrix, classes: int, rng: np.random.Generator) -> None:
        # In a small pool a class has few members, and a wide circle would take in other classes.
        count = min(_NEIGHBOURS, max(len(points) // (4 * classes), 3), len(points) - 1)
        neighbours = nearest_neighbours(points, count, rng)
        weights = np.tile(1 / (np.arange(count) + _NEIGHBOURS_OF_FULL_WEIGHT), len(points))
        starts = np.arange(0, neighbours.size + 1, count)
        self._graph = sparse.csr_array((weights, neighbours.ravel(), starts), shape=(len(points),) * 2)
        self._basis = _kernel_basis(points, rng)
        self._leverage = np.minimum(np.einsum("ij,ij->i", self._basis, self._basis), 0.99)[:, np.newaxis]

    def opinion(self, probabilities: Floats) -> Floats:
        classes = probabilities.shape[1]
        votes = np.zeros(probabilities.shape, dtype=np.float32)
        votes[np.arange(len(votes)), probabilities.argmax(axis=1)] = 1
        # Neighbours first correct one another, and then vote.
        floor = 2 * _DOUBT / classes
        corrected = _shares((_shares(self._graph @ votes) + floor) * (probabilities + floor))
        near = _shares(self._graph @ corrected)
        # Kernel ridge regression, each image left out of its own fit.
        fitted = (self._basis @ (self._basis.T @ votes) - self._leverage * votes) / (1 - self._leverage)
        return (near + _shares(np.maximum(fitted, _DOUBT / classes))) / 2


def _kernel_basis(points: Matrix, rng: np.random.Generator) -> Matrix:
    """B such that B Bᵀ is the hat matrix of ridge regression on the likeness to some landmarks."""
    landmarks = points[rng.permutation(len(points))[: min(_LANDMARKS, max(len(points) // 4, 1))]]
    basis = np.empty((len(points), len(landmarks)), dtype=np.float32)
    gram = np.zeros((len(landmarks), len(landmarks)))
    chunks = [slice(start, start + _ROWS_PER_CHUNK) for start in range(0, len(points), _ROWS_PER_CHUNK)]
    for rows in chunks:
        basis[rows] = np.exp(_KERNEL_SHARPNESS * (points[rows] @ landmarks.T - 1))
        exact = basis[rows].astype(float)
        gram += exact.T @ exact
    identity = np.eye(len(gram))
    factor = np.linalg.cholesky(gram + _RIDGE * gram.diagonal().mean() * identity)
    whitening = solve_triangular(factor, identity, lower=True).T.astype(np.float32)
    for rows in chunks:
        basis[rows] = basis[rows] @ whitening
    return basis


def true_classes(points: Matrix, probabilities: Floats, labels: Ids, rng: np.random.Generator) -> Floats:
    """The chance of each class for each image. Known labels show whose opinion to trust, and where both fail."""
    classes = probabilities.shape[1]
    own = np.log(probabilities + _MODEL_DOUBT / classes)
    second = np.log(Peers(points, classes, rng).opinion(probabilities) + _DOUBT / classes)
    known = np.flatnonzero(labels != UNLABELLED)
    trust = (
        _fitted_trust(np.stack([second[known], own[known]], axis=2), labels[known]) if len(known) else _TRUST
    )
    chances = softmax(trust[0] * second + trust[1] * own, axis=1)
    predicted = probabilities.argmax(axis=1)
    for group in np.unique(predicted[known]):
        # A Gaussian process spreads what the labels contradict to look-alikes with the same prediction.
        rows, seen = predicted == group, known[predicted[known] == group][:_MOST_LABELS_PER_CLASS]
        surprise = (np.arange(classes) == labels[seen, np.newaxis]) - chances[seen]
        among, towards = (
            np.exp(_SURPRISE_SHARPNESS * (points[r] @ points[seen].T - 1)) for r in (seen, rows)
        )
        shift = towards @ np.linalg.solve(among + _SURPRISE_NOISE * np.eye(len(seen)), surprise)
        chances[rows] = _shares(np.maximum(chances[rows] + shift, chances[rows] / 4))
    chances[known] = np.arange(classes) == labels[known, np.newaxis]
    return chances


def _fitted_trust(opinions: Floats, labels: Ids) -> Floats:
    def cost(trust: Floats) -> float:
        fit = log_softmax(opinions @ trust, axis=1)[np.arange(len(labels)), labels].sum()
        return float(np.square((trust - _TRUST) / _TRUST_SPREAD).sum() / 2 - fit)

    return optimize.minimize(cost, _TRUST, bounds=[(0, 4)] * 2).x


def steadied(probabilities: Floats, nudged: list[Floats]) -> Floats:
    """The model's opinion, half from changed copies. Mirroring counts for cats, but not for digits."""
    if not nudged:
        return probabilities
    agreement = np.array([(copy.argmax(axis=1) == probabilities.argmax(axis=1)).mean() for copy in nudged])
    harmless = np.flatnonzero(agreement >= np.median(agreement) - _UPSET_TOLERATED)
    return (probabilities + sum(nudged[position] for position in harmless) / len(harmless)) / 2


class Suspects:
    """Images that may be mistakes, and the chance that two of them have one cause."""

    def __init__(self, points: Matrix, predicted: Ids, rivals: Floats) -> None:
        self.wrong = rivals.sum(axis=1)
        self._points = unit_rows(points - points.mean(axis=0))
        self._predicted = predicted
        self._rivals = rivals / np.maximum(self.wrong, 1e-300)[:, np.newaxis]

    def rarity(self) -> Floats:
        confusions = np.zeros((self._rivals.shape[1],) * 2)
        np.add.at(confusions, self._predicted, self._rivals * self.wrong[:, np.newaxis])
        return (1 + np.einsum("ij,ij->i", self._rivals, confusions[self._predicted])) ** -_RARITY

    def explained_by(self, pick: int) -> Floats:
        """For each suspect, the chance that labelling `pick` reveals its fault."""
        # Distance counts in mistakes that lie nearer, which means the same for every model and embedding.
        order = np.argsort(-(self._points @ self._points[pick]))
        nearer = np.empty(len(order))
        nearer[order] = np.cumsum(self.wrong[order]) - self.wrong[order]
        closeness = 1 / (1 + (np.maximum(nearer - self.wrong[pick], 0) / _REACH) ** 2)
        alike = np.zeros(len(order))
        fellows = self._predicted == self._predicted[pick]
        alike[fellows] = self._rivals[fellows] @ self._rivals[pick]
        return (
            self.wrong[pick] * _SAME_CAUSE * closeness * (_OTHER_CONFUSION + (1 - _OTHER_CONFUSION) * alike)
        )


def select_scout(pool: ImagePool, request: Request) -> Picks:
    if len(pool.probabilities) == 1:
        return Picks(pool.candidates)
    evidence, predicted = pool.evidence, pool.probabilities.argmax(axis=1)
    own = steadied(pool.probabilities, evidence.nudged())
    points = embedding([evidence.features(), edge_histograms(evidence.thumbnails())], request.rng)
    request.progress(0.3)
    rivals = true_classes(points, own, pool.labels, request.rng)
    rivals[np.arange(len(rivals)), predicted] = 0
    request.progress(0.9)

    order = np.argsort(-rivals.sum(axis=1)[pool.candidates], kind="stable")
    shortlist = pool.candidates[order[: max(_LEAST_SHORTLIST, _SHORTLIST_PER_PICK * request.budget)]]
    rows = np.concatenate(
        [shortlist, np.flatnonzero((pool.labels != UNLABELLED) & (pool.labels != predicted))]
    )
    suspects = Suspects(points[rows], predicted[rows], rivals[rows])
    promise = suspects.wrong * suspects.rarity()
    for found_earlier in range(len(shortlist), len(rows)):
        promise *= 1 - suspects.explained_by(found_earlier)
    promise[len(shortlist) :] = -np.inf
    picks = []
    for _ in range(request.budget):
        picks.append(int(promise.argmax()))
        promise *= 1 - suspects.explained_by(picks[-1])
        promise[picks[-1]] = -np.inf
    return Picks(rows[picks])
