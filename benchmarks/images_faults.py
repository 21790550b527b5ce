"""Faults that each selector finds in the DeepGD paper's subjects, with and without the paper's exclusions.

With deepgd, all of it takes about an hour on two cores.
"""

import argparse

import numpy as np
import pandas as pd
from _common import HERE, print_table
from _images import SUBJECTS, fashion, subject_files

from hairpin.harness import ImageInputs
from hairpin.harness.jobs.images.methods import Round, choose_method
from hairpin.harness.jobs.images.subject import Subject

BUDGETS = (100, 300, 500)
UNSEEDED = ("gini", "maxp", "lsa", "dsa")

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--methods", default="random,gini,maxp,ats,deepgd,scout")
parser.add_argument("--subjects", default=",".join(SUBJECTS))
parser.add_argument("--seeds", type=int, default=5)
parser.add_argument("--features")
parser.add_argument("--config")
parser.add_argument("--model", action="store_true", help="let the selectors call the model")
arguments = parser.parse_args()


def found(round_: Round, name: str, faults: pd.Series) -> str:
    method, counts = choose_method(name, arguments.config), []
    for seed in range(1 if name in UNSEEDED else arguments.seeds):
        if method.kind == choose_method("deepgd", None).kind:
            picks = [round_.pick(method, budget, seed)[0].rows for budget in BUDGETS]
        else:  # a ranking, whose start is the selection for a smaller budget
            ranking = round_.pick(method, max(BUDGETS), seed)[0].rows
            picks = [ranking[:budget] for budget in BUDGETS]
        counts.append([faults[rows].nunique() for rows in picks])
    return " / ".join(f"{mean:.1f}" for mean in np.mean(counts, axis=0))


for name in arguments.subjects.split(","):
    folder, images = subject_files(name)
    model = f"python:{HERE}/subjects/lenets.py:{name.replace('-', '_')}" if arguments.model else None
    training = fashion("train-images") if name.startswith("fashion") else None
    inputs = ImageInputs(
        images, model, folder / "probabilities.npy", arguments.features, mean=0.5, training=training
    )
    subject = Subject(inputs)
    faults = pd.read_csv(folder / "truth.csv")["fault"].replace(-1, np.nan)
    rounds = Round.of(subject, folder / "exclude.txt"), Round.of(subject, None)
    print_table(
        [name, "The paper's protocol", "Nothing excluded"],
        [[f"`{m}`", *(found(round_, m, faults) for round_ in rounds)] for m in arguments.methods.split(",")],
    )
