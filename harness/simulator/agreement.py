"""How well a profile predicts recorded runs, above all runs that it was not fitted to."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from ...scenarios.requirements import Requirement
from ...scenarios.space import Space
from ...scenarios.variables import Flags, Floats
from .batches import Simulator
from .driving import NO_ACTOR, Driving
from .profile import Profile, uncalibrated_profile
from .recordings import DISTANCE, NO_SESSION, Recordings

SEEDS = 20
_NEVER_HELD_OUT = -1
_NEAR_KMH = 5  # a run this close to a speed that is held out would give it away
FEWEST_RUNS = 10  # to fit to

#: For each run: whether it is fitted to, and whether it is scored.
Trial = tuple[Flags, Flags]


@dataclass(frozen=True)
class Agreement:
    """Recorded runs beside their simulations: for each measure, a row of SEEDS values a run."""

    space: Space
    real: Recordings
    simulated: dict[str, Floats]
    #: For held-out runs: their simulations with each route's own numbers reset, and a table's chance of a collision.
    on_new_roads: dict[str, Floats] | None = None
    looked_up: Floats | None = None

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

    def predictors(self) -> pd.DataFrame:
        """How well the simulator tells held-out collisions, beside what a mere table of the other runs does."""
        assert self.on_new_roads is not None and self.looked_up is not None
        requirement = next(r for r in self.space.requirements if r.measure == DISTANCE)
        reset = replace(self, simulated=self.on_new_roads)
        rivals = {
            "simulator": (self.risk(requirement), self.share_broken(requirement)),
            "lookup table": (self.looked_up, self.looked_up),
            "simulator, routes reset": (reset.risk(requirement), reset.share_broken(requirement)),
        }
        return pd.DataFrame(
            {"predictor": name, "runs": len(self.real), **collision_scores(self.real, risk, chance)}
            for name, (risk, chance) in rivals.items()
        )

    def collision_rates(self) -> pd.DataFrame:
        """Behind a lead vehicle, by the ego's speed to the nearest 10 km/h and the kind of lead."""
        runs = pd.DataFrame(
            {
                "speed_kmh": np.round(self.real.speed, -1),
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
        has_actor = real < NO_ACTOR / 2
        return {
            "requirement": requirement.name,
            "runs": int(known.sum()),
            "real": int(broken.sum()),
            "simulated": float(share.sum()),
            "auc": _scored(roc_auc_score, broken, self.risk(requirement)[known]),
            "balanced_accuracy": _scored(balanced_accuracy_score, broken, share > 0.5),
            "median_error": _median(np.abs(simulated[has_actor] - real[has_actor, np.newaxis])),
        }


def simulate_again(profile: Profile, runs: Recordings, seed: int = 0) -> dict[str, Floats]:
    seeds = np.random.default_rng(seed).integers(2**31, size=len(runs) * SEEDS)
    values = {name: np.repeat(numbers, SEEDS) for name, numbers in runs.values.items()}
    columns = Simulator(Driving()).run(profile, values, seeds).columns
    return {name: measured.reshape(-1, SEEDS) for name, measured in columns.items()}


def collision_scores(real: Recordings, risk: Floats, chance: Floats) -> dict[str, float]:
    """`risk` ranks the runs. Without a lead nothing collides, so only behind one is there much to tell."""
    lead = real.has_lead
    return {
        "auc": _scored(roc_auc_score, real.collided, risk),
        "auc_behind_a_lead": _scored(roc_auc_score, real.collided[lead], risk[lead]),
        "balanced_accuracy": _scored(balanced_accuracy_score, real.collided, chance > 0.5),
    }


def looked_up(known: Recordings, runs: Recordings) -> Floats:
    """The chance of a collision by a table per route, kind of lead and speed, which knows no physics.

    Between two known speeds it interpolates, and beyond them it takes the nearest. The rate of all routes counts
    as one more run, which settles ties and stands in where a route has none.
    """

    def rate(among: Flags, speed: float) -> tuple[float, float]:
        speeds, group, counts = np.unique(known.speed[among], return_inverse=True, return_counts=True)
        if not len(speeds):
            return 0.0, 0.0
        rates = np.bincount(group, known.collided[among]) / counts
        return float(np.interp(speed, speeds, rates)), float(np.interp(speed, speeds, counts))

    known_lead, known_route = known.lead, known.route
    cells, cell = np.unique(np.column_stack([runs.route, runs.lead, runs.speed]), axis=0, return_inverse=True)
    chances = []
    for route, lead, speed in cells:
        own, count = rate((known_lead == lead) & (known_route == route), speed)
        chances.append((own * count + rate(known_lead == lead, speed)[0]) / (count + 1))
    return np.array(chances)[cell.ravel()]


def split(runs: Recordings, folds: int) -> tuple[list[Trial], str]:
    """A trial for each fold, and the unit that is held out whole: a session, or without several a scenario.

    Runs of no session, such as a prior's, are then always among those fitted to.
    """
    in_session = runs.session != NO_SESSION
    _, session = np.unique(runs.session[in_session], return_inverse=True)
    if session.max(initial=0) > 0:
        fold, unit = np.full(len(runs), _NEVER_HELD_OUT), "session"
        fold[in_session] = session % folds
    else:
        _, scenario = np.unique(np.column_stack(list(runs.values.values())), axis=0, return_inverse=True)
        fold, unit = scenario.ravel() % folds, "scenario"
    return [(fold != number, fold == number) for number in range(fold.max() + 1) if fold.max()], unit


def split_by_speed(runs: Recordings, speeds: Sequence[float]) -> list[Trial]:
    """Other sessions repeat nearly the same scenarios. Only a speed that no fit has seen asks for physics."""
    trials = [(np.abs(runs.speed - speed) >= _NEAR_KMH, runs.speed == speed) for speed in speeds]
    return [(fitted, scored) for fitted, scored in trials if fitted.sum() >= FEWEST_RUNS and scored.any()]


def cross_validate(
    space: Space, runs: Recordings, trials: Sequence[Trial], fit: Callable[[Recordings], Profile]
) -> Agreement:
    simulated, on_new_roads, chances = [], [], []
    for number, (fitted, scored) in enumerate(trials):
        known, unseen = runs.take(fitted), runs.take(scored)
        profile = fit(known)
        simulated.append(simulate_again(profile, unseen, number))
        on_new_roads.append(
            simulate_again(replace(profile, routes=uncalibrated_profile().routes), unseen, number)
        )
        chances.append(looked_up(known, unseen))
    real = runs.take(np.concatenate([np.flatnonzero(scored) for _, scored in trials]))
    return Agreement(space, real, _joined(simulated), _joined(on_new_roads), np.concatenate(chances))


def _joined(parts: Sequence[dict[str, Floats]]) -> dict[str, Floats]:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _scored(score: Callable[..., float], real: Flags, predicted: Floats | Flags) -> float:
    return float(score(real, predicted)) if 0 < real.sum() < len(real) else math.nan


def _median(numbers: Floats) -> float:
    return float(np.median(numbers)) if numbers.size else math.nan
