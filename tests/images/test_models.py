import textwrap
from itertools import count

import numpy as np
import pytest
from PIL import Image
from scipy.special import expit, softmax
from support import cli, cli_json, write

from hairpin.harness import run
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
    numbers = count()

    def written(body):
        source = f"import torch\nfrom torch import nn\n\ndef make():\n{textwrap.indent(body, '    ')}\n"
        return f"python:{write(tmp_path / f'net{next(numbers)}.py', source)}:make"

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
    loaded, batch = (
        subject("m.pt2", mean=0, std=1, trust_model=True),
        torch.tensor(PIXELS).permute(0, 3, 1, 2) / 255,
    )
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
        ("raise OSError('no weights')", r"no weights \(net0.py, line 5\)"),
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
        subject(write(tmp_path / name, "junk"), trust_model=True)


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


def returning(function, expression):
    """A model whose output is this expression of z, the channels' means."""
    forward = f"    def forward(self, x):\n        z = x.mean((2, 3))\n        return {expression}"
    return function(f"class Net(nn.Module):\n{forward}\nreturn Net()")


@pytest.mark.parametrize(
    "expression",
    [
        "z.softmax(1)",
        "z.log_softmax(1)",
        "100 * z.softmax(1)",
        "(255 * z.softmax(1)).round().to(torch.uint8)",
        "z.argmax(1), z.softmax(1)",
        "z.argmax(1).float(), z, z.softmax(1), x, None",
        "{'features': x.flatten(1), 'logits': z}",
    ],
)
def test_every_form_of_output_gives_the_same_probabilities(function, expression):
    assert np.allclose(subject(returning(function, expression)).probabilities, EXPECTED, atol=0.004)


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("z.argmax(1)", "classes, not probabilities"),
        ("(z[:, 0] > 0).float()", "classes, not probabilities"),
        ("z.softmax(1).topk(2)", "top classes"),
        ("z.softmax(1).topk(2).values", "top classes"),
        ("z.topk(3).indices", "whole numbers"),
        ("z.softmax(1).max(1)", "top class's score alone"),
        ("(10 * z).clamp(-128, 127).to(torch.int8)", "--outputs logits"),
        ("x.flatten(1), z", "--model-output: 0, 1"),
    ],
)
def test_an_output_that_does_not_score_every_class_is_refused(function, expression, cause):
    with pytest.raises(InputError, match=cause):
        subject(returning(function, expression))


def test_the_user_names_the_output(function):
    found = subject(returning(function, "x.flatten(1), z"), model_output=1)
    assert np.allclose(found.probabilities, EXPECTED, atol=1e-5)


@pytest.mark.parametrize("expression", ["z[:, 0]", "z[:, :1].sigmoid()", "z[:, 0] > 0, z[:, 0]"])
def test_logits_that_look_like_probabilities_on_every_image_are_still_logits(function, expression):
    logits = PIXELS[..., 0].mean(axis=(1, 2)) / 255
    found = subject(returning(function, expression), mean=0, std=1)
    assert np.allclose(found.probabilities[:, 1], expit(logits), atol=1e-5)


def test_a_program_that_could_run_code_is_not_opened_until_it_is_trusted(torch, monkeypatch, tmp_path):
    monkeypatch.setattr(torch.export, "load", lambda path: (tmp_path / "opened").touch())
    np.save("x.npy", PIXELS)
    options = {"images": "x.npy", "model": write(tmp_path / "m.pt2", "?"), "budget": 1, "out": "o.csv"}
    config = write(tmp_path / "c.toml", 'images = "x.npy"\nmodel = "m.pt2"\n')
    assert "--trust-model" in cli("images", "select", **options).stderr
    assert "trust_model = true" in cli("doctor", backend="image:c.toml").stderr
    assert "--trust-model" in cli("images", "select", **options | {"model": "timm:local-dir:."}).stderr
    assert not (tmp_path / "opened").exists()
    cli("images", "select", "--trust-model", **options)
    (tmp_path / "opened").unlink()
    write(config, config.read_text() + "trust_model = true")
    cli("doctor", backend="image:c.toml")
    assert (tmp_path / "opened").exists()


@pytest.mark.parametrize("crop_mode", ["center", "squash", "border"])
@pytest.mark.parametrize("source", ["photos", "x.npy"])
def test_a_timm_model_gets_timms_own_preprocessing(torch, photos, monkeypatch, crop_mode, source):
    timm = pytest.importorskip("timm")
    facts = {"crop_mode": crop_mode, "crop_pct": 0.8, "interpolation": "bicubic", "input_size": (3, 32, 32)}
    module = timm.create_model("test_resnet", pretrained_cfg_overlay=facts).eval()
    monkeypatch.setattr(timm, "create_model", lambda *args, **options: module)
    found = subject("timm:test_resnet", mean=None, std=None)
    images = open_images(source)
    pictures = map(Image.open, sorted(photos.iterdir())) if images.names else map(Image.fromarray, PIXELS)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(module))
    expected = torch.stack(list(map(transform, pictures)))
    assert np.allclose(found.model.prepared(found.model.read(images, images.readable)), expected, atol=1e-5)
    with torch.no_grad():
        chances = Subject(ImageInputs(source, "timm:test_resnet")).probabilities
        assert np.allclose(chances, module(expected).softmax(1), atol=1e-6)


