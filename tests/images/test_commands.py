import json
import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import stats
from sklearn.metrics import homogeneity_score
from support import ROOT, cli, cli_json, write

from hairpin.harness import (
    ImageInputs,
    compare_selectors,
    find_faults,
    report_selection,
    retrain,
    select_images,
)
from hairpin.harness.jobs.images.compare import paired_tests
from hairpin.scenarios import InputError

QUICK = (
    '[selectors.quick]\nuse = "deepgd"\npopulation = 20\noffspring = 20\ngenerations = 30\nmutation = "gini"'
)


def test_a_selection_goes_out_and_comes_back_partly_labelled(from_file, truth, tmp_path):
    labels, predicted = truth
    config = write(tmp_path / "c.toml", QUICK)
    cli_json("images", "select", **from_file, budget=30, method="quick", config=config, out="picks.csv")
    picks = pd.read_csv("picks.csv")
    assert picks["label"].isna().all()
    assert picks["predicted"].tolist() == predicted[picks["id"]].tolist()
    assert "no label yet" in cli("images", "report", "picks.csv").stderr

    done = picks["id"][:18]
    picks.loc[:17, "label"] = labels[done]
    picks.to_csv("picks.csv", sep=";", decimal=",", index=False)
    result = cli("images", "report", "picks.csv", "--json")
    found, wrong = json.loads(result.stdout), done[labels[done] != predicted[done]]
    assert (found["labelled"], found["unlabelled"], found["mispredictions"]) == (18, 12, len(wrong))
    assert found["faults"] == len(set(zip(labels[wrong], predicted[wrong], strict=True))) > 0
    assert "not the model's" in result.stderr
    page = (tmp_path / "picks.html").read_text()
    assert page.count("<figure>") == len(wrong) + 12  # those without a label stay, to be labelled
    assert "Pareto front" in page

    filled = (tmp_path / "picks.csv").read_bytes()
    assert "holds labels" in cli("images", "select", **from_file, budget=5, out="picks.csv").stderr
    assert (tmp_path / "picks.csv").read_bytes() == filled
    rest = cli_json(
        "images", "select", **from_file, budget=1629, method="gini", labelled="picks.csv", out="2.csv"
    )
    assert set(rest["ids"]) == set(range(len(labels))) - set(done)
    assert len(rest["sheets"]) == 6
    cli_json("images", "select", **from_file, budget=3, method="gini", out="2.csv")
    assert [path.name for path in tmp_path.glob("2.sheet*")] == ["2.sheet.png"]


def test_names_stay_text_and_the_sheet_shows_the_right_images(photos, tmp_path):
    (photos / "p00.jpg").rename(photos / "=1+1<b>.jpg")
    np.save("p.npy", np.linspace(1, 3, 12)[:, np.newaxis] * [1, 0, -1])
    inputs = ImageInputs(photos, probabilities="p.npy", classes=["</script>", "=dog", "owl"])
    selection = select_images(inputs, 12, method="maxp", out="picks.csv")
    sheet = np.asarray(Image.open(selection.sheets[0]))
    assert [sheet[70:110, 30 + 122 * n : 100 + 122 * n].mean((0, 1)).argmax() for n in range(6)] == [
        0,
        1,
        2,
    ] * 2

    text = (tmp_path / "picks.csv").read_text()
    assert ",'=1+1<b>.jpg," in text
    write(tmp_path / "mailed.csv", text.replace(",\n", ",'=dog\n", 2))
    with pytest.raises(InputError, match="Give --images"):
        report_selection("mailed.csv")
    found = report_selection("mailed.csv", images=photos, out="r")
    assert found.faults[["label", "predicted", "ids"]].to_numpy().tolist() == [["=dog", "</script>", [0, 1]]]
    assert "=dog → &lt;/script&gt;" in found.report.read_text()
    assert found.report.read_text().count("</script>") == found.report.read_text().count("<script")
    assert "<b>" not in found.report.read_text()


@pytest.mark.extra
def test_clustering_recovers_planted_faults(tmp_path):
    """Four looks, of which two share a confusion, and one look that is confused in two ways."""
    pytest.importorskip("umap")
    rng, planted = np.random.default_rng(0), np.arange(120) % 6
    look, label = np.array([0, 1, 2, 3, 3, 0])[planted], np.array([1, 1, 2, 1, 2, 0])[planted]
    np.save("x.npy", rng.random((120, 8, 8)))
    np.save("f.npy", rng.normal(size=(4, 60))[look] + rng.normal(0, 0.3, (120, 60)))
    np.save("p.npy", np.tile([0.8, 0.1, 0.1], (120, 1)))
    np.save("y.npy", label)
    found = find_faults(
        ImageInputs("x.npy", probabilities="p.npy", features="f.npy"), "y.npy", out="faults.csv"
    )
    faults = pd.read_csv("faults.csv")["fault"]
    assert found.grouping == "clusters"
    assert faults[planted == 5].isna().all()
    assert homogeneity_score(planted[faults >= 0], faults[faults >= 0]) > 0.99
    assert (faults >= 0).sum() >= 85
    assert 5 <= len(found.faults) <= 20
    assert "Fault 4" in (tmp_path / "faults.html").read_text()


