import gzip
import os
import pickle
import struct

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.special import softmax
from support import cli, cli_json, write

from hairpin.harness.backends.image.labels import Classes, read_ids, read_labels
from hairpin.harness.backends.image.matching import Matcher
from hairpin.harness.backends.image.sources import open_images
from hairpin.harness.jobs.images.subject import ImageInputs, Subject
from hairpin.scenarios import InputError

RNG = np.random.default_rng(0)
COLOUR = RNG.integers(0, 256, (6, 10, 12, 3), dtype=np.uint8)
LOGITS = RNG.normal(0, 2, (12, 3))
CHANCES = softmax(LOGITS, axis=1)
NAMES = [f"p{number:02}.{'png' if number % 2 else 'jpg'}" for number in range(12)]


def everything(path, size=None):
    images = open_images(path)
    return images.read(images.readable, size or images.shape[:2], images.shape[2]) * 255


def refusal(*arguments, **options):
    result = cli("images", *arguments, **options)
    assert result.exit_code == 2, result.output
    return result.stderr


@pytest.mark.parametrize(
    "stored",
    [
        COLOUR,
        COLOUR / 255,
        COLOUR.astype(np.float32),
        COLOUR.transpose(0, 3, 1, 2),
        COLOUR.astype("u2") * 257,
    ],
)
def test_arrays_of_any_scale_and_layout_read_alike(stored):
    np.save("a.npy", stored)
    np.savez_compressed("a.npz", labels=np.arange(6), images=stored)
    assert np.allclose(everything("a.npy"), COLOUR, atol=1e-3)
    assert np.allclose(everything("a.npz"), COLOUR, atol=1e-3)


@pytest.mark.parametrize("packed", [bytes, gzip.compress])
def test_idx_is_read_and_a_cut_file_is_refused(tmp_path, packed):
    content = packed(struct.pack(">4I", 0x803, 6, 10, 12) + COLOUR[..., 0].tobytes())
    (tmp_path / "whole").write_bytes(content)
    (tmp_path / "cut").write_bytes(content[:-50])
    assert np.allclose(everything("whole")[..., 0], COLOUR[..., 0], atol=1e-3)
    with pytest.raises(InputError, match="cut short"):
        open_images("cut")


@pytest.mark.parametrize("size", [(5, 7), (25, 20)])
def test_an_array_is_resized_as_pillow_resizes_a_file(size):
    np.save("a.npy", COLOUR)
    expected = [Image.fromarray(one).resize(size[::-1], Image.Resampling.BILINEAR) for one in COLOUR]
    assert np.allclose(everything("a.npy", size), np.array(expected), atol=1.01)


def test_files_are_read_as_a_viewer_shows_them(tmp_path):
    grey = COLOUR[0, ..., 0]
    turned = Image.Exif()
    turned[0x0112] = 6  # to be shown a quarter turn clockwise
    Image.fromarray(np.rot90(COLOUR[0])).save("a-exif.png", exif=turned)
    Image.fromarray(grey).save("b-grey.PNG")
    Image.fromarray(grey.astype(np.uint16) * 257).save("c-deep.png")
    Image.new("RGBA", (30, 7), (0, 0, 200, 0)).save("d-clear.png")
    Image.new("CMYK", (9, 9), (0, 255, 255, 0)).save("e-red.jpg")
    write(tmp_path / "._a-exif.png", "what a Mac leaves behind")
    upright, plain, deep, clear, red = everything(tmp_path)
    assert np.allclose(upright, COLOUR[0], atol=1e-3)
    assert np.allclose(plain, grey[..., np.newaxis], atol=1e-3)
    assert np.allclose(deep, plain)
    assert np.allclose(clear, 255)
    assert np.allclose(red, (255, 0, 0), atol=3)


def test_an_unreadable_image_is_named_and_the_other_ids_stay(photos):
    np.save("p.npy", CHANCES)
    order = np.argsort(CHANCES.max(axis=1)).tolist()
    options = {"images": photos, "probabilities": "p.npy", "method": "maxp", "out": photos / "picks.csv"}
    assert cli_json("images", "select", budget=12, **options)["ids"] == order
    spoilt = photos / NAMES[order[0]]
    spoilt.write_bytes(spoilt.read_bytes()[:200])
    result = cli("images", "select", budget=11, **options)  # the contact sheet now lies among the images
    assert f"{spoilt.name} is skipped" in result.stderr
    picks = pd.read_csv(photos / "picks.csv")
    assert picks["id"].tolist() == order[1:]
    assert picks["file"].tolist() == [NAMES[image] for image in order[1:]]


def test_an_image_with_too_many_pixels_is_skipped_undecoded(photos, monkeypatch, caplog):
    monkeypatch.setattr("hairpin.scenarios.limits.IMAGE_PIXELS", 22 * 30)
    assert open_images(photos).readable.tolist() == [image for image in range(12) if image % 4 < 3]
    assert "over 660 pixels" in caplog.text


