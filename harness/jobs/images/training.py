"""Fine-tuning a copy of the model under test."""

import copy
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from ....scenarios.errors import InputError
from ....selectors.images.pool import Ids
from ...backends.image.models import Model
from ...backends.image.sources import Images
from ...backends.image.torch_models import TorchNetwork, logits_in
from ...plugins.user_code import describe_failure


class Examples(NamedTuple):
    images: Images
    ids: Ids
    labels: Ids
    per_step: int


def trainable(model: Model) -> TorchNetwork:
    network = model.network
    if (
        not isinstance(network, TorchNetwork)
        or not network.trainable
        or not list(network.module.parameters())
    ):
        raise InputError(
            f"--model {model.spec}: cannot be trained. Give python:FILE:FUNCTION for a module with parameters, "
            "or a timm name."
        )
    return network


def retrained(
    model: Model,
    sources: Sequence[Examples],
    steps: int,
    rate: float,
    seed: int,
    advance: Callable[[float], None],
) -> Model:
    """Adam, with a rate that falls to zero. Each source has its own random stream, so that two runs with
    one seed see the same training images, and differ only in the selection.
    """
    network = TorchNetwork(copy.deepcopy(trainable(model).module))
    module = network.module
    # It stays in evaluation mode: the selected images are untypical, and would skew batch norm's statistics.
    parameters = [p for p in module.parameters() if p.requires_grad] or list(
        module.requires_grad_().parameters()
    )
    optimiser = torch.optim.Adam(parameters, rate)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    streams = np.random.default_rng(seed).spawn(len(sources))
    for step in range(steps):
        batches, labels = [], []
        for source, rng in zip(sources, streams, strict=True):
            drawn = rng.integers(len(source.ids), size=source.per_step)
            batches.append(source.images.read(source.ids[drawn], model.size, model.channels))
            labels.append(source.labels[drawn])
        targets = torch.from_numpy(np.concatenate(labels)).to(network.device)
        try:
            logits = logits_in(module(network.tensor(model.prepared(np.concatenate(batches)))))
            optimiser.zero_grad()
            _loss(logits.reshape(len(targets), -1), targets).backward()
        except RuntimeError as error:
            raise InputError(
                f"--model {model.spec}: training failed with {describe_failure(error)}."
            ) from None
        optimiser.step()
        schedule.step()
        advance((step + 1) / steps)
    tuned = copy.copy(model)
    tuned.network = network
    return tuned


def _loss(logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    if logits.shape[1] == 1:
        return binary_cross_entropy_with_logits(logits[:, 0], targets.to(logits.dtype))
    return cross_entropy(logits, targets)
