"""DeepGD (Aghababaeyan et al., 2024): NSGA-II looks for a set that is both uncertain and diverse.

A set is a row of candidates, which are images or scenarios. They are numbered from the most uncertain down,
so sorting a set sorts it by uncertainty. The genetic operators work on whole arrays of sets.
"""

import logging
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from pydantic import Field
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.config import Config
from pymoo.core.individual import Individual
from pymoo.core.population import Population
from pymoo.core.problem import Problem
from threadpoolctl import threadpool_limits

from ...scenarios.compiling import compiled
from ...scenarios.options import Options
from ...scenarios.variables import Floats
from .black_box import gini
from .diversity import Volumes, min_max_scaled
from .pool import Front, Ids, ImagePool, Picks, Request

log = logging.getLogger(__name__)
Config.warnings["not_compiled"] = False

CrossoverKind = Literal["deepgd", "simple"]
MutationKind = Literal["deepgd", "simple", "gini", "diversity"]
KneeScale = Literal["best", "range"]

_MUTATED_SHARE = 0.01
# Their Gram matrix takes 1.6 GB.
MOST_CANDIDATES = 20_000


class SearchOptions(Options):
    """The defaults are the paper's, which leaves the knee's scale open."""

    population: int = Field(default=700, ge=2, le=100_000)
    offspring: int = Field(default=500, ge=2, le=100_000)
    generations: int = Field(default=300, ge=0, le=1_000_000)
    crossover_rate: float = Field(default=0.75, ge=0, le=1)
    mutation_rate: float = Field(default=0.7, ge=0, le=1)
    crossover: CrossoverKind = "deepgd"
    mutation: MutationKind = "deepgd"
    #: Whether each objective counts as a share of its best value, or of its range on the front.
    knee: KneeScale = "best"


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


def _keys(sets: Ids) -> list[bytes]:
    return [row.tobytes() for row in np.sort(sets.astype(np.int32), axis=1)]


class _Sets(Problem):
    """Maximise a set's mean uncertainty and its diversity."""

    def __init__(self, uncertainty: Floats, volumes: Volumes, size: int) -> None:
        super().__init__(n_var=size, n_obj=2)
        self.uncertainty, self.volumes = uncertainty, volumes

    def population(self, sets: Ids, diversity: Floats) -> Population:
        """Evaluated individuals. `diversity` is NaN where it is not known yet."""
        unknown = np.isnan(diversity)
        diversity[unknown] = self.volumes.of(np.sort(sets[unknown], axis=1))
        costs = -np.column_stack([self.uncertainty[sets].mean(axis=1), diversity])
        individuals = [Individual() for _ in sets]
        for individual, members, cost in zip(individuals, sets, costs, strict=True):
            individual.X, individual.F = members.copy(), cost
            individual.evaluated.update("FGH")
        return Population(individuals)


class _Breeding:
    """Takes the place of pymoo's mating, whose handling of each individual costs more than the determinants."""

    def __init__(self, options: SearchOptions, rng: np.random.Generator) -> None:
        self._options, self._rng = options, rng

    def do(self, problem: _Sets, parents: Population, count: int, **kwargs: Any) -> Population:
        options, rng, candidates = self._options, self._rng, len(problem.uncertainty)
        sets, costs = np.array([one.X for one in parents]), np.array([one.F for one in parents])
        crowding = np.array([one.data["crowding"] for one in parents])
        first, second = sets[tournament(costs, crowding, count + count % 2, rng)].reshape(
            2, -1, problem.n_var
        )
        cross = rng.random(len(first)) < options.crossover_rate
        bred = crossed(first[cross], second[cross], options.crossover, candidates, rng)
        children = np.vstack([bred, first[~cross], second[~cross]])[:count]
        diversity = np.full(count, np.nan)
        if (mutate := rng.random(count) < options.mutation_rate).any():
            children[mutate], diversity[mutate] = mutated(
                children[mutate], options.mutation, problem.volumes, candidates, rng
            )
        known = set(_keys(sets))
        new = list({key: row for row, key in enumerate(_keys(children)) if key not in known}.values())
        return problem.population(children[new], diversity[new])


class _Nsga2(NSGA2):
    def _set_optimum(self, **kwargs: Any) -> None:
        """The same, less a slow check of constraints that this problem does not have."""
        self.opt = self.pop[[one.data["rank"] == 0 for one in self.pop]]


def knee(gains: Floats, size: int, scale: KneeScale) -> int:
    """The row nearest to the ideal point. Unscaled, the diversity alone would decide."""
    ideal = gains.max(axis=0)
    # A log determinant may lie near zero, so its unit is at least 1 for each member.
    units = np.ptp(gains, axis=0) if scale == "range" else np.maximum(np.abs(ideal), (0, size))
    return int(np.linalg.norm((ideal - gains) / np.where(units > 0, units, 1), axis=1).argmin())


def search_sets(
    uncertainty: Floats,
    volumes: Volumes,
    size: int,
    options: SearchOptions,
    rng: np.random.Generator,
    progress: Callable[[float], None] = lambda share: None,
) -> tuple[Ids, Front]:
    """The set at the knee, most uncertain first, and the front. The candidates come most uncertain first too."""
    if size >= len(uncertainty):
        everything = np.arange(len(uncertainty))
        return everything, Front(uncertainty.mean(keepdims=True), volumes.of(everything[np.newaxis]), 0)
    problem = _Sets(uncertainty, volumes, size)
    start = completed(np.full((options.population, size), -1), len(uncertainty), rng)
    start = start[list({key: row for row, key in enumerate(_keys(start))}.values())]
    rounds = options.generations + 1  # pymoo counts the first population
    # The sets are factored side by side, which is faster than sharing out each small matrix.
    with threadpool_limits(1, "blas"):
        algorithm = _Nsga2(
            pop_size=options.population,
            n_offsprings=options.offspring,
            sampling=problem.population(start, np.full(len(start), np.nan)),
            mating=_Breeding(options, rng),
            eliminate_duplicates=False,
        )
        algorithm.setup(problem, termination=("n_gen", rounds), seed=int(rng.integers(2**31)))
        while algorithm.has_next():
            algorithm.next()
            progress((algorithm.n_gen - 1) / rounds)
    gains = -algorithm.opt.get("F")
    order = np.argsort(gains[:, 0], kind="stable")
    front = Front(gains[order, 0], gains[order, 1], knee(gains[order], size, options.knee))
    return np.sort(algorithm.opt[order[front.knee]].X).astype(np.int64), front


def select_deepgd(pool: ImagePool, request: Request) -> Picks:
    """For images: Gini for uncertainty, and the features for diversity."""
    uncertainty = gini(pool.probabilities)
    ranked = pool.candidates[np.argsort(-uncertainty[pool.candidates], kind="stable")]
    if len(ranked) > (most := max(MOST_CANDIDATES, request.budget)):
        log.warning("deepgd searches only the %s most uncertain images.", f"{most:,}")
        ranked = ranked[:most]
    features = min_max_scaled(pool.evidence.features()[ranked])
    volumes = Volumes(features @ features.T)
    members, front = search_sets(
        uncertainty[ranked], volumes, request.budget, request.options, request.rng, request.progress
    )
    return Picks(ranked[members], front)
