"""What a model's numbers mean. That is settled once, for a whole model or file, and then holds for every image."""

import numpy as np
from scipy.special import expit, softmax

from ....scenarios.errors import InputError
from ....scenarios.variables import Floats
from .stated import Meaning

#: How far from their total rounded probabilities may sum.
ROUNDING = 0.03
_EXACT = 1e-3
_FEWEST_RANKED = 16
_MIXED_SHARE = 0.2
_OTHER_LOGARITHMS = {
    "logarithms to base 2": 2.0,
    "logarithms to base 10": 10.0,
    "negated logarithms": 1 / np.e,
}


def is_whole(scores: np.ndarray) -> bool:
    return bool((scores == scores.round()).all())


def is_ranked(scores: np.ndarray) -> bool:
    """Whether every row falls from left to right, as the best few scores do."""
    return bool((scores[:, :-1] >= scores[:, 1:]).all())


def top_k_error(place: str, or_else: str = "") -> InputError:
    return InputError(
        f"{place}: gives only the scores of each image's top classes, so a column does not stand for one class. "
        f"Give a score for every class, in one order{or_else}."
    )


def settle(scores: np.ndarray, place: str, *, probed: bool = False, called_logits: bool = False) -> Meaning:
    """From a row for each image. Where they allow two meanings, the user has to say which.

    A model is `probed` with inputs far outside any image. Probabilities keep their bounds even then, and logits
    do not, which settles much that a file leaves open.
    """
    if probed and (scores == scores[0]).all():
        return "logits"  # it sees nothing, whatever they mean
    if scores.shape[1] == 1:
        return _of_one_column(scores, place, probed, called_logits)
    low, high, sums = scores.min(), scores.max(), scores.sum(axis=1)
    within_unit = low >= 0 and high <= 1
    enough = len(scores) >= _FEWEST_RANKED // (1 + within_unit) and (within_unit or scores.shape[1] > 2)
    if enough and is_ranked(scores) and not (low >= 0 and _sum_to(sums, _EXACT).all()):
        raise top_k_error(place, "; if these are, give --outputs logits or --outputs probabilities")
    if low >= 0 and any(np.allclose(sums, total, rtol=ROUNDING) for total in (1, 100)):
        return "probabilities"
    if is_whole(scores):
        ranks = (np.diff(np.sort(scores, axis=1)) == 1).all()
        if low >= 0 and sums[0] > 0 and np.allclose(sums, sums[0], rtol=ROUNDING) and not ranks:
            return "probabilities"  # votes, or bytes that sum to 255
        raise InputError(
            f"{place}: gives whole numbers, which may be quantised scores or the numbers of the top classes. "
            "Give real scores for every class, or --outputs logits or --outputs probabilities to take these."
        )
    for name, base in _OTHER_LOGARITHMS.items():
        with np.errstate(over="ignore"):
            if len(scores) > 3 and np.allclose((base ** scores[:100]).sum(axis=1), 1, rtol=_EXACT):
                raise InputError(f"{place}: gives {name} of probabilities. Give the probabilities.")
    if probed:
        return "probabilities" if within_unit else "logits"
    summing = _sum_to(sums, _EXACT) & (scores.min(axis=1) >= 0)
    if summing.sum() >= max(2, _MIXED_SHARE * len(scores)):
        raise InputError(
            f"{place}: {summing.sum():,} rows are probabilities, but row {np.argmin(summing) + 1:,} is not. "
            "Mend it, or give --outputs probabilities or --outputs logits to read all rows alike."
        )
    if low < 0 or called_logits:
        return "logits"
    raise InputError(
        f"{place}: no value is below 0, but the rows do not sum to 1. Give --outputs probabilities to have them "
        "scaled to that, or --outputs logits. If some columns are no classes, name the others with --classes."
    )


def _sum_to(sums: Floats, tolerance: float) -> np.ndarray:
    return np.isclose(sums, 1, rtol=tolerance) | np.isclose(sums, 100, rtol=tolerance)


def _of_one_column(scores: np.ndarray, place: str, probed: bool, called_logits: bool) -> Meaning:
    low, high = scores.min(), scores.max()
    if is_whole(scores):
        raise InputError(
            f"{place}: gives classes, not probabilities: one whole number an image. Give a score for each class. "
            "If it is the score of the second of two, give --outputs logits, percent or probabilities."
        )
    if called_logits or low < 0 < high or (probed and high > 255):
        return "logits"
    if low >= 0 and high <= 1:
        return "probabilities"
    other = "log-probabilities" if high <= 0 else "percent"
    raise InputError(
        f"{place}: gives one number an image, from {low:.3g} to {high:.3g}, which can be read in two ways. "
        f"Give --outputs logits or --outputs {other}."
    )


def as_probabilities(scores: np.ndarray, meaning: Meaning, place: str) -> Floats:
    """One column is the score of the second of two classes."""
    scores, lone = np.asarray(scores, dtype=float), scores.shape[1] == 1
    if meaning == "logits" and lone:
        return expit(np.hstack([-scores, scores]))
    if meaning in ("logits", "log-probabilities") and not lone:
        return softmax(scores, axis=1)
    shares = (
        np.exp(scores) if meaning == "log-probabilities" else scores / (100 if meaning == "percent" else 1)
    )
    if shares.min() < -_EXACT or (lone and shares.max() > 1 + _EXACT):
        raise InputError(
            f"{place}: gives values from {scores.min():.3g} to {scores.max():.3g}, which are not {meaning}. "
            "Say what they are, as with --outputs logits."
        )
    shares = np.maximum(np.hstack([1 - shares, shares]) if lone else shares, 0)
    shares[~shares.any(axis=1)] = 1
    return shares / shares.sum(axis=1, keepdims=True)
