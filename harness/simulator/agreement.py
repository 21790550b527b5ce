"""How well a profile predicts recorded runs, above all runs that it was not fitted to."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from ...scenarios.requirements import Requirement
from ...scenarios.space import Space
from ...scenarios.variables import Floats
from .batches import Simulator
from .driving import NO_ACTOR, Driving
from .profile import Profile
from .recordings import DISTANCE, NO_SESSION, Recordings

SEEDS = 20
_NEVER_HELD_OUT = -1


@dataclass(frozen=True)
class Agreement:
    """Recorded runs beside their simulations: for each measure, a row of SEEDS values a run."""

    space: Space
    real: Recordings
    simulated: dict[str, Floats]

    def share_broken(self, requirement: Requirement) -> Floats:
        return (requirement.margin(self.simulated[requirement.measure]) <= 0).mean(axis=1)

    def risk(self, requirement: Requirement) -> Floats:
        """Ranks the runs by their share of violations over the seeds, and ties by their mean margin."""
        margin = requirement.margin(self.simulated[requirement.measure]).mean(axis=1)
        keys = np.column_stack([self.share_broken(requirement), -margin])
        return np.unique(keys, axis=0, return_inverse=True)[1].ravel().astype(float)

    def requirements(self) -> pd.DataFrame:
        """One row a requirement. Without both verdicts among the real runs, the two scores are NaN."""
        return pd.DataFrame([self._score(requirement) for requirement in self.space.requirements])

    def collision_rates(self) -> pd.DataFrame:
        """Behind a lead vehicle, by the ego's speed to the nearest 10 km/h and the kind of lead."""
        runs = pd.DataFrame(
            {
                "speed_kmh": np.round(self.real.values["vehicle_target_speed"], -1),
                "lead": np.where(self.real.values["vehicle_in_front_two_wheeled"], "two-wheeler", "car"),
                "real": self.real.collided,
                "simulated": (self.simulated[DISTANCE] <= 0).mean(axis=1),
            }
        )[self.real.has_lead]
        columns = {"runs": ("real", "size"), "real": ("real", "mean"), "simulated": ("simulated", "mean")}
        return runs.groupby(["speed_kmh", "lead"], as_index=False).agg(**columns)

    def duration_error(self) -> float:
        """The median, over runs and seeds, of the error as a share of the real duration."""
        real = self.real.measured["duration_s"]
        timed = real > 0
        return _median(np.abs(self.simulated["duration_s"][timed] / real[timed, np.newaxis] - 1))

    def _score(self, requirement: Requirement) -> dict[str, object]:
        real, simulated = self.real.measured[requirement.measure], self.simulated[requirement.measure]
        known = ~np.isnan(real)
        broken, share = requirement.margin(real[known]) <= 0, self.share_broken(requirement)[known]
        both = 0 < broken.sum() < len(broken)
        has_actor = real < NO_ACTOR / 2
        return {
            "requirement": requirement.name,
            "runs": int(known.sum()),
            "real": int(broken.sum()),
            "simulated": float(share.sum()),
            "auc": roc_auc_score(broken, self.risk(requirement)[known]) if both else math.nan,
            "balanced_accuracy": balanced_accuracy_score(broken, share > 0.5) if both else math.nan,
            "median_error": _median(np.abs(simulated[has_actor] - real[has_actor, np.newaxis])),
        }


def simulate_again(profile: Profile, runs: Recordings, seed: int = 0) -> dict[str, Floats]:
    seeds = np.random.default_rng(seed).integers(2**31, size=len(runs) * SEEDS)
    values = {name: np.repeat(numbers, SEEDS) for name, numbers in runs.values.items()}
    columns = Simulator(Driving()).run(profile, values, seeds).columns
    return {name: measured.reshape(-1, SEEDS) for name, measured in columns.items()}


def split(runs: Recordings, folds: int) -> tuple[NDArray[np.intp], str]:
    """Each run's fold, and the unit that is held out whole: a session, or without several a scenario.

    Runs of no session, such as a prior's, are then always among those fitted to.
    """
    in_session = runs.session != NO_SESSION
    _, session = np.unique(runs.session[in_session], return_inverse=True)
    if session.max(initial=0) > 0:
        fold = np.full(len(runs), _NEVER_HELD_OUT)
        fold[in_session] = session % folds
        return fold, "session"
    _, scenario = np.unique(np.column_stack(list(runs.values.values())), axis=0, return_inverse=True)
    return scenario.ravel() % folds, "scenario"


def cross_validate(
    space: Space, runs: Recordings, fold: NDArray[np.intp], fit: Callable[[Recordings], Profile]
) -> Agreement:
    held_out = [np.flatnonzero(fold == number) for number in range(fold.max() + 1)]
    parts = [
        simulate_again(fit(runs.take(fold != number)), runs.take(rows), number)
        for number, rows in enumerate(held_out)
    ]
    simulated = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return Agreement(space, runs.take(np.concatenate(held_out)), simulated)


def _median(numbers: Floats) -> float:
    return float(np.median(numbers)) if numbers.size else math.nan
