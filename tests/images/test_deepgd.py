from itertools import combinations
from typing import ClassVar

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import drive, make_space

from hairpin.harness.contract import GeneratorContract
from hairpin.selectors.genetic.deepgd import DeepGd
from hairpin.selectors.images.diversity import Volumes, geometric_diversity, min_max_scaled
from hairpin.selectors.images.set_search import (
    SearchOptions,
    completed,
    crossed,
    knee,
    mutated,
    search_sets,
    tournament,
)

FEATURES = min_max_scaled(np.random.default_rng(0).random((400, 600)) ** 4)


def volumes(features=FEATURES):
    return Volumes(features @ features.T)


def log_volume(members, features=FEATURES):
    return 2 * np.log(np.linalg.svd(features[members].astype(float), compute_uv=False)).sum()


def random_sets(count, size, candidates=400, seed=0):
    return completed(np.full((count, size), -1), candidates, np.random.default_rng(seed))


@pytest.mark.parametrize("size", [1, 7, 200])
def test_diversity_is_the_log_of_the_squared_volume(size):
    sets = random_sets(5, size)
    expected = pytest.approx([log_volume(members) for members in sets], rel=2e-4)
    assert volumes().of(sets) == expected
    assert geometric_diversity(FEATURES, list(sets)) == expected


def test_duplicates_and_too_few_features_still_rank_sets():
    flat = np.random.default_rng(0).random((400, 3)).astype(np.float32)
    flat[300:] = flat[300]
    varied, copies = volumes(flat).of(np.array([np.arange(100), np.arange(300, 400)]))
    assert -np.inf < copies < varied


@pytest.mark.parametrize(("kind", "doubted"), [("deepgd", 4), ("gini", 2), ("diversity", 200)])
def test_mutation_drops_whom_plain_determinants_would(kind, doubted):
    sets = random_sets(1 if kind == "diversity" else 6, 200)
    children, diversity = mutated(sets, kind, volumes(), 400, np.random.default_rng(1))
    gram = FEATURES.astype(float) @ FEATURES.T
    for before, after, stated in zip(sets, children, diversity, strict=True):
        rests = {m: before[before != m] for m in np.sort(before)[-doubted:]}
        without = {m: np.linalg.slogdet(gram[np.ix_(rest, rest)])[1] for m, rest in rests.items()}
        assert set(before) - set(after) == set(sorted(without, key=without.get)[-2:])
        assert stated == pytest.approx(log_volume(after), rel=2e-4)


def test_crossover_gives_one_child_the_uncertain_ends():
    first, second = np.tile([8, 0, 4, 2, 6], (20, 1)), np.tile([3, 9, 1, 7, 5], (20, 1))
    children = crossed(first, second, "deepgd", 10, np.random.default_rng(0))
    for high, low in zip(children[:20], children[20:], strict=True):
        cut = (high % 2 == 0).sum()
        assert 0 < cut < 5
        assert set(high) == {*[0, 2, 4, 6, 8][:cut], *[1, 3, 5, 7, 9][: 5 - cut]}
        assert set(low) == set(range(10)) - set(high)


@given(st.integers(1, 30), st.integers(1, 30), st.sampled_from(["deepgd", "simple"]), st.integers(0, 99))
def test_children_never_hold_an_image_twice(size, spare, kind, seed):
    candidates, rng = size + spare, np.random.default_rng(seed)
    first, second = np.split(random_sets(8, size, candidates, seed), 2)
    children, _ = mutated(
        crossed(first, second, kind, candidates, rng), kind, volumes(FEATURES[:60]), candidates, rng
    )
    assert all(len(set(child) & set(range(candidates))) == size for child in children)


def test_a_tournament_goes_by_dominance_then_crowding():
    rng, crowding = np.random.default_rng(0), np.array([1.0, 2.0])
    assert set(tournament(np.array([[0.0, 0], [0, 1]]), crowding, 9, rng)) == {0}
    assert set(tournament(np.array([[1.0, 0], [0, 1]]), crowding, 9, rng)) == {1}


def test_the_knee_is_not_decided_by_the_larger_axis():
    front = np.array([[0.2, 1000], [0.6, 990], [0.68, 930], [0.7, 800]])
    assert (knee(front, 100, "range"), knee(front, 100, "best")) == (1, 2)


def test_the_search_finds_the_front_that_listing_every_set_gives():
    uncertainty, features = np.linspace(0.9, 0.1, 14), FEATURES[:14, :8]
    every = np.array(list(combinations(range(14), 4)))
    gains = np.column_stack([uncertainty[every].mean(axis=1), [log_volume(s, features) for s in every]])
    best = [g for g in gains if not ((gains >= g - 1e-9).all(axis=1) & (gains > g + 1e-9).any(axis=1)).any()]
    options = SearchOptions(population=60, offspring=61, generations=60)
    members, front = search_sets(uncertainty, volumes(features), 4, options, np.random.default_rng(0))
    for gain in best:
        assert np.isclose(np.column_stack(front[:2]), gain, atol=0.02).all(axis=1).any()
    assert uncertainty[members].mean() == pytest.approx(front.uncertainty[front.knee])


def test_the_papers_operators_beat_the_simple_ones():
    def reached(**operators):
        options = SearchOptions(population=40, offspring=40, generations=25, **operators)
        _, front = search_sets(np.linspace(1, 0, 400), volumes(), 40, options, np.random.default_rng(0))
        return front.uncertainty.max()

    assert reached() > reached(crossover="simple", mutation="simple") + 0.1


class TestGenerator(GeneratorContract):
    generator = "deepgd"
    options: ClassVar = {"generations": 2, "candidates": 100}


def test_the_generator_gathers_at_the_edge_of_failure_and_spreads_along_it():
    space = make_space({name: {"min": 0.0, "max": 1.0} for name in "xyz"})
    outcomes = drive(DeepGd(space, 0), lambda scenario: {"gap": 0.85 - scenario["x"]}, 50)
    late = space.encode(outcome.scenario for outcome in outcomes[20:])
    assert (late[:, 0] > 0.7).mean() > 0.8  # 0.3 at random
    assert late[:, 1:].std(axis=0).min() > 0.2
