"""A quick sieve for the inputs that bear on a verdict, whatever the shape of the failure region."""

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import ExtraTreesClassifier

from ..scenarios.geometry import features, variable_features
from ..scenarios.space import Space
from ..scenarios.variables import Flags, Floats

_MOST_ROWS_SCREENED = 1500  # of each verdict
_INPUTS_KEPT_UNSCREENED = 6
_MOST_PAIRS = 2
_TREE_ROWS = 60_000  # a small suite gets more trees, whose chance finds then average out
_FEWEST_FOR_A_CORRELATION = 10


def screened_variables(space: Space, points: Floats, marked: Flags) -> list[int]:
    widths = [variable_features(space, column, codes).shape[1] for column, codes in enumerate(points[:1].T)]
    owners = np.repeat(np.arange(len(widths)), widths)
    return np.unique(owners[screen(features(space, points), marked, 0)]).tolist()


def screen(inputs: Floats, broken: Flags, seed: int) -> NDArray[np.intp]:
    """The inputs that a forest finds clearly more useful than the typical one, and those that matter in pairs."""
    if inputs.shape[1] <= _INPUTS_KEPT_UNSCREENED or broken.all() or not broken.any():
        return np.arange(inputs.shape[1])
    rng = np.random.default_rng(seed)
    passing, failing = (
        rng.permutation(np.flatnonzero(broken == side))[:_MOST_ROWS_SCREENED] for side in (0, 1)
    )
    rows = np.concatenate([passing, failing])
    trees = int(np.clip(_TREE_ROWS // len(rows), 30, 150))
    forest = ExtraTreesClassifier(
        trees, class_weight="balanced", max_features=0.5, min_samples_leaf=2, random_state=seed
    )
    importances = forest.fit(inputs[rows], broken[rows]).feature_importances_
    # With few failures an idle input can look fairly useful, so the bar is higher.
    useful = importances > max(
        4 * np.quantile(importances, 0.25), importances.max() / (15 if len(failing) > 100 else 5)
    )
    ranked = np.argsort(-importances, kind="stable")[: max(int(useful.sum()), 2)]
    return np.union1d(ranked, _tied_among_failures(inputs[failing], inputs[passing]))


def _tied_among_failures(failing: Floats, passing: Floats) -> NDArray[np.intp]:
    """A diagonal strip shows in neither of its variables alone, only in their correlation."""
    if min(len(failing), len(passing)) < _FEWEST_FOR_A_CORRELATION:
        return np.empty(0, dtype=np.intp)
    with np.errstate(invalid="ignore", divide="ignore"):  # a constant input has no correlation
        first, second = (np.arctanh(np.corrcoef(rows.T).clip(-0.999, 0.999)) for rows in (failing, passing))
    evidence = np.triu(np.nan_to_num(np.abs(first - second)), 1)
    standard_error = np.sqrt(1 / (len(failing) - 3) + 1 / (len(passing) - 3))
    strongest = np.argsort(-evidence, axis=None)[:_MOST_PAIRS]
    clear = strongest[evidence.flat[strongest] > max(6 * standard_error, 0.5)]
    return np.ravel(np.unravel_index(clear, evidence.shape))
