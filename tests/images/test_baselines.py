from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import gaussian_kde

from hairpin.harness.jobs.images.methods import KINDS
from hairpin.selectors.images.black_box import greedy_gains, intervals
from hairpin.selectors.images.pool import Activations, ImagePool, Request
from hairpin.selectors.images.white_box import distance_surprise, likelihood_surprise


def picked(method, probabilities, budget, candidates=None, evidence=None, **options):
    count = len(probabilities)
    pool = ImagePool(
        probabilities, np.arange(count) if candidates is None else candidates, np.full(count, -1), evidence
    )
    kind = KINDS[method]
    return kind.select(pool, Request(budget, np.random.default_rng(0), kind.options(**options))).rows


@pytest.mark.parametrize(
    ("subject", "method", "published", "slack"),
    [
        ("fashion-lenet4", "gini", [39, 67, 91], 0),
        ("fashion-lenet4", "maxp", [39, 72, 99], 0),
        ("mnist-lenet1", "gini", [28, 60, 79], 0),
        ("mnist-lenet1", "maxp", [41, 73, 91], 0),
        ("fashion-lenet4", "ats", [32, 69, 90], 7),
        ("mnist-lenet1", "ats", [40, 72.6, 89.1], 7),
    ],
)
def test_baselines_find_the_known_numbers_of_faults(data_dir, subject, method, published, slack):
    folder = data_dir / "images" / subject
    faults = pd.read_csv(folder / "truth.csv")["fault"]
    rows = picked(
        method, np.load(folder / "probabilities.npy").astype(float), 500, np.flatnonzero(faults != -1)
    )
    assert [faults[rows[:budget]].nunique() for budget in (100, 300, 500)] == pytest.approx(
        published, abs=slack
    )


def test_gini_and_maxp_differ_as_their_formulas_do():
    probabilities = np.array([[0.9, 0.05, 0.05], [0.5, 0.5, 0.0], [0.6, 0.2, 0.2]])
    assert picked("gini", probabilities, 3).tolist() == [2, 1, 0]
    assert picked("maxp", probabilities, 3).tolist() == [1, 2, 0]


def test_ats_covers_around_where_the_ray_meets_the_edge():
    starts, ends = intervals(np.array([0.4]), np.array([[0.2, 0.1, 0.3]]))
    # (0.4, 0.2, 0.1) projects to (0.5, 0.3, 0.2).
    assert (starts[0, 0], ends[0, 0]) == pytest.approx((0.4 - 0.005 * 0.49, 0.4 + 0.005 * 0.49))


def test_ats_gains_equal_a_plain_greedy_search_on_a_grid():
    rng = np.random.default_rng(0)
    starts = rng.integers(0, 9000, (25, 3))
    ends = starts + rng.integers(1, 1000, starts.shape)
    covers = ((starts[..., None] <= np.arange(10_000)) & (np.arange(10_000) < ends[..., None])).reshape(
        25, -1
    )
    expected = np.zeros(25)
    while (gains := covers.sum(axis=1) / 10_000).max() > 0.001:
        expected[gains.argmax()] = gains.max()
        covers = covers & ~covers[gains.argmax()]
    assert greedy_gains(starts / 10_000, ends / 10_000) == pytest.approx(expected)


@pytest.mark.parametrize("classes", [2, 3, 200])
def test_ats_puts_the_confident_last(classes):
    probabilities = np.random.default_rng(0).dirichlet(np.ones(classes), 40)
    probabilities[:10] = np.eye(classes)[0]
    assert set(picked("ats", probabilities, 40)[-10:]) == set(range(10))


def inside(neurons, predicted=None):
    neurons = np.array(neurons, dtype=float)
    return Activations(neurons, (neurons.shape[1],), neurons, predicted)


def test_coverage_takes_what_adds_most():
    tested = inside([[2, 2, 2, 0.5], [2, 2, 0.5, 0.5], [0.5, 0.5, 0.5, 1.2], [-1, -1, -1, -1]])
    evidence = SimpleNamespace(
        activations=lambda: tested, training_activations=lambda: inside([[0] * 4, [1] * 4])
    )
    blank = np.zeros((4, 2))
    assert picked("nc", blank, 4, evidence=evidence).tolist() == [0, 2, 1, 3]
    assert picked("snac", blank, 4, evidence=evidence).tolist() == [0, 2, 1, 3]
    assert picked("nbc", blank, 4, evidence=evidence).tolist() == [3, 0, 2, 1]
    assert picked("nbc", blank, 3, evidence=evidence, deviations=1.0).tolist() == [3, 0, 1]


def test_lsa_equals_scipys_density_and_survives_a_dead_neuron():
    rng = np.random.default_rng(0)
    seen, traces = rng.normal(size=(200, 4)) @ rng.normal(size=(4, 4)), rng.normal(size=(30, 4))
    assert likelihood_surprise(seen, traces) == pytest.approx(-gaussian_kde(seen.T).logpdf(traces.T))
    assert np.isfinite(likelihood_surprise(seen * [1, 1, 1, 0], traces)).all()


def test_dsa_is_the_ratio_of_two_distances():
    training = inside([[0, 0], [10, 0], [0, 4]], np.array([0, 0, 1]))
    tested = inside([[0, 1], [3, 8], [5, 5]], np.array([0, 1, 2]))
    assert distance_surprise(training, tested) == pytest.approx([1 / 4, 5 / 4, np.inf])
