"""Time and memory of `images select` with scout on 10,000 and 100,000 images, start-up and features included."""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from _common import print_table
from _images import fashion
from sklearn.linear_model import RidgeClassifier

from hairpin.harness.backends.image.arrays import read_array

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--features", default="resnet18")
arguments = parser.parse_args()

images, labels = read_array(fashion("train-images"), ()), read_array(fashion("train-labels"), ())
classifier = RidgeClassifier().fit(images[:5000].reshape(5000, -1) / 255, labels[:5000])
images = np.concatenate([images, np.roll(images[:40_000], 1, axis=2)])
logits = np.vstack(
    [4 * classifier.decision_function(part.reshape(1000, -1) / 255) for part in np.split(images, 100)]
)

rows = []
for count in (10_000, 100_000):
    with TemporaryDirectory() as folder:
        np.save(Path(folder, "images.npy"), images[:count])
        np.save(Path(folder, "logits.npy"), logits[:count])
        command = [sys.executable, "-c", "from hairpin.harness.cli.app import main; main()"]
        command += ["images", "select", "--images", "images.npy", "--probabilities", "logits.npy"]
        command += ["--features", arguments.features, "--budget", "300", "--out", "picks.csv", "--json"]
        started = time.perf_counter()
        child = subprocess.Popen(
            command, cwd=folder, env=os.environ | {"HAIRPIN_CACHE": folder}, stdout=subprocess.PIPE
        )
        scout_s = json.load(child.stdout)["seconds"]
        usage = os.wait4(child.pid, 0)[2]
    gigabytes = usage.ru_maxrss * 1024 / 1e9
    seconds = time.perf_counter() - started, usage.ru_utime + usage.ru_stime, scout_s
    rows.append([f"{count:,}", *(f"{value:.1f}" for value in seconds), f"{gigabytes:.2f}"])
print_table(["Images", "Command, s", "Its CPU time, s", "scout alone, s", "Peak GB"], rows)
