"""A small convolutional network on Fashion-MNIST (Xiao, Rasul and Vollgraf, Zalando Research).

    python examples/fashion.py fashion [FOLDER_WITH_THE_FOUR_IDX_FILES]

trains it for a few seconds, puts it in that folder as an exported program, and prints what to run next.
On Debian and Ubuntu the data comes with `apt install dataset-fashion-mnist`.
"""

import gzip
import json
import sys
from pathlib import Path

import numpy as np
import torch
from torch import nn

CLASSES = "T-shirt Trouser Pullover Dress Coat Sandal Shirt Sneaker Bag Boot"
STEPS, BATCH = 600, 64


def read(path: Path, header_bytes: int) -> torch.Tensor:
    return torch.tensor(np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header_bytes))


def trained(data: Path) -> nn.Module:
    images = read(data / "train-images-idx3-ubyte.gz", 16).view(-1, 1, 28, 28)
    labels = read(data / "train-labels-idx1-ubyte.gz", 8).long()
    torch.manual_seed(0)
    network = nn.Sequential(
        *(nn.Conv2d(1, 8, 3, stride=2, padding=1), nn.ReLU()),
        *(nn.Conv2d(8, 16, 3, stride=2, padding=1), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(16 * 7 * 7, 64), nn.ReLU(), nn.Linear(64, 10)),
    )
    optimiser = torch.optim.Adam(network.parameters(), 3e-3)
    for drawn in torch.randint(len(images), (STEPS, BATCH)):
        optimiser.zero_grad()
        nn.functional.cross_entropy(network(images[drawn] / 255), labels[drawn]).backward()
        optimiser.step()
    return network.eval()


def write(folder: Path, data: Path) -> dict[str, str]:
    folder.mkdir(parents=True, exist_ok=True)
    any_batch = ({0: torch.export.Dim("batch")},)
    program = torch.export.export(trained(data), (torch.zeros(2, 1, 28, 28),), dynamic_shapes=any_batch)
    torch.export.save(program, folder / "model.pt2")
    (folder / "classes.txt").write_text(CLASSES.replace(" ", "\n"))
    files = {
        "images": data / "t10k-images-idx3-ubyte.gz",
        "model": folder / "model.pt2",
        "classes": folder / "classes.txt",
        "labels": data / "t10k-labels-idx1-ubyte.gz",
    }
    paths = {key: str(path.resolve()) for key, path in files.items()}
    config = "".join(f"{key} = {json.dumps(path, ensure_ascii=False)}\n" for key, path in paths.items())
    (folder / "conditions.toml").write_text(config + "trust_model = true\n", encoding="utf-8")
    return paths


if __name__ == "__main__":
    out = Path(sys.argv[1] if len(sys.argv) > 1 else "fashion")
    source = Path(sys.argv[2] if len(sys.argv) > 2 else "/usr/share/datasets/fashion-mnist")
    if not (source / "train-images-idx3-ubyte.gz").is_file():
        sys.exit(f"{source} does not hold Fashion-MNIST. Name its folder after the output folder.")
    *subject, labels_flag = (f"--{key} {path}" for key, path in write(out, source).items())
    subject.append("--trust-model")  # a .pt2 can run code as it loads, and this one was just made here
    print("Now try:")
    print("hairpin images select", *subject, f"--budget 300 --out {out}/picks.csv")
    print("hairpin images faults", *subject, labels_flag, f"--out {out}/faults.csv")
    print(f"hairpin run --backend image:{out}/conditions.toml --generator art --tests 200")
