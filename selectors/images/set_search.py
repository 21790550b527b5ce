"""The core of DeepGD: NSGA-II looks for a set that is both uncertain and diverse, of images or of scenarios."""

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

from ...scenarios.options import Options
from ...scenarios.variables import Floats
from .diversity import Volumes
from .pool import Front, Ids
from .set_operators import CrossoverKind, MutationKind, completed, crossed, mutated, tournament

Config.warnings["not_compiled"] = False


KneeScale = Literal["best", "range"]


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
