"""Hairpin's own selector: the likeliest mistakes, less those that an earlier pick probably shows already."""

import numpy as np

from ...scenarios.variables import Floats
from .likeness import edge_histograms, embedding, unit_rows
from .pool import UNLABELLED, Ids, Matrix, Picks, Pool, Request
from .second_opinion import true_classes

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


def select(pool: Pool, request: Request) -> Picks:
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
