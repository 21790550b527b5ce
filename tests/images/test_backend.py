import numpy as np
import pytest
from PIL import Image
from support import cli, cli_json, write

from hairpin import harness
from hairpin.harness.backends.image.conditions import CONDITIONS, under
from hairpin.harness.contract import BackendContract

IMAGE = np.random.default_rng(0).uniform(0.3, 0.6, (40, 40, 3)).astype(np.float32)


@pytest.fixture
def backend(digits, from_model):
    return f"image:{digits}/conditions.toml"


@pytest.mark.parametrize(
    ("conditions", "expected"),
    [
        ({}, IMAGE),
        ({"brightness": 0.2}, IMAGE + 0.2),
        ({"contrast": 0.0}, IMAGE.mean()),
        ({"rotation": 90}, np.rot90(IMAGE)),
        ({"shift_x": 0.1}, np.pad(IMAGE, ((0, 0), (4, 0), (0, 0)), mode="edge")[:, :40]),
        ({"shift_y": -0.05}, np.pad(IMAGE, ((0, 2), (0, 0), (0, 0)), mode="edge")[2:]),
    ],
)
def test_conditions_equal_their_closed_forms(conditions, expected):
    assert np.allclose(under(IMAGE, conditions, 0), expected, atol=1e-5)


@pytest.mark.parametrize("name", ["blur", "noise", "fog", "rain"])
def test_more_of_a_condition_changes_more_and_the_seed_settles_how(name):
    top = CONDITIONS[name].usual[1]
    changes = [np.abs(under(IMAGE, {name: share * top}, 1) - IMAGE).mean() for share in (0, 0.5, 1, 2)]
    assert changes[0] == 0
    assert (np.diff(changes) > 0).all()
    assert np.array_equal(under(IMAGE, {name: top}, 1), under(IMAGE, {name: top}, 1))


@pytest.mark.extra
class TestContract(BackendContract):
    @pytest.fixture(autouse=True)
    def _name_the_backend(self, backend):
        self.backend = backend


@pytest.mark.parametrize("generator", ["art", "rbst", "surrogate-ga", "deepgd"])
@pytest.mark.extra
def test_generators_run_on_images_unchanged(backend, truth, generator):
    tests = harness.run(generator, backend=backend, tests=10, out="run", report=False).tests
    assert len(tests) == 10
    assert (
        tests["expected"].tolist() == truth[0][tests["image"]].tolist() == truth[1][tests["image"]].tolist()
    )
    assert (tests["status"] == "violation").tolist() == (tests["predicted"] != tests["expected"]).tolist()


@pytest.mark.extra
def test_replay_writes_the_very_picture_that_fails(backend, from_model, tmp_path):
    tests = harness.run("random", backend=backend, tests=40, out="run", report=False).tests
    failed = tests[tests["status"] == "violation"].iloc[0]
    assert cli_json("replay", "run", failed["test"])["matches"]
    (picture,) = tmp_path.rglob("*input.png")
    np.save("again.npy", np.asarray(Image.open(picture))[np.newaxis])
    again = harness.select_images(
        harness.ImageInputs("again.npy", from_model["model"]), 1, method="gini"
    ).table
    assert int(again["predicted"][0]) == failed["predicted"] != failed["expected"]


@pytest.mark.extra
def test_without_labels_a_changed_prediction_is_the_violation(photos, tmp_path):
    pytest.importorskip("torch")
    body = "from torch import nn\ndef make(): return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())"
    write(tmp_path / "net.py", body)
    config = """images = "photos"
        model = "python:net.py:make"
        only = ["p04.jpg", 5]
        conditions = { brightness = [-1, 0] }"""
    write(tmp_path / "c.toml", config)
    tests = harness.run("art", backend="image:c.toml", tests=12, out="run", report=False).tests
    assert tests["expected"].tolist() == tests["image"].map({"p04.jpg": 1, "p05.png": 2}).tolist()
    assert set(tests["status"][tests["brightness"] < -0.7]) == {"violation"}
    assert set(tests["status"][tests["brightness"] > -0.3]) == {"pass"}


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ("[conditions]\nfogg = [0, 1]", "Did you mean 'fog'"),
        ("[conditions]\nblur = [-1, 0.1]", "Keep it from 0 to 0.5"),
        ("only = [99999]", "not an id"),
        ("resize = 12", "failed on an input of shape"),
        ("lables = 'x'", "Did you mean 'labels'"),
    ],
)
@pytest.mark.extra
def test_a_wrong_config_is_explained(backend, digits, more, cause):
    config = write(digits / "wrong.toml", (digits / "conditions.toml").read_text() + more)
    result = cli("run", backend=f"image:{config}", generator="random", tests=1)
    assert (result.exit_code, cause in result.stderr) == (2, True), result.stderr
