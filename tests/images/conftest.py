import runpy

import numpy as np
import pytest
from PIL import Image
from support import ROOT


@pytest.fixture(scope="session", autouse=True)
def _own_cache_and_no_downloads(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HAIRPIN_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("HF_HUB_OFFLINE", "1")
        yield


@pytest.fixture(scope="session")
def digits(tmp_path_factory):
    """The folder that the digits example writes."""
    folder = tmp_path_factory.mktemp("digits")
    runpy.run_path(str(ROOT / "examples" / "digits.py"))["write"](folder)
    return folder


@pytest.fixture
def from_file(digits):
    """The flags, or inputs, for the digits on the base install."""
    return {
        "images": digits / "images.npy",
        "probabilities": digits / "probabilities.npy",
        "features": "pixels",
    }


@pytest.fixture
def from_model(digits):
    pytest.importorskip("torch")
    return {
        "images": digits / "images.npy",
        "model": f"python:{ROOT}/examples/digits.py:model",
        "features": "pixels",
    }


@pytest.fixture
def truth(digits):
    """Each digit's label, and the model's prediction."""
    return np.load(digits / "labels.npy"), np.load(digits / "probabilities.npy").argmax(axis=1)


@pytest.fixture
def photos(tmp_path):
    """Twelve colour images of mixed sizes; image i is mostly of channel i % 3."""
    folder, rng = tmp_path / "photos", np.random.default_rng(0)
    folder.mkdir()
    for number in range(12):
        pixels = rng.integers(0, 60, (20 + number % 4, 30, 3), dtype=np.uint8)
        pixels[..., number % 3] += 20 + 14 * number
        Image.fromarray(pixels).save(folder / f"p{number:02}.{'png' if number % 2 else 'jpg'}")
    return folder


@pytest.fixture(scope="session")
def resnet():
    pytest.importorskip("torch")
    hub = pytest.importorskip("huggingface_hub")
    if not isinstance(hub.try_to_load_from_cache("timm/resnet18.a1_in1k", "model.safetensors"), str):
        pytest.skip("needs ResNet-18's weights in the cache, which `make test` fetches where it can")
