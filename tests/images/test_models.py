import sys
import textwrap

import numpy as np
import pytest
from PIL import Image
from scipy.special import softmax
from support import cli, cli_json, write

from hairpin.harness.backends.image.matching import Matcher
from hairpin.harness.backends.image.sources import open_images
from hairpin.harness.jobs.images.features import features_of
from hairpin.harness.jobs.images.subject import ImageInputs, Subject
from hairpin.scenarios import InputError

pytestmark = pytest.mark.extra

PIXELS = np.random.default_rng(0).integers(0, 256, (7, 6, 8, 3), dtype=np.uint8)
MEAN, STD = [0.1, 0.5, 0.3], [0.5, 0.1, 0.2]
# Each model here gives the mean of each channel as that class's logit.
EXPECTED = softmax((PIXELS.mean(axis=(1, 2)) / 255 - MEAN) / STD, axis=1)
CHANNEL_MEANS = "return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout())"


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def function(torch, tmp_path):
    def written(body):
        source = f"import torch\nfrom torch import nn\n\ndef make():\n{textwrap.indent(body, '    ')}\n"
        return f"python:{write(tmp_path / 'net.py', source)}:make"

    return written


def subject(model, **options):
    np.save("x.npy", PIXELS)
    return Subject(ImageInputs("x.npy", model, **{"mean": MEAN, "std": "0.5,0.1,0.2"} | options))


def onnx_file(shape, axes):
    onnx = pytest.importorskip("onnx")
    make = onnx.helper
    ends = ([make.make_tensor_value_info(name, 1, dims)] for name, dims in (("x", shape), ("y", None)))
    graph = make.make_graph(
        [make.make_node("ReduceMean", ["x"], ["y"], axes=axes, keepdims=0)], "means", *ends
    )
    onnx.save(make.make_model(graph, opset_imports=[make.make_opsetid("", 13)], ir_version=8), "m.onnx")
    return "m.onnx"


def test_a_torch_function_gets_normalised_images(function):
    assert np.allclose(subject(function(CHANNEL_MEANS)).probabilities, EXPECTED, atol=1e-5)


@pytest.mark.parametrize(("shape", "axes"), [(["n", 3, "h", "w"], [2, 3]), ([4, 6, 8, 3], [1, 2])])
def test_onnx_in_either_layout_and_with_a_fixed_batch(shape, axes):
    assert np.allclose(subject(onnx_file(shape, axes)).probabilities, EXPECTED, atol=1e-5)


def test_an_exported_program_equals_its_module_inside_and_out(torch):
    nn = torch.nn
    module = nn.Sequential(
        nn.Conv2d(3, 2, 3), nn.ReLU(), nn.Conv2d(2, 1, 3), nn.Flatten(), nn.Linear(8, 3)
    ).eval()
    torch.export.save(torch.export.export(module, (torch.zeros(3, 3, 6, 8),)), "m.pt2")
    loaded, batch = subject("m.pt2", mean=0, std=1), torch.tensor(PIXELS).permute(0, 3, 1, 2) / 255
    with torch.no_grad():
        assert np.allclose(loaded.probabilities, module(batch).softmax(1), atol=1e-5)
        assert loaded.activations().layer_sizes == (2, 8, 3)
        assert np.allclose(loaded.activations().neurons[:, :2], module[:2](batch).mean((2, 3)), atol=1e-5)
        assert np.allclose(loaded.activations().trace, module[:4](batch), atol=1e-5)


def test_a_folder_of_colour_images_of_mixed_sizes(function, photos):
    found = Subject(ImageInputs(photos, function(CHANNEL_MEANS)))
    assert found.predicted.tolist() == [0, 1, 2] * 4


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("return nn.Sequential(nn.Flatten(), nn.Linear(75, 2))", r"shape \(2, 3, 6, 8\).*give --resize"),
        ("return nn.Identity()", "a row of logits"),
        ("return 3", "must return a torch module"),
        ("raise OSError('no weights')", r"no weights \(net.py, line 5\)"),
        ("return nn.Sequential(nn.Flatten(), nn.Threshold(99, torch.nan))", "returned NaN"),
    ],
)
def test_a_wrong_model_is_explained(function, body, cause):
    with pytest.raises(InputError, match=cause):
        subject(function(body))


