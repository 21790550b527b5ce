"""deepgd at the paper's population and generations, beside the same search with plain determinants.

The plain one would take hours, so it runs for a few generations, all of which cost the same, and is scaled up.
"""

import argparse
import time

import numpy as np
from _common import print_table
from _images import subject_files

from hairpin.harness import ImageInputs
from hairpin.harness.jobs.images.methods import Round, choose_method
from hairpin.harness.jobs.images.subject import Subject
from hairpin.selectors.images.black_box import gini
from hairpin.selectors.images.diversity import min_max_scaled
from hairpin.selectors.images.set_search import SearchOptions, search_sets

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--budget", type=int, default=300)
parser.add_argument("--plain-generations", type=int, default=2)
arguments = parser.parse_args()


class PlainVolumes:
    """A determinant from the features for each evaluation. Those that only a mutation needs are timed apart."""

    def __init__(self, features: np.ndarray) -> None:
        self.features, self.leave_one_out_s = features, 0.0

    def of(self, sets: np.ndarray) -> np.ndarray:
        rows = (self.features[members] for members in sets)
        return np.array([np.linalg.slogdet(row @ row.T)[1] for row in rows])

    def exchange(
        self, kept: np.ndarray, doubted: np.ndarray, newcomers: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        started = time.process_time()
        without = [self.of(np.hstack([kept, np.delete(doubted, i, axis=1)])) for i in range(doubted.shape[1])]
        self.leave_one_out_s += time.process_time() - started
        leaving, staying = np.split(np.argsort(-np.transpose(without), axis=1), [newcomers.shape[1]], axis=1)
        return leaving, self.of(np.hstack([kept, np.take_along_axis(doubted, staying, axis=1), newcomers]))


folder, images = subject_files("fashion-lenet4")
subject = Subject(ImageInputs(images, probabilities=folder / "probabilities.npy"))
subject.features()
started = time.process_time()
_, wall = Round.of(subject, None).pick(choose_method("deepgd", None), arguments.budget, 0)
ours = time.process_time() - started
print(f"deepgd took {wall:.0f} s on the clock, and {ours:.0f} s of CPU time.\n", flush=True)

uncertainty = gini(subject.probabilities)
order = np.argsort(-uncertainty)
plain, marks = PlainVolumes(min_max_scaled(subject.features()[order])), []
options, rng = SearchOptions(generations=arguments.plain_generations), np.random.default_rng(0)
search_sets(
    uncertainty[order], plain, arguments.budget, options, rng, lambda _: marks.append(time.process_time())
)
scale = SearchOptions().generations / arguments.plain_generations
whole = scale * (marks[-1] - marks[0])
times = {
    "`deepgd`, Gram matrix included": ours,
    "plain determinants": whole,
    "plain determinants, less the mutation's": whole - scale * plain.leave_one_out_s,
}
print_table(
    [f"Budget {arguments.budget}, {subject.features().shape[1]:,} features", "CPU seconds", "Times as long"],
    [[name, f"{seconds:,.0f}", f"{seconds / ours:.1f}"] for name, seconds in times.items()],
)
