"""Models in torch: loaded, run, traced and fine-tuned. Importing this takes seconds, so it happens late."""

import copy
import logging
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy
from torch.overrides import TorchFunctionMode

from ....scenarios.errors import InputError, require_extra, suggestion
from ....selectors.images.pool import Ids, Matrix
from ...plugins.user_code import describe_failure, load_object
from .networks import Network, Outputs, in_fixed_batches
from .stated import Meaning

_SAFE_WEIGHTS = "model.safetensors"
_LEAST_PROBABILITY = 1e-7


def best_device() -> Any:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def _tensors_in(output: Any) -> dict[str, Any]:
    """By name, or by place where they have none."""
    if not isinstance(output, Mapping):
        parts = output if isinstance(output, tuple | list) else [output]
        output = dict(zip(getattr(output, "_fields", range(len(parts))), parts, strict=True))
    return {str(name): part for name, part in output.items() if torch.is_tensor(part)}


def _as_array(tensor: Any) -> np.ndarray:
    return (tensor.float() if tensor.is_floating_point() else tensor).detach().cpu().numpy()


class _LayerInputs(TorchFunctionMode):
    """Notes what each layer with weights takes in. Unlike hooks, this also sees inside an exported program."""

    def __init__(self) -> None:
        super().__init__()
        self.seen: list[Any] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "").partition(".")[0]
        if name in ("conv2d", "convolution"):
            self.seen.append(args[0].mean(dim=(2, 3)))
        elif name in ("linear", "addmm"):
            taken = args[name == "addmm"]
            self.seen.append(taken.reshape(len(taken), -1, taken.shape[-1]).mean(dim=1))
        return func(*args, **(kwargs or {}))


class TorchNetwork(Network):
    def __init__(self, module: Any, fixed_batch: int | None = None, trainable: bool = True) -> None:
        self.device = best_device()
        self.module = module.to(self.device)
        self.trainable = trainable and bool(list(module.parameters()))
        self._fixed_batch = fixed_batch
        self._kind = next((p.dtype for p in module.parameters() if p.is_floating_point()), torch.float32)

    def tensor(self, batch: Matrix) -> Any:
        # A module's `view` needs the plain layout.
        return (
            torch.from_numpy(batch).to(self.device, self._kind).clone(memory_format=torch.contiguous_format)
        )

    def _scores(self, batch: Matrix) -> Any:
        return _tensors_in(self.module(self.tensor(batch)))[self.output].reshape(len(batch), -1)

    def __call__(self, batch: Matrix) -> Outputs:
        def run(part: Matrix) -> Outputs:
            return {name: _as_array(one) for name, one in _tensors_in(self.module(self.tensor(part))).items()}

        with torch.no_grad():
            return in_fixed_batches(run, batch, self._fixed_batch)

    def neurons(self, batch: Matrix) -> Outputs:
        def run(part: Matrix) -> Outputs:
            with _LayerInputs() as inputs:
                scores = self._scores(part)
            layers = [layer for layer in inputs.seen if len(layer) == len(part)]
            if not layers:
                raise InputError("The white-box methods find no convolution or linear layer in this model.")
            layers = [*(layers[1:] or layers), scores]  # the first takes in the image itself
            return {str(depth): _as_array(layer.float()) for depth, layer in enumerate(layers)}

        with torch.no_grad():
            return in_fixed_batches(run, batch, self._fixed_batch)

    def tuned(
        self, batches: Iterable[tuple[Matrix, Ids]], steps: int, rate: float, meaning: Meaning
    ) -> "TorchNetwork":
        # It stays in evaluation mode: selected images are untypical, and would skew batch norm's statistics.
        tuned = copy.copy(self)
        tuned.module = module = copy.deepcopy(self.module)
        chosen = [p for p in module.parameters() if p.requires_grad]
        optimiser = torch.optim.Adam(chosen or module.requires_grad_().parameters(), rate)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
        for inputs, labels in batches:
            optimiser.zero_grad()
            _loss(tuned._scores(inputs), torch.from_numpy(labels).to(self.device), meaning).backward()
            optimiser.step()
            schedule.step()
        return tuned


