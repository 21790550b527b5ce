"""The DeepGD paper's two LeNets, rebuilt from their published weights."""

import os
from collections import OrderedDict
from pathlib import Path

import numpy as np
import torch
from torch import nn


def _lenet(name: str) -> nn.Module:
    """Takes pixels from 0 to 1, less 0.5."""
    with np.load(Path(os.environ["HAIRPIN_DATA"], "images", name, "weights.npz")) as stored:
        weights = {key: torch.tensor(stored[key]) for key in stored}
    layers: OrderedDict[str, nn.Module] = OrderedDict()
    for layer in sorted({key.partition(".")[0] for key in weights}):
        outputs, inputs = weights[f"{layer}.weight"].shape[:2]
        if layer.startswith("conv"):
            layers[layer] = nn.Conv2d(inputs, outputs, 5, padding=2)
            layers[f"after_{layer}"] = nn.Sequential(nn.ReLU(), nn.MaxPool2d(2))
        else:
            layers[f"before_{layer}"] = nn.Flatten() if layer == "fc1" else nn.ReLU()
            layers[layer] = nn.Linear(inputs, outputs)
    network = nn.Sequential(layers)
    network.load_state_dict(weights)
    return network


def fashion_lenet4() -> nn.Module:
    return _lenet("fashion-lenet4")


def mnist_lenet1() -> nn.Module:
    return _lenet("mnist-lenet1")
