"""DeepGD's genetic operators, on whole arrays of sets.

A set is a row of candidates. Candidates are numbered from the most uncertain down, so sorting a set
sorts it by uncertainty.
"""

from typing import Literal

import numpy as np

from ...scenarios.compiling import compiled
from ...scenarios.variables import Floats
from .diversity import Volumes
from .pool import Ids

CrossoverKind = Literal["deepgd", "simple"]
MutationKind = Literal["deepgd", "simple", "gini", "diversity"]

_MUTATED_SHARE = 0.01


@compiled
def _fill(sets: Ids, candidates: int, seed: int) -> None:
    np.random.seed(seed)  # noqa: NPY002
    holder = np.full(candidates, -1)
    for s in range(len(sets)):
        members = sets[s]
        for i, member in enumerate(members):
            if member >= 0 and holder[member] != s:
                holder[member] = s
            else:
                members[i] = -1
        for i in range(len(members)):
            while members[i] < 0:
                drawn = np.random.randint(0, candidates)  # noqa: NPY002
                if holder[drawn] != s:
                    holder[drawn], members[i] = s, drawn


def completed(sets: Ids, candidates: int, rng: np.random.Generator) -> Ids:
    """A copy in which random outsiders have replaced each set's repeats and its gaps, marked -1."""
    sets = np.array(sets, dtype=np.int64, order="C")
    _fill(sets, candidates, int(rng.integers(2**31)))
    return sets


def tournament(costs: Floats, crowding: Floats, count: int, rng: np.random.Generator) -> Ids:
    """NSGA-II's binary tournaments: the dominant one wins, then the less crowded. All enter equally often."""
    draws = [rng.permutation(len(costs)) for _ in range(-(-2 * count // len(costs)))]
    first, second = np.concatenate(draws)[: 2 * count].reshape(count, 2).T
    first_leads, second_leads = (costs[first] < costs[second]).any(1), (costs[second] < costs[first]).any(1)
    second_wins = np.where(first_leads != second_leads, second_leads, crowding[second] > crowding[first])
    return np.where(second_wins, second, first)


def crossed(first: Ids, second: Ids, kind: CrossoverKind, candidates: int, rng: np.random.Generator) -> Ids:
    """One child gets the uncertain end of both parents, the other the rest. "simple" is one-point crossover."""
    size = first.shape[1]
    if kind == "deepgd":
        first, second = np.sort(first, axis=1), np.sort(second, axis=1)[:, ::-1]
    before = np.arange(size) < rng.integers(1, max(size, 2), (len(first), 1))
    children = np.vstack([np.where(before, first, second), np.where(before, second, first)])
    return completed(children, candidates, rng)


def mutated(
    sets: Ids, kind: MutationKind, volumes: Volumes, candidates: int, rng: np.random.Generator
) -> tuple[Ids, Floats]:
    """Replaces 1% of each set: of the 2% that are most certain, those that add least diversity.

    The other kinds replace members at random, the most certain, or those that add least of all.
    The new sets' diversity comes with them, since choosing whom to replace has nearly worked it out.
    """
    size = sets.shape[1]
    count = min(max(1, round(size * _MUTATED_SHARE)), candidates - size)
    newcomers = completed(np.hstack([sets, np.full((len(sets), count), -1)]), candidates, rng)[:, size:]
    order = np.argsort(rng.random(sets.shape) if kind == "simple" else sets, axis=1)
    doubted = {"deepgd": min(2 * count, size), "diversity": size}.get(kind, count)
    safe = size - doubted
    ranked = np.take_along_axis(sets, order, axis=1)
    leaving, diversity = volumes.exchange(ranked[:, :safe], ranked[:, safe:], newcomers)
    sets = sets.copy()
    np.put_along_axis(sets, np.take_along_axis(order, safe + leaving, axis=1), newcomers, axis=1)
    return sets, diversity
