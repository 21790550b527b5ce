"""What the image benchmarks share: the DeepGD paper's subjects, and Fashion-MNIST."""

import os
import sys
from pathlib import Path

FASHION = Path(os.environ.get("HAIRPIN_FASHION", "/usr/share/datasets/fashion-mnist"))
SUBJECTS = ("fashion-lenet4", "mnist-lenet1")


def fashion(part: str) -> Path:
    """One of the data set's four files, such as t10k-images. Without it the benchmark ends, and says why."""
    path = next(FASHION.glob(f"{part}-*.gz"), None)
    if path is None:
        print("Skipped: needs Fashion-MNIST. Install dataset-fashion-mnist, or set HAIRPIN_FASHION.")
        sys.exit(0)
    return path


def subject_files(name: str) -> tuple[Path, Path]:
    """A subject's folder, and its images."""
    folder = Path(os.environ.get("HAIRPIN_DATA", "")) / "images" / name
    if not folder.is_dir():
        print(
            f"Skipped: needs the DeepGD paper's subjects. Set HAIRPIN_DATA to the folder with images/{name}."
        )
        sys.exit(0)
    return folder, fashion("t10k-images") if name.startswith("fashion") else folder / "images-idx3-ubyte.gz"