def table(values=CHANCES, names=NAMES):
    return (
        pd.DataFrame(values, columns=["cat", "dog", "owl"]).assign(File=names).sample(frac=1, random_state=0)
    )


@pytest.mark.parametrize(
    "save",
    [
        lambda path: table().to_csv(path, index=False),
        lambda path: table(LOGITS).to_csv(path),
        lambda path: table(CHANCES * 100).to_csv(path, sep=";", decimal=",", index=False, encoding="utf-16"),
        lambda path: table(names=[f"C:\\data\\{name.upper()}" for name in NAMES]).to_csv(path, index=False),
        lambda path: table(names=[name[:3] for name in NAMES]).set_index("File").to_csv(path, header=False),
        lambda path: table().drop(columns="File").to_csv(path, index_label="id"),
        lambda path: table().drop(columns="File").to_csv(path),
        lambda path: pd.DataFrame(CHANCES).to_csv(path, index=False),
        lambda path: np.savetxt(path, LOGITS, delimiter=","),
        lambda path: np.savetxt(path, CHANCES),
    ],
)
def test_probabilities_find_their_images(photos, save):
    save("scores.csv")
    assert np.allclose(Subject(ImageInputs(photos, probabilities="scores.csv")).probabilities, CHANCES)


def test_columns_go_by_name_where_the_classes_are_named(photos):
    table()[["owl", "File", "cat", "dog"]].to_csv("scores.csv", index=False)
    inputs = ImageInputs(photos, probabilities="scores.csv", classes="Cat,Dog,Owl")
    assert np.allclose(Subject(inputs).probabilities, CHANCES)


def test_labels_and_exclusions_find_their_images(photos, tmp_path):
    matcher, classes = Matcher(open_images(photos)), Classes(["cat", "dog", "owl"])
    labels = write(tmp_path / "l.csv", "id;file;Label\n0;p07.png; OWL\n1;p02.jpg;1.0\n2;p03.png;\n")
    assert read_labels(labels, matcher, classes).classes.tolist() == [-1, -1, 1, -1, -1, -1, -1, 2, *[-1] * 4]
    assert read_ids(labels, matcher).tolist() == [7, 2, 3]
    assert read_ids(write(tmp_path / "x.txt", "# seen\np05.png\n\n3\n8, 9\n"), matcher).tolist() == [
        5,
        3,
        8,
        9,
    ]
    assert read_ids(write(tmp_path / "x.txt", ""), matcher).tolist() == []
    with pytest.raises(InputError, match=r"line 2: 'oul' is not a class.*Did you mean 'owl'"):
        read_labels(write(labels, "file,label\np07.png,oul\n"), matcher, classes)
    with pytest.raises(InputError, match="second, different label"):
        read_labels(write(labels, "id,label\n1,owl\n1,cat\n"), matcher, classes)
    with pytest.raises(InputError, match="run from 0 to 11"):
        read_ids(write(tmp_path / "x.txt", "12"), matcher)


@pytest.mark.parametrize(
    ("scores", "options", "cause"),
    [
        (CHANCES[:11], {}, "has 11 rows, but"),
        (np.where(np.arange(12)[:, np.newaxis] == 4, np.nan, CHANCES), {}, "p04.jpg holds NaN"),
        (CHANCES, {"budget": 13}, "more than the 12 images"),
        (CHANCES, {"budget": 0}, "1 or more"),
        (CHANCES, {"classes": "a,b"}, "names 2 classes, but the model has 3"),
        (CHANCES, {"method": "ginni"}, "Did you mean 'gini'"),
        (CHANCES, {"method": "nc"}, "Give --model"),
        (CHANCES, {"method": "dsa"}, "Give --training"),
        (CHANCES, {"out": "p.npy"}, "would overwrite"),
        (np.arange(12) % 3, {}, "classes, not probabilities"),
    ],
)
def test_bad_input_names_its_cause(photos, scores, options, cause):
    np.save("p.npy", scores)
    given = {"images": photos, "probabilities": "p.npy", "budget": 3, "out": "o.csv", "features": "pixels"}
    assert cause in refusal("select", **given | options)


class Trap:
    def __reduce__(self):
        return os.mkdir, ("sprung",)


@pytest.mark.parametrize("flag", ["images", "probabilities", "features", "exclude", "labelled"])
@pytest.mark.parametrize("name", ["trap.npy", "trap.npz", "trap.pkl"])
def test_no_data_file_is_unpickled(from_file, tmp_path, flag, name):
    np.save("trap.npy", np.array([Trap()]))
    np.savez("trap.npz", np.array([Trap()]))
    (tmp_path / "trap.pkl").write_bytes(pickle.dumps(Trap()))
    assert "pickle" in refusal("select", budget=3, out="o.csv", **from_file | {flag: name})
    assert not (tmp_path / "sprung").exists()
