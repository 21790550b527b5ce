"""Whether the calibrated simulator is physics, or only a table of the runs that it was fitted to.

The headline holds a whole speed out of the fit. Held-out sessions repeat nearly the same scenarios, so they show
only interpolation. Needs HAIRPIN_DATA, and takes seven fits.
"""

from collections.abc import Sequence

import numpy as np
from _common import print_table, pylot_data
from sklearn.ensemble import RandomForestClassifier

from hairpin.harness.simulator.agreement import (
    Agreement,
    Trial,
    collision_scores,
    cross_validate,
    simulate_again,
    split,
    split_by_speed,
)
from hairpin.harness.simulator.fitting import fit_profile
from hairpin.harness.simulator.profile import Profile, load_profile, uncalibrated_profile
from hairpin.harness.simulator.recordings import DISTANCE, Recordings, recordings_from
from hairpin.scenarios.sources.toml import load_space
from hairpin.scenarios.tables import read_table

SPACE, SPEEDS = load_space("driving"), (20, 30, 40)


def collision_shares(profile: Profile, runs: Recordings) -> np.ndarray:
    return (simulate_again(profile, runs)[DISTANCE] <= 0).mean(axis=1)


def held_out(title: str, runs: Recordings, trials: Sequence[Trial]) -> Agreement:
    agreement = cross_validate(SPACE, runs, trials, fit_profile)
    real, features = agreement.real, np.column_stack([*runs.values.values(), runs.route])
    forest = RandomForestClassifier(500, max_features=None, random_state=0)
    rivals = {
        "random forest": np.concatenate(
            [
                forest.fit(features[fitted], runs.collided[fitted]).predict_proba(features[scored])[:, 1]
                for fitted, scored in trials
            ]
        ),
        "simulator, uncalibrated": collision_shares(uncalibrated_profile(), real),
        "is there a lead vehicle": real.has_lead,
    }
    rows = [[name, *scores] for name, _, *scores in agreement.predictors().itertuples(index=False)]
    rows += [[name, *collision_scores(real, risk, risk).values()] for name, risk in rivals.items()]
    print(
        f"{title}: {len(real)} runs, {real.has_lead.sum()} behind a lead, {real.collided.sum()} collisions\n"
    )
    print_table(
        ["Predicting collisions by", "AUC", "AUC behind a lead", "Balanced accuracy"],
        ([name, *(f"{score:.3f}" for score in scores)] for name, *scores in rows),
    )
    return agreement


def rates_by_speed(agreement: Agreement) -> None:
    real = agreement.real
    chances = [real.collided, (agreement.simulated[DISTANCE] <= 0).mean(axis=1), agreement.looked_up]
    print_table(
        ["Fitted without", "Real collisions behind a lead", "Simulator", "Lookup table"],
        (
            [
                f"{speed} km/h",
                *(f"{one[real.has_lead & (real.speed == speed)].mean():.0%}" for one in chances),
            ]
            for speed in SPEEDS
        ),
    )


def sensitivity(runs: Recordings) -> None:
    shipped, behind_a_lead = load_profile(), runs.take(runs.has_lead)
    for name, values in {"brakes_mps2": (4, 10), "delay_s": (0.1, 0.8)}.items():
        rates = {
            value: collision_shares(shipped.changed(**{name: value}), behind_a_lead).mean()
            for value in sorted([*values, shipped.shared[name]])
        }
        print(
            f"Collisions behind a lead by {name}: "
            + ", ".join(f"{v:g}: {rate:.0%}" for v, rate in rates.items())
        )


def main() -> None:
    runs = recordings_from([read_table(pylot_data() / name, SPACE) for name in ("runs.csv", "prior.csv")])
    rates_by_speed(held_out("At a speed that the fit never saw", runs, split_by_speed(runs, SPEEDS)))
    held_out("In held-out sessions", runs, split(runs, 4)[0])
    sensitivity(runs)


if __name__ == "__main__":
    main()