def linear_onnx(weights, bias, outputs):
    """On grey images of 8 by 8, with some of the outputs z (logits), p (probabilities) and label."""
    onnx = pytest.importorskip("onnx")
    make = onnx.helper
    nodes = [
        make.make_node("Flatten", ["x"], ["f"]),
        make.make_node("Gemm", ["f", "w", "b"], ["z"]),
        make.make_node("Softmax", ["z"], ["p"], axis=1),
        make.make_node("ArgMax", ["z"], ["label"], axis=1, keepdims=0),
    ]
    ends = [make.make_tensor_value_info(name, 7 if name == "label" else 1, None) for name in outputs]
    values = [onnx.numpy_helper.from_array(np.float32(v), name) for name, v in (("w", weights), ("b", bias))]
    graph = make.make_graph(nodes, "g", [make.make_tensor_value_info("x", 1, ["n", 1, 8, 8])], ends, values)
    onnx.save(make.make_model(graph, opset_imports=[make.make_opsetid("", 13)], ir_version=8), "m.onnx")


def greys(*levels):
    np.save("x.npy", np.array([np.full((8, 8), level) for level in levels], np.uint8))
    return np.array(levels) / 255


def test_onnx_probabilities_beside_a_label():
    shares = greys(40, 120, 130, 200)
    linear_onnx(np.tile([0, 20 / 64], (64, 1)), [0, -10], ["label", "p"])
    assert Subject(ImageInputs("x.npy", "m.onnx")).probabilities[:, 1] == pytest.approx(
        expit(20 * shares - 10), abs=1e-5
    )


def test_the_margin_of_one_logit_is_that_logit_on_every_image(tmp_path):
    logits = 10 * greys(131, 134, 137, 145, 210) - 5
    linear_onnx(np.full((64, 1), 10 / 64), [-5], ["z"])
    write(tmp_path / "y.txt", "1\n" * 5)
    write(
        tmp_path / "c.toml",
        'images = "x.npy"\nmodel = "m.onnx"\nlabels = "y.txt"\nconditions = { noise = 0 }',
    )
    tests = run("random", backend="image:c.toml", tests=5, out="run", report=False).tests
    assert tests["margin"].tolist() == pytest.approx(logits[tests["image"]], abs=1e-4)
    assert set(tests["status"]) == {"pass"}


@pytest.mark.parametrize("more", ["", 'labels = "y.txt"', "only = [0]"])
def test_a_model_with_one_answer_cannot_be_tested(tmp_path, more):
    """This one divides by 255 itself."""
    greys(40, 120, 130, 200)
    linear_onnx(np.tile([0, 20 / 64 / 255], (64, 1)), [0, -10], ["p"])
    write(tmp_path / "y.txt", "0\n0\n1\n1\n")
    config = write(tmp_path / "c.toml", f'images = "x.npy"\nmodel = "m.onnx"\n{more}\n')
    for result in (
        cli("run", backend="image:c.toml", generator="random", tests=3),
        cli("doctor", backend="image:c.toml"),
    ):
        assert (result.exit_code, "preprocessing" in result.output) == (3, True), result.output
    write(config, config.read_text() + "std = 0.00392157")
    assert cli("doctor", backend="image:c.toml").exit_code == 0


def test_one_stray_answer_does_not_make_a_model_testable(tmp_path):
    greys(*range(59), 255)
    linear_onnx(np.tile([0, 20 / 64], (64, 1)), [0, -10], ["p"])
    write(tmp_path / "c.toml", 'images = "x.npy"\nmodel = "m.onnx"\nlabels = "y.npy"')
    np.save("y.npy", np.arange(60) > 9)
    assert cli("doctor", backend="image:c.toml").exit_code == 3
    np.save("y.npy", np.arange(60) == 59)
    assert cli("doctor", backend="image:c.toml").exit_code == 0


def test_retraining_a_model_that_gives_probabilities_equals_that_of_its_logits(function):
    layers = "torch.manual_seed(0)\nreturn nn.Sequential(nn.Flatten(), nn.Linear(144, 3), {})"
    tuned = []
    for last in ("nn.Identity()", "nn.Softmax(1)"):
        model = subject(function(layers.format(last))).model
        batch = model.prepared(PIXELS.astype(np.float32) / 255), np.arange(7) % 3
        tuned.append(model.network.tuned([batch] * 3, 3, 1e-3, model.meaning).module[1].weight.detach())
        assert model.meaning == ("logits" if last == "nn.Identity()" else "probabilities")
    assert np.allclose(*tuned, atol=1e-4)
