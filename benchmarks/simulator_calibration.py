"""Whether the calibrated simulator is physics, and how it stands beside a classifier.

Needs HAIRPIN_DATA. `hairpin calibrate` prints the rest of the agreement.
"""

import os
import sys
from pathlib import Path

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from hairpin.harness.simulator.agreement import simulate_again, split
from hairpin.harness.simulator.fitting import fit_profile
from hairpin.harness.simulator.profile import Profile, load_profile, uncalibrated_profile
from hairpin.harness.simulator.recordings import DISTANCE, Recordings, recordings_from
from hairpin.scenarios.io.tables import read_table
from hairpin.scenarios.sources.toml import load_space


def collision_shares(profile: Profile, runs: Recordings) -> np.ndarray:
    return (simulate_again(profile, runs)[DISTANCE] <= 0).mean(axis=1)


def baselines(runs: Recordings) -> None:
    """On the folds that `hairpin calibrate` uses."""
    fold, _ = split(runs, 4)
    features, forest = np.column_stack([*runs.values.values(), runs.route]), np.zeros(len(runs))
    for number in range(4):
        model = RandomForestClassifier(500, max_features=None, random_state=0).fit(
            features[fold != number], runs.collided[fold != number]
        )
        forest[fold == number] = model.predict_proba(features[fold == number])[:, 1]
    rivals = {
        "is there a lead vehicle": runs.has_lead,
        "sim, uncalibrated": collision_shares(uncalibrated_profile(), runs),
        "random forest": forest,
    }
    for name, risk in rivals.items():
        real, risk = runs.collided[fold >= 0], risk[fold >= 0]
        auc, accuracy = roc_auc_score(real, risk), balanced_accuracy_score(real, risk > 0.5)
        print(f"{name}: AUC {auc:.3f}, balanced accuracy {accuracy:.3f}")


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


def unseen_speeds(runs: Recordings) -> None:
    speeds = runs.values["vehicle_target_speed"]
    for speed in (20, 30, 40):
        # The few runs at 36 or 38 km/h would give 40 away.
        profile = fit_profile(runs.take(np.abs(speeds - speed) >= 5))
        unseen = runs.take((speeds == speed) & runs.has_lead)
        predicted = collision_shares(profile, unseen).mean()
        print(
            f"Fitted without {speed} km/h: predicts {predicted:.1%}, real {unseen.collided.mean():.1%}",
            flush=True,
        )


def main() -> None:
    if not os.environ.get("HAIRPIN_DATA"):
        print("Skipped: needs the recorded runs. Set HAIRPIN_DATA to their folder.", file=sys.stderr)
        return
    folder, space = Path(os.environ["HAIRPIN_DATA"], "pylot"), load_space("driving")
    runs = recordings_from([read_table(folder / name, space) for name in ("runs.csv", "prior.csv")])
    baselines(runs)
    sensitivity(runs)
    unseen_speeds(runs)


if __name__ == "__main__":
    main()
