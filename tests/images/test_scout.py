import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import NearestNeighbors

from hairpin.harness import ImageInputs, select_images
from hairpin.selectors.images import likeness
from hairpin.selectors.images.scout import Suspects, steadied


def ids(inputs, budget, **options):
    return select_images(ImageInputs(**inputs), budget, **options).table["id"].to_numpy()


def test_scout_finds_more_mistakes_and_confusions_than_uncertainty_alone(from_file, truth):
    def found(method):
        labels, predicted = (column[ids(from_file, 100, method=method)] for column in truth)
        wrong = labels != predicted
        return np.array([wrong.sum(), len(set(zip(labels[wrong], predicted[wrong], strict=True)))])

    assert (found("scout") > np.maximum(found("gini"), found("maxp"))).all()


def test_scout_beats_the_published_deepgd_from_pixels_alone(data_dir):
    folder = data_dir / "images" / "mnist-lenet1"
    inputs = {"images": folder / "images-idx3-ubyte.gz", "probabilities": folder / "probabilities.npy"}
    faults = pd.read_csv(folder / "truth.csv")["fault"]
    picks = ids(inputs | {"features": "pixels"}, 500, exclude=folder / "exclude.txt")
    assert (
        np.array([faults[picks[:n]].nunique() for n in (100, 300, 500)]) > 1.15 * np.array([42, 74, 92])
    ).all()


def test_scout_learns_of_a_fault_that_only_labels_can_show(from_file, truth):
    """The model takes every 7 for a 1, and is sure of it. The neighbours of a 7 all agree."""
    labels, _ = truth
    np.save("sure.npy", 0.005 + 0.95 * np.eye(10)[np.where(labels == 7, 1, labels)])
    inputs, seen = from_file | {"probabilities": "sure.npy"}, np.arange(100)
    pd.DataFrame({"id": seen, "label": labels[seen]}).to_csv("round1.csv", index=False)
    pd.DataFrame({"id": seen}).to_csv("skipped.csv", index=False)
    taught, untaught = ids(inputs, 60, labelled="round1.csv"), ids(inputs, 60, exclude="skipped.csv")
    assert not set(taught) & set(seen)
    assert (labels[taught] == 7).sum() > 20 + (labels[untaught] == 7).sum()


@pytest.mark.parametrize("method", ["scout", "deepgd", "gini", "ats", "random"])
def test_copies_come_last_and_a_budget_may_exceed_the_features(from_file, tmp_path, method):
    for name in ("images", "probabilities"):
        np.save(f"{name}.npy", np.tile(np.load(from_file[name])[:40].T, 3).T)
    np.save("features.npy", np.tile(np.random.default_rng(0).random((40, 2)), (3, 1)))
    (tmp_path / "c.toml").write_text("[selectors.deepgd]\npopulation = 10\noffspring = 10\ngenerations = 3")
    inputs = {name: f"{name}.npy" for name in ("images", "probabilities", "features")}
    assert len(set(ids(inputs, 30, method=method, config="c.toml") % 40)) == 30
    whole = ids(inputs, 120, method=method, config="c.toml")
    assert sorted(whole) == list(range(120))
    assert len(set(whole[:40] % 40)) == 40


@pytest.mark.parametrize(("count", "classes"), [(1, 3), (2, 2), (5, 1), (30, 500)])
@pytest.mark.parametrize("blank", [False, True])
def test_scout_copes_with_tiny_and_featureless_pools(count, classes, blank):
    rng = np.random.default_rng(0)
    np.save("x.npy", rng.random((count, 6, 9, 3)) * (not blank))
    np.save("p.npy", rng.normal(size=(count, classes)) * 30)
    with np.errstate(invalid="raise", divide="raise"):
        picks = ids({"images": "x.npy", "probabilities": "p.npy", "features": "pixels"}, count)
    assert sorted(picks) == list(range(count))


def test_a_pick_explains_its_neighbours_and_most_those_with_its_confusion():
    angles = np.r_[0, 0.01, -0.01, np.linspace(0.2, 6, 50)]
    rivals = np.tile([0.0, 1.0, 0.0], (53, 1))
    rivals[2] = 0, 0, 1
    explained = Suspects(np.c_[np.cos(angles), np.sin(angles)], np.zeros(53, int), rivals).explained_by(0)
    assert explained[1] > 1.3 * explained[2] > 10 * explained[28]


def test_a_nudge_that_changes_the_meaning_is_left_out():
    own = np.tile([0.8, 0.2], (5, 1))
    shifted = np.tile([0.6, 0.4], (5, 1))
    assert steadied(own, [shifted, shifted, own[:, ::-1]]) == pytest.approx(np.tile([0.7, 0.3], (5, 1)))


@pytest.mark.parametrize(("compared", "recall"), [(10_000, 0.999), (600, 0.9)])
def test_neighbours_agree_with_scikit_learn(monkeypatch, compared, recall):
    monkeypatch.setattr(likeness, "_COMPARED", compared)
    monkeypatch.setattr(likeness, "_IMAGES_PER_REGION", 50)
    rng = np.random.default_rng(0)
    points = likeness.unit_rows(rng.normal(size=(3000, 5)))
    exact = NearestNeighbors(n_neighbors=5).fit(points).kneighbors(return_distance=False)
    assert (likeness.nearest_neighbours(points, 5, rng) == exact).mean() >= recall