def test_a_comparison_scores_what_select_would_pick(from_file, truth, tmp_path):
    labels, predicted = truth
    faults = pd.Series(labels * 10 + predicted).where(labels != predicted)
    pd.DataFrame({"label": labels, "fault": faults}).to_csv("truth.csv", index=False)
    inputs = ImageInputs(**from_file)
    select_images(inputs, 80, method="gini", out="mine.csv")
    result = compare_selectors(
        inputs, "truth.csv", "20,80", methods="maxp,random,mine.csv", repetitions=5, out="c"
    )
    runs = result.runs.set_index(["method", "budget", "repetition"])
    for name, method, budget in (("random", "random", 80), ("maxp", "maxp", 20), ("mine.csv", "gini", 20)):
        count = faults[select_images(inputs, budget, method=method, seed=3).table["id"]].nunique()
        assert runs.loc[(name, budget, 3), ["faults", "fdr"]].tolist() == [
            count,
            count / min(budget, faults.nunique()),
        ]
    summary = pd.read_csv("c/summary.csv").set_index(["method", "budget"])
    assert summary.loc[("maxp", 80), ["overlap", "fdr_sd"]].tolist() == [1, 0]
    assert summary.loc[("random", 80), "overlap"] < 0.6
    assert f">{summary.loc[('random', 80), 'faults']:.2f} [" in (tmp_path / "c" / "report.html").read_text()
    printed = cli(
        "images", "compare", **from_file, labels="truth.csv", budget=20, methods="gini,random"
    ).stdout
    assert "Wilcoxon" in printed


def test_wilcoxon_equals_scipys_and_repeats_of_one_result_are_no_evidence():
    noisy = np.random.default_rng(0).normal(7, 3, 12)
    scores = pd.DataFrame(
        {"steady": 10.0, "lower": 9.0, "noisy": noisy, "budget": 1, "repetition": range(12)}
    )
    runs = scores.melt(["budget", "repetition"], var_name="method", value_name="faults")
    pairs = paired_tests(runs, ["faults"]).set_index(["a", "b"])
    p = stats.wilcoxon(10 - noisy).pvalue
    assert pairs.loc[("steady", "noisy"), ["p", "p_holm"]].tolist() == pytest.approx([p, 3 * p])
    assert pairs.loc[("steady", "lower"), ["n", "significant"]].tolist() == [1, False]


@pytest.mark.extra
def test_retraining_gains_from_a_selection_and_not_from_more_training_alone(from_model, digits, truth):
    training = digits / "training.npz"
    inputs = ImageInputs(**from_model, training=training)
    options = {"training_labels": training, "repetitions": 1, "steps": 150, "learning_rate": 0.03}
    result = retrain(inputs, digits / "labels.npy", 100, methods="scout", **options)
    gains = result.summary.set_index("method")
    assert result.held_out == len(truth[0]) // 2
    assert result.before["unselected"] == pytest.approx((truth[0] == truth[1]).mean(), abs=0.03)
    assert result.before["transformed"] < result.before["unselected"]
    for kind in ("gain_unselected", "gain_transformed"):
        assert gains.loc["scout", kind] > max(gains.loc["(no selection)", kind], 0) + 0.04


@pytest.mark.extra
def test_retraining_takes_an_earlier_selection_and_never_scores_on_it(from_model, digits):
    pd.DataFrame({"id": range(1000)}).to_csv("mine.csv", index=False)
    options = {"labels": digits / "labels.npy", "budget": 1000, "steps": 2, "repetitions": 1}
    assert 250 < cli_json("images", "retrain", **from_model, **options, methods="mine.csv")["held_out"] < 400
    assert "held out" in cli("images", "retrain", **from_model, **options, methods="gini").stderr


@pytest.mark.extra
def test_the_fashion_example():
    pytest.importorskip("torch")
    data = Path("/usr/share/datasets/fashion-mnist")
    if not data.is_dir():
        pytest.skip("needs Debian's dataset-fashion-mnist")
    paths = runpy.run_path(str(ROOT / "examples" / "fashion.py"))["write"](Path("fashion"), data)
    del paths["labels"]
    cli_json("images", "select", "--trust-model", **paths, method="gini", budget=100, out="picks.csv")
    assert (
        pd.read_csv("picks.csv")["predicted"].isin(["Shirt", "Pullover", "Coat", "T-shirt", "Dress"]).mean()
        > 0.6
    )


def test_features_never_fall_back_on_pixels(from_file, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    del from_file["features"]
    result = cli("images", "select", budget=5, out="o.csv", **from_file)
    assert (result.exit_code, "[images]" in result.stderr, "--features pixels" in result.stderr) == (
        2,
        True,
        True,
    )
    assert cli_json("images", "select", budget=5, out="o.csv", method="gini", **from_file)["features"] is None
    result = cli("images", "select", budget=5, out="o.csv", images=from_file["images"], model="resnet18")
    assert (result.exit_code, "[images]" in result.stderr) == (2, True)