def _loss(scores: torch.Tensor, targets: torch.Tensor, meaning: Meaning) -> torch.Tensor:
    if meaning in ("probabilities", "percent"):
        scores = (scores / (100 if meaning == "percent" else 1)).clamp_min(_LEAST_PROBABILITY).log()
    if scores.shape[1] > 1:
        return cross_entropy(scores, targets)
    logits = scores if meaning == "logits" else scores.exp().logit(_LEAST_PROBABILITY)
    return binary_cross_entropy_with_logits(logits[:, 0], targets.to(logits.dtype))


def from_function(reference: str) -> TorchNetwork:
    function = load_object(reference, "function")
    try:
        module = function()
    except (Exception, SystemExit) as error:
        raise InputError(
            f"python:{reference}: failed with {describe_failure(error)}. Mend that first."
        ) from None
    if not isinstance(module, torch.nn.Module):
        raise InputError(
            f"python:{reference}: returned {type(module).__name__}. It must return a torch module."
        )
    return TorchNetwork(module.eval())


def exported(path: Path) -> TorchNetwork:
    noisy = logging.getLogger("torch.export")
    level = noisy.level
    noisy.setLevel(logging.CRITICAL)  # it prints a traceback before it raises
    try:
        program = torch.export.load(path)
        (name,) = program.graph_signature.user_inputs
        example = next(node for node in program.graph.nodes if node.name == name).meta["val"]
        batch, channels, height, width = (side if isinstance(side, int) else None for side in example.shape)
    except Exception as error:
        raise InputError(
            f"{path}: is not an exported program with one input of shape (N, C, H, W) ({error}). "
            "Write it with torch.export.save."
        ) from None
    finally:
        noisy.setLevel(level)
    network = TorchNetwork(program.module(), batch, trainable=False)
    network.channels, network.size = channels, (height, width) if height and width else None
    return network


def _has_safe_weights(name: str) -> bool:
    """For a model outside timm's own list. Without this file, timm would fall back on a pickle."""
    source, _, place = name.partition(":")
    if source == "local-dir":
        return Path(place, _SAFE_WEIGHTS).is_file()
    repository, _, revision = place.partition("@")
    try:
        require_extra("images", "huggingface_hub").hf_hub_download(
            repository, _SAFE_WEIGHTS, revision=revision or None
        )
    except Exception:
        return False
    return True


def pretrained(name: str, flag: str, remedy: str, trusted: bool, **options: Any) -> Any:
    """A timm model. Its weights are downloaded once; after that no network is needed."""
    timm = require_extra("images", "timm")
    if ":" in name and not trusted and not _has_safe_weights(name):
        raise InputError(
            f"{flag} {name}: no {_SAFE_WEIGHTS} can be had for it, and other weights would be unpickled, which can "
            "run code. If you trust its maker, give --trust-model."
        )
    if ":" not in name and not timm.is_model(name):
        raise InputError(
            f"{flag} {name}: is no file and no timm model. {suggestion(name, timm.list_models())} {remedy}"
        )
    try:
        hub_id = None if ":" in name else timm.get_pretrained_cfg(name, allow_unregistered=False).hf_hub_id
        held = hub_id and require_extra("images", "huggingface_hub").try_to_load_from_cache(
            hub_id, _SAFE_WEIGHTS
        )
        overlay = {"file": held} if isinstance(held, str) else None
        return timm.create_model(name, pretrained=True, pretrained_cfg_overlay=overlay, **options).eval()
    except Exception as error:
        cause = str(error).partition("\n")[0][:200]
        raise InputError(f"{flag} {name}: cannot be loaded or downloaded ({cause}). {remedy}") from None


def from_timm(name: str, trusted: bool) -> TorchNetwork:
    remedy = "For your own, write python:FILE:FUNCTION, FILE.pt2 or FILE.onnx."
    module = pretrained(name, "--model", remedy, trusted)
    data = require_extra("images", "timm.data")
    network, facts = TorchNetwork(module), data.resolve_model_data_config(module)
    network.channels, network.size = facts["input_size"][0], tuple(facts["input_size"][1:])
    network.mean, network.std = facts["mean"], facts["std"]
    # Its last step would make a tensor. Those before it scale, and crop or pad.
    transform = data.create_transform(**facts, use_prefetcher=True)
    transform.transforms.pop()
    network.framing = transform
    return network
