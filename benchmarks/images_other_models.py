"""scout beside its rivals on three models trained here, with faults as `images faults` clusters them."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import torch
from _common import print_table
from _images import fashion, subject_files
from torch import nn
from torch.nn import functional

from hairpin.harness import ImageInputs, compare_selectors
from hairpin.harness.backends.image.arrays import read_array

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--methods", default="scout,maxp,gini,ats")
parser.add_argument("--budget", default="100,300")
parser.add_argument("--seeds", type=int, default=1)
parser.add_argument("--pool", type=int, default=5000)
arguments = parser.parse_args()
torch.manual_seed(1)


def tensors(images: Path, labels: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
    return torch.tensor(read_array(images, ()))[:, None] / 255, torch.tensor(labels).long()


def on_clutter(images: torch.Tensor) -> torch.Tensor:
    """In a random colour, on a patchy coloured ground: here look-alikes say far less than the model knows."""
    ground = functional.interpolate(torch.rand(len(images), 3, 4, 4), 28, mode="bilinear")
    ink = 0.9 - 0.8 * (ground.mean((2, 3), keepdim=True) > 0.5) + 0.3 * torch.randn(len(images), 3, 1, 1)
    return ground * (1 - images) + ink.clamp(0, 1) * images


def convolutions(*widths: int) -> nn.Module:
    pairs = [(widths[at], widths[at + 1]) for at in range(len(widths) - 1)]
    blocks = [nn.Sequential(nn.Conv2d(*pair, 3, 2, 1), nn.BatchNorm2d(pair[1]), nn.ReLU()) for pair in pairs]
    return nn.Sequential(*blocks, nn.Flatten(), nn.LazyLinear(10))


def trained(network: nn.Module, images: torch.Tensor, labels: torch.Tensor, steps: int) -> nn.Module:
    network(images[:2])
    optimiser = torch.optim.Adam(network.parameters(), 2e-3)
    for drawn in torch.randint(len(images), (steps, 64)):
        optimiser.zero_grad()
        functional.cross_entropy(network(images[drawn] - 0.5), labels[drawn]).backward()
        optimiser.step()
    return network.eval()


folder, path = subject_files("mnist-lenet1")
digits = tensors(path, pd.read_csv(folder / "truth.csv")["label"].to_numpy())
clothes, clothes_labels = tensors(fashion("train-images"), read_array(fashion("train-labels"), ()))
SUBJECTS = {
    "MNIST, a small CNN": (convolutions(1, 8, 16), *digits, 60),
    "Fashion-MNIST, an MLP": (
        nn.Sequential(nn.Flatten(), nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 10)),
        *(clothes, clothes_labels, 1500),
    ),
    "Fashion-MNIST on coloured clutter, a CNN": (
        convolutions(3, 16, 32, 48),
        *(on_clutter(clothes), clothes_labels, 1500),
    ),
}
for title, (network, images, labels, steps) in SUBJECTS.items():
    pool, rest = slice(arguments.pool), slice(arguments.pool, None)
    network = trained(network, images[rest], labels[rest], steps)
    with TemporaryDirectory() as scratch, torch.no_grad():
        logits = network(images[pool] - 0.5)
        files = {name: Path(scratch, f"{name}.npy") for name in ("images", "logits", "labels")}
        for file, values in zip(files.values(), (images[pool], logits, labels[pool]), strict=True):
            np.save(file, values.numpy())
        inputs = ImageInputs(files["images"], probabilities=files["logits"])
        result = compare_selectors(
            inputs, files["labels"], arguments.budget, methods=arguments.methods, repetitions=arguments.seeds
        )
    accuracy = (logits.argmax(1) == labels[pool]).float().mean()
    print_table(
        [f"{title}: {accuracy:.1%} right, {result.total_faults} faults", f"Found at {arguments.budget}"],
        [
            [name, " / ".join(f"{n:g}" for n in own["faults"])]
            for name, own in result.summary.groupby("method")
        ],
    )
