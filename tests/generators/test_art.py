from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.spatial.distance import cdist
from support import make_space

from hairpin.harness.contract import contract_space
from hairpin.scenarios import InputError, load_space
from hairpin.scenarios.geometry import distances, embedding
from hairpin.selectors.art import Art, ArtMirror, Dmart, Mdart, Mirror, Neighbours, distanced, filtered
from hairpin.selectors.random_choice import RandomChoice

SQUARE = make_space({"x": {"min": 0.0, "max": 1.0}, "y": {"min": 0.0, "max": 1.0}})
PAIRS = make_space({name: {"min": 1, "max": 10_000, "integer": True} for name in "xy"})
NOTHING = np.empty((0, 2))


def asked(method, space, count, seed=0, **options):
    return space.encode(method(space, seed, options=options).ask(count))


def is_maximally_distanced(points):
    gaps = cdist(points, points)
    return all(gaps[i, :i].min() >= gaps[i:, :i].min(axis=1).max() - 1e-9 for i in range(1, len(points)))


@given(st.integers(0, 1000))
def test_distance_reorders_as_the_paper_defines(seed):
    points = np.random.default_rng(seed).random((25, 2))
    ordered = np.array(list(islice(distanced(iter(points), Neighbours(SQUARE, NOTHING), SQUARE, 25), 25)))
    assert sorted(map(tuple, ordered)) == sorted(map(tuple, points))
    assert is_maximally_distanced(ordered)


@given(st.integers(0, 1000))
def test_filter_keeps_the_farthest(seed):
    earlier, points = np.split(np.random.default_rng(seed).random((14, 2)), [4])
    kept = list(islice(filtered(iter(points), Neighbours(SQUARE, earlier), 3, 10), 3))
    assert np.array_equal(kept, points[np.argsort(-cdist(points, earlier).min(axis=1))[:3]])


@given(st.integers(2, 30), st.booleans())
def test_the_mirror_images_of_the_source_cover_every_value_once(size, ordered):
    space = make_space(
        {"v": {"min": 3, "max": size + 2, "integer": True} if ordered else {"values": list(range(size))}}
    )
    mirror = Mirror(space)
    sources = np.unique(mirror.fold(space.enumerate()), axis=0)
    assert len(sources) <= (size + 1) // 2
    assert sorted(map(tuple, mirror.mirrored(iter(sources), np.random.default_rng(0)))) == list(
        map(tuple, space.enumerate())
    )


def test_the_papers_test_sets():
    mirrored, mdart, dmart = (asked(method, PAIRS, 1000) for method in (ArtMirror, Mdart, Dmart))
    for points in (mirrored, mdart):
        assert points[::2, 0].max() <= 5000
        assert np.array_equal(points[1::2], points[::2] + np.array([5000, 0]))
    assert sorted(map(tuple, mdart)) == sorted(map(tuple, dmart)) == sorted(map(tuple, mirrored))
    assert is_maximally_distanced(dmart[:150])
    assert is_maximally_distanced(mdart[:300:2])


def test_mirroring_a_deciding_variable_still_reaches_what_depends_on_it():
    space = load_space("driving")
    points = asked(ArtMirror, space, 600, mirror=["road_type"])
    tasks = points[points[:, 0] == 3, -1]
    assert stats.chisquare(np.bincount(tasks.astype(int), minlength=3)).pvalue > 0.01
    with pytest.raises(InputError, match="Did you mean 'road_type'"):
        ArtMirror(space, 0, options={"mirror": ["roadtype"]})


@pytest.mark.parametrize("method", [Dmart, Mdart])
def test_a_session_may_outlast_the_set_size(method):
    def widest_gap(points):
        return cdist(np.random.default_rng(0).random((2000, 2)), points).min(axis=1).max()

    assert widest_gap(asked(method, SQUARE, 60, size=40)) < np.mean(
        [widest_gap(asked(RandomChoice, SQUARE, 60, s)) for s in range(5)]
    )


def test_art_hits_a_block_sooner_than_random():
    rng, first = np.random.default_rng(0), []
    for seed in range(20):
        points = asked(Art, SQUARE, 300, seed)
        for corner in rng.uniform(0, 0.9, (30, 2)):
            first.append(((points >= corner) & (points < corner + 0.1)).all(axis=1).argmax() + 1)
    assert np.mean(first) < 0.78 / 0.01


def test_the_embedding_keeps_distances():
    space = contract_space("mixed")
    points = space.sample(np.random.default_rng(0), 30)
    assert cdist(embedding(space, points), embedding(space, points)) == pytest.approx(
        distances(space, points, points)
    )


def test_approximate_neighbours_stay_near_the_exact_ones():
    points, queries = np.split(np.random.default_rng(0).random((3100, 2)), [3000])
    neighbours = Neighbours(SQUARE, points[:2900])
    neighbours.distance(queries)
    for point in points[2900:]:
        neighbours.add(point)
    ratios = neighbours.distance(queries) / cdist(queries, points).min(axis=1)
    assert 1 - 1e-9 <= ratios.min() <= ratios.max() <= 1.5
