"""An image model to try Hairpin on, with no download: scikit-learn's handwritten digits.

    python examples/digits.py digits

writes the images, labels and the model's probabilities to that folder, and prints what to run next.
That needs only the base install. `model` gives the same classifier as a torch module.
"""

import json
import sys
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression

# So few that the model has faults worth finding.
TRAINING_IMAGES = 150

digits = load_digits()
pixels = (digits.images * 255 / 16).round().astype(np.uint8)
inputs = pixels.reshape(len(pixels), -1) / 255
training, pool = slice(TRAINING_IMAGES), slice(TRAINING_IMAGES, None)


@cache
def classifier() -> LogisticRegression:
    return LogisticRegression(max_iter=1000).fit(inputs[training], digits.target[training])


def model() -> Any:
    """Takes float images of shape (N, 1, 8, 8) from 0 to 1, and returns logits."""
    import torch

    layer = torch.nn.Linear(64, 10)
    weights = {"weight": classifier().coef_, "bias": classifier().intercept_}
    layer.load_state_dict({name: torch.tensor(values) for name, values in weights.items()})
    return torch.nn.Sequential(torch.nn.Flatten(), layer)


def write(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    np.save(folder / "images.npy", pixels[pool])
    np.save(folder / "labels.npy", digits.target[pool])
    np.save(folder / "probabilities.npy", classifier().predict_proba(inputs[pool]))
    np.savez(folder / "training.npz", images=pixels[training], labels=digits.target[training])
    spec = json.dumps(f"python:{Path(__file__).resolve()}:model", ensure_ascii=False)
    config = f'images = "images.npy"\nlabels = "labels.npy"\nmodel = {spec}\n'
    (folder / "conditions.toml").write_text(config, encoding="utf-8")


if __name__ == "__main__":
    out = Path(sys.argv[1] if len(sys.argv) > 1 else "digits")
    write(out)
    subject = f"--images {out}/images.npy --probabilities {out}/probabilities.npy --features pixels"
    print("Now try:")
    print(f"hairpin images select {subject} --budget 50 --out {out}/picks.csv")
    print(f"hairpin images compare {subject} --labels {out}/labels.npy --budget 25,50,100")
    print(f"hairpin run --backend image:{out}/conditions.toml --generator surrogate-ga --tests 50")
