"""Scores, ids and classes are read in one way for a whole file, or refused with the flag that settles it."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.special import expit, log_softmax, softmax
from support import cli_json

from hairpin.harness import ImageInputs, find_faults, report_selection, select_images
from hairpin.harness.backends.image.meaning import as_probabilities, settle
from hairpin.harness.jobs.images.subject import Subject
from hairpin.scenarios import InputError

RNG = np.random.default_rng(0)
LOGITS = RNG.normal(0, 2, (24, 4))
CHANCES = softmax(LOGITS, axis=1)
TRUTH = LOGITS.argmax(axis=1)
PETS = ["cat", "dog", "owl", "target"]
RANKS, BEST = np.argsort(-CHANCES), -np.sort(-CHANCES)
LATENCY = RNG.uniform(20, 30, 24)


def saved(content, name="scores"):
    if isinstance(content, np.ndarray):
        np.save(f"{name}.npy", content)
        return f"{name}.npy"
    pd.DataFrame(content).to_csv(f"{name}.csv", index=False)
    return f"{name}.csv"


def titled(values, titles=PETS):
    return dict(zip(titles, values.T, strict=True))


def read(content, **options):
    np.save("x.npy", np.zeros((24, 4, 4), np.uint8))
    return Subject(ImageInputs("x.npy", probabilities=saved(content), **options))


@given(st.integers(4, 40), st.integers(2, 12), st.integers(0, 999))
def test_each_spelling_of_the_same_beliefs_reads_alike(rows, classes, seed):
    logits = np.random.default_rng(seed).normal(0, 2, (rows, classes))
    logits[0, 0] = -5
    chances = softmax(logits, axis=1)
    for scores in (logits, chances, 100 * chances, log_softmax(logits, axis=1), chances.round(4)):
        assert np.allclose(as_probabilities(scores, settle(scores, ""), ""), chances, atol=1e-3)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (titled(CHANCES) | {"latency_ms": LATENCY}, {}),
        ({"blur": LATENCY / 40} | titled(CHANCES) | {"correct": TRUTH % 2, "best": BEST[:, 0]}, {}),
        (titled(CHANCES) | {"wait": LATENCY / 4000}, {}),
        (titled(100 * CHANCES) | {"size": LATENCY}, {}),
        (titled(np.log(CHANCES)) | {"size": LATENCY}, {}),
        ({"size": LATENCY} | titled(LOGITS), {"classes": PETS}),
        (titled(CHANCES[:, ::-1], [f"p({pet})" for pet in PETS[::-1]]), {"classes": PETS}),
        (titled(CHANCES[:, ::-1], ["p3", "p2", "p1", "p0"]), {"classes": PETS}),
        ((255 * CHANCES).round().astype(np.uint8), {}),
        (CHANCES / 2, {"outputs": "probabilities"}),
        (LOGITS + 20, {"outputs": "logits"}),
    ],
)
def test_only_the_classes_scores_are_read(content, options):
    assert np.allclose(read(content, **options).probabilities, CHANCES, atol=0.005)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (LOGITS[:, 0], {}),
        (expit(LOGITS[:, 0]), {}),
        ({"prediction": expit(LOGITS[:, 0]), "label": TRUTH % 2}, {}),
        ({"p_cat": expit(-LOGITS[:, 0])}, {"classes": "cat,dog"}),
        (100 * expit(LOGITS[:, 0]), {"outputs": "percent"}),
        (np.log(expit(LOGITS[:, 0])), {"outputs": "log-probabilities"}),
    ],
)
def test_one_column_is_a_yes_or_no(content, options):
    assert np.allclose(read(content, **options).probabilities[:, 1], expit(LOGITS[:, 0]))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (titled(LOGITS) | {"latency_ms": LATENCY}, "'latency_ms'.*--classes"),
        (titled(LOGITS) | {"blur": LATENCY / 40}, "'blur'.*--classes"),
        (titled(LOGITS, [f"logit_{n}" for n in range(4)]) | {"tilt": LOGITS[::-1, 0]}, "'tilt'"),
        (np.c_[np.arange(24), LOGITS], "column 1 "),
        (np.c_[CHANCES, LATENCY], "column 5 "),
        (expit(LOGITS), "--outputs probabilities"),
        (np.r_[CHANCES[:12], LOGITS[12:]], "row 13 is not"),
        (np.log10(CHANCES), "base 10"),
        ((10 * LOGITS).astype(np.int8), "whole numbers.*--outputs"),
        (RANKS, "whole numbers"),
        (BEST[:, :3], "top classes"),
        (-np.sort(-LOGITS)[:, :3], "top classes"),
        ({"top1": RANKS[:, 0], "p1": BEST[:, 0], "top2": RANKS[:, 1], "p2": BEST[:, 1]}, "top classes"),
        ({"label": np.array(PETS)[TRUTH], "score": BEST[:, 0]}, "top classes"),
        ({"pred": TRUTH % 2, "prob": 0.5 + BEST[:, 0] / 2}, "top classes"),
        ({"predicted": TRUTH, "confidence": BEST[:, 0]}, "top classes"),
        (TRUTH % 2, "classes, not probabilities"),
        (100 * BEST[:, 0], "--outputs percent"),
        (np.log(BEST[:, 0]), "--outputs log-probabilities"),
    ],
)
def test_scores_that_could_mean_something_else_are_refused(content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)


def pictures(names):
    for level, name in enumerate(names):
        Path("images", name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (4, 4), level).save(Path("images", name))
    return names


def mistakes(scores, labels, **options):
    inputs = ImageInputs("images", probabilities=saved(scores), features="pixels", **options)
    found = find_faults(inputs, saved(labels, "labels"))
    return len(found.mistakes), len(found.table)


@pytest.mark.parametrize("pattern", ["{}.png", "{:04}.png", "shot_{}.png"])
def test_ids_that_are_the_numbers_in_file_names(pattern):
    scores = {"file": pictures([pattern.format(n) for n in range(1, 25)])} | titled(CHANCES)
    labels = pd.DataFrame({"id": range(1, 25), "label": TRUTH})
    assert mistakes(scores, labels) == (0, 24)  # 24 is no place
    with pytest.raises(InputError, match="--ids names or --ids places"):
        mistakes(scores, labels[:23])
    assert mistakes(scores, labels[:23], ids="names") == (0, 23)
    by_place = pd.DataFrame({"id": range(24), "label": TRUTH[np.argsort(scores["file"])]})
    assert mistakes(scores, by_place) == (0, 24)
    assert mistakes(scores, by_place[1:], ids="places") == (0, 23)


def test_rows_without_names_need_an_order_where_there_are_two():
    names = pictures([f"{n}.png" for n in range(24)])
    labels = {"photo": names[::-1], "label": TRUTH[::-1]}
    for scores in (CHANCES, titled(CHANCES)):
        with pytest.raises(InputError, match=r"row 3 may be 10\.png or 2\.png\. Give --order"):
            mistakes(scores, labels)
        assert mistakes(scores, labels, order="natural") == (0, 24)
    assert mistakes(CHANCES[np.argsort(names)], labels, order="text") == (0, 24)
    assert mistakes({"file": names} | titled(CHANCES), TRUTH, order="natural") == (0, 24)


def test_a_file_of_the_same_name_in_another_folder_is_another_file():
    names = pictures([f"test/{n:02}.png" for n in range(24)])
    assert mistakes(CHANCES, {"file": [f"/data/{name}" for name in names], "label": TRUTH}) == (0, 24)
    with pytest.raises(InputError, match=r"holds no image 'train/00\.png'"):
        mistakes(CHANCES, {"file": [name.replace("test", "train") for name in names], "label": TRUTH})


def test_the_column_of_labels_is_found_or_named():
    files = {"Filename": pictures([f"{n:05}.ppm" for n in range(24)]), "Width": 4}
    assert mistakes(CHANCES, files | {"ClassId": TRUTH}) == (0, 24)
    for more in ({}, {"label": TRUTH[::-1], "true_class": TRUTH}):
        with pytest.raises(InputError, match="--label-column"):
            mistakes(CHANCES, files | more | {"Sign": TRUTH})
        assert mistakes(CHANCES, files | more | {"Sign": TRUTH}, label_column="sign") == (0, 24)
    assert mistakes(CHANCES, np.eye(4)[TRUTH] * (np.arange(24) > 3)[:, np.newaxis]) == (0, 20)


@pytest.mark.parametrize("in_folders", [True, False])
def test_numbered_classes_that_the_model_has_in_the_order_of_text(in_folders):
    classes, places = sorted(map(str, range(12))), np.repeat(np.arange(12), 2)
    files = pictures(
        [f"{classes[p]}/{n:02}.png" if in_folders else f"{n:02}.png" for n, p in enumerate(places)]
    )
    scores = np.eye(12)[places] * 0.88 + 0.01
    by_place, by_name = ({"file": files, "label": own} for own in (places, np.array(classes)[places]))
    assert mistakes(scores, by_place) == (0, 24)
    with pytest.raises(InputError, match="--classes 0,1,10,11,2,3,4,5,6,7,8,9 "):
        mistakes(scores, by_name)
    for labels, kind in ((by_name, "names"), (by_place, "numbers")):
        assert mistakes(scores, labels, classes=classes, labels_are=kind) == (0, 24)
        if in_folders:
            assert mistakes(scores, labels, classes=classes) == (0, 24)
        else:
            with pytest.raises(InputError, match="--labels-are names or --labels-are numbers"):
                mistakes(scores, labels, classes=classes)


def test_labels_that_count_from_one():
    files = np.array(pictures([f"{n:02}.png" for n in range(24)]))
    some = {"file": files[TRUTH < 3], "label": TRUTH[TRUTH < 3] + 1}
    with pytest.raises(InputError, match="--classes 1,2,3,4 "):
        mistakes(CHANCES, some)
    assert mistakes(CHANCES, some, classes="1,2,3,4", labels_are="names") == (0, (TRUTH < 3).sum())
    assert mistakes(CHANCES, {"file": files, "label": TRUTH + 1}, classes="1,2,3,4") == (0, 24)


def test_a_report_reads_a_selection_as_it_was_made():
    np.save("x.npy", RNG.integers(0, 1024, (24, 4, 4)))
    options = {"images": "x.npy", "probabilities": saved(CHANCES), "classes": "3,2,1,0", "bits": 10}
    cli_json("images", "select", **options, method="gini", budget=9, out="picks.csv")
    picks = pd.read_csv("picks.csv")
    picks.assign(label=3 - TRUTH[picks["id"]]).to_csv("picks.csv", index=False)
    assert report_selection("picks.csv").headline == "The model is wrong on 0 of 9 labelled images."
    assert len(select_images(ImageInputs(**options), 15, method="gini", labelled="picks.csv").table) == 15
    np.save("x.npy", RNG.integers(0, 1024, (30, 4, 4)))
    with pytest.raises(InputError, match="picked from 24 images"):
        report_selection("picks.csv")