def test_a_stated_size_is_named_and_resizing_mends_it():
    with pytest.raises(InputError, match="takes images of 12x16, but these are 6x8"):
        subject(onnx_file(["n", 3, 12, 16], [2, 3]))
    assert np.allclose(subject("m.onnx", resize="12x16").probabilities, EXPECTED, atol=0.01)


@pytest.mark.parametrize("name", ["m.onnx", "m.pt2", "m.pth"])
def test_a_damaged_or_pickled_model_file_is_refused(torch, tmp_path, name):
    with pytest.raises(InputError, match=name):
        subject(write(tmp_path / name, "junk"))


def test_wrong_preprocessing_is_suspected(from_model):
    options = from_model | {"method": "gini", "budget": 5, "out": "o.csv"}
    assert "preprocessing" not in cli("images", "select", **options).stderr
    assert "preprocessing may be wrong" in cli("images", "select", std=255, **options).stderr


@pytest.mark.parametrize("method", ["scout", "dsa", "lsa", "nc", "nbc", "snac"])
def test_methods_that_call_the_model(from_model, digits, truth, method):
    options = {"method": method, "training": digits / "training.npz", "budget": 60, "out": "o.csv"}
    picks = cli_json("images", "select", **from_model, **options)["ids"]
    wrong = truth[0] != truth[1]
    assert len(set(picks)) == 60
    assert method not in ("scout", "dsa") or wrong[picks].mean() > 3 * wrong.mean()


def test_the_base_install_falls_back_on_pixels_and_says_what_to_install(from_file, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    del from_file["features"]
    result = cli("images", "select", "--json", budget=5, out="o.csv", **from_file)
    assert '"features": "pixels"' in result.stdout
    assert "[images]" in result.stderr
    result = cli("images", "select", budget=5, out="o.csv", images=from_file["images"], model="resnet18")
    assert (result.exit_code, "[images]" in result.stderr) == (2, True)


def test_resnet_features_equal_timms_and_are_cached_until_the_images_change(resnet, torch, monkeypatch):
    import timm

    grey = np.random.default_rng(0).integers(0, 256, (5, 48, 48), dtype=np.uint8)
    np.save("x.npy", grey)
    features, name = features_of(Matcher(open_images("x.npy")), None)
    network = timm.create_model("resnet18.a1_in1k", pretrained=True, features_only=True).eval()
    mean, std = (torch.tensor(network.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std"))
    with torch.no_grad():
        expected = network((torch.tensor(grey)[:, None] / 255 - mean) / std)[3].flatten(1)
    assert name == "resnet18.a1_in1k"
    assert np.allclose(features, expected, atol=1e-3)

    monkeypatch.setattr(timm, "create_model", lambda *args, **kwargs: 1 / 0)
    assert np.array_equal(features_of(Matcher(open_images("x.npy")), "resnet18")[0], features)
    np.save("x.npy", grey[::-1])
    with pytest.raises(InputError, match="cannot be loaded"):
        features_of(Matcher(open_images("x.npy")), "resnet18")


def test_vgg16_gives_the_papers_4608_values(torch, monkeypatch):
    timm = pytest.importorskip("timm")
    create = timm.create_model
    with torch.device("meta"):  # no weights: they are half a gigabyte
        network = create("vgg16", features_only=True, out_indices=(4,))
        assert network(torch.zeros(1, 3, 48, 48))[0].numel() == 4608
    asked = []

    def untrained(name, out_indices=None, **options):
        asked.append((name, out_indices))
        with torch.device("meta"):
            return create(name, features_only=True, out_indices=out_indices or range(6)).to_empty(
                device="cpu"
            )

    monkeypatch.setattr(timm, "create_model", untrained)
    np.save("x.npy", PIXELS[:2])
    assert features_of(Matcher(open_images("x.npy")), "VGG-16")[0].shape == (2, 4608)
    assert asked[-1] == ("vgg16.tv_in1k", (4,))


def test_a_timm_model_knows_a_real_photograph(resnet, tmp_path):
    from sklearn.datasets import load_sample_image

    for name in ("china.jpg", "flower.jpg"):
        Image.fromarray(load_sample_image(name)).save(name)
    found = Subject(ImageInputs(tmp_path, "timm:resnet18.a1_in1k"))
    assert {663, 698, 832} & set(np.argsort(-found.probabilities[0])[:5])  # monastery, palace, stupa
    assert 985 in np.argsort(-found.probabilities[1])[:5]  # daisy
    assert found.features().shape == (2, 256 * 9 + 512)
