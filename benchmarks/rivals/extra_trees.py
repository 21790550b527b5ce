"""A plain model-based search as a plug-in: extra trees on the ranks of the margins.

hairpin compare --generators scout,python:benchmarks/rivals/extra_trees.py:ExtraTrees --tests 50
"""

import numpy as np
from scipy.stats import rankdata
from sklearn.ensemble import ExtraTreesRegressor

from hairpin.scenarios.geometry import features
from hairpin.scenarios.variables import Floats
from hairpin.selectors.base import PointGenerator

RANDOM_TESTS, TREES, CANDIDATES = 8, 30, 2000


class ExtraTrees(PointGenerator):
    """Takes the least mean minus half the trees' spread, outside the cells already found."""

    def propose(self) -> Floats | None:
        points, margins = self.history.measured(len(self.history) % len(self.space.targets))
        if len(margins) < RANDOM_TESTS:
            return None
        failed = margins <= 0
        forest = ExtraTreesRegressor(TREES, random_state=self.next_seed())
        forest.fit(features(self.space, points), rankdata(margins) / len(margins) - failed)
        candidates = self.untried.sample(self.rng, CANDIDATES)
        inputs = features(self.space, candidates).astype(np.float32)
        guesses = np.array([tree.predict(inputs, check_input=False) for tree in forest.estimators_])
        found = set(map(bytes, self.space.cells(points[failed])))
        known = [bytes(cell) in found for cell in self.space.cells(candidates)]
        return candidates[np.lexsort([guesses.mean(axis=0) - guesses.std(axis=0) / 2, known])[0]]
