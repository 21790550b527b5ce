"""`calibrate`: fit the simulator to recorded runs, and say how well it predicts runs held out of the fit."""

import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd

from ...scenarios.errors import InputError
from ...scenarios.io.text import replacing
from ...scenarios.sources.toml import load_space
from ...scenarios.tables import read_table
from ..budget import counted, whole_number
from ..output.calibration_figure import draw_agreement
from ..output.figures import save_figure
from ..output.writing import guarded_file
from ..progress import progress
from ..simulator.agreement import (
    FEWEST_RUNS,
    SEEDS,
    Agreement,
    cross_validate,
    simulate_again,
    split,
    split_by_speed,
)
from ..simulator.fitting import fit_profile, generations
from ..simulator.profile import ROUTE_NAMES, Profile
from ..simulator.recordings import Recordings, recordings_from
from .setup import PathLike, output_folder

log = logging.getLogger(__name__)

_SPEEDS_KMH = (20, 30, 40)  # those of the driving space


@dataclass(frozen=True)
class Calibration:
    """A fitted profile, and its agreement with the recorded runs."""

    profile: Path
    figure: Path
    runs: int
    #: What was held out whole, "session" or "scenario"; None where the agreement is with the runs fitted to.
    held_out: str | None
    folds: int
    requirements: pd.DataFrame
    collision_rates: pd.DataFrame
    duration_error: float
    #: How well collisions are told, at an unseen speed and in the folds, by the simulator and by its rivals.
    predictors: pd.DataFrame

    def to_json(self) -> dict[str, Any]:
        tables = ("requirements", "collision_rates", "predictors")
        return vars(self) | {name: getattr(self, name).to_dict("records") for name in tables}


def calibrate(
    tables: PathLike | Sequence[PathLike],
    out: PathLike | None = None,
    *,
    folds: int = 4,
    seed: int = 0,
    effort: float = 1.0,
) -> Calibration:
    """Fit a profile to tables of the `driving` space. `out` is a .toml file or a folder.

    With `folds` = 0 nothing is held out, which takes one fit in place of `folds` + 4.
    """
    whole_number(seed, "--seed", 0)
    if whole_number(folds, "--folds", 0, 100) == 1:
        raise InputError("--folds 1: leaves nothing to fit to. Give 2 or more, or 0 to hold nothing out.")
    if not 0 < effort <= 100:
        raise InputError(f"--effort {effort}: must be above 0 and at most 100. The default is 1.")
    space = load_space("driving")
    paths = [tables] if isinstance(tables, str | Path) else list(tables)
    if not paths:
        raise InputError("calibrate: no table was named. Name a table of recorded runs.")
    runs = recordings_from([read_table(path, space) for path in paths])
    _check_coverage(runs, paths)
    by_fold, unit = split(runs, folds or 1)
    by_speed = split_by_speed(runs, _SPEEDS_KMH) if by_fold else []
    fits = 1 + len(by_fold) + len(by_speed)

    with _output_paths(out) as (profile_path, figure_path), progress("Fitting") as advance:
        checks = f", then to {fits - 1} parts of them" if by_fold else ""
        log.info("Fitting to %s%s.", counted(len(runs), "run"), checks)
        done, total = count(1), fits * generations(effort)

        def fit(chosen: Recordings) -> Profile:
            return fit_profile(chosen, seed, effort, lambda: advance(next(done) / total))

        profile = fit(runs)
        heading = f"Fitted by `hairpin calibrate` to {counted(len(runs), 'recorded run')}, with seed {seed}."
        with replacing(profile_path) as draft:
            draft.write_text(profile.to_toml(heading), encoding="utf-8")
        try:
            held_out = {
                name: cross_validate(space, runs, trials, fit)
                for name, trials in (("speed", by_speed), (unit, by_fold))
                if trials
            }
        except KeyboardInterrupt as stop:
            stop.add_note(f"The profile is complete, in {profile_path}; only its check is missing.")
            raise

        agreement = held_out.get(unit) or Agreement(space, runs, simulate_again(profile, runs))
        basis = (
            f"held out by {unit}, in {len(by_fold)} folds" if by_fold else "that the profile was fitted to"
        )
        title = f"{len(agreement.real):,} runs {basis}; {SEEDS} seeds each"
        save_figure(draw_agreement(agreement, title), figure_path)
    return Calibration(
        profile_path,
        figure_path,
        len(runs),
        unit if by_fold else None,
        len(by_fold),
        agreement.requirements(),
        agreement.collision_rates(),
        agreement.duration_error(),
        pd.DataFrame(
            {"held_out": name, **row}
            for name, found in held_out.items()
            for row in found.predictors().to_dict("records")
        ),
    )


def _check_coverage(runs: Recordings, paths: Sequence[PathLike]) -> None:
    if len(runs) < FEWEST_RUNS:
        raise InputError(
            f"{', '.join(map(str, paths))}: only {counted(len(runs), 'usable run')}. A calibration needs at "
            f"least {FEWEST_RUNS}, and about 20 for each route that matters."
        )
    if unseen := [name for number, name in enumerate(ROUTE_NAMES) if number not in runs.route]:
        shown = ", ".join(unseen[:5]) + (", …" if len(unseen) > 5 else "")
        log.warning("No run took %s (%s), which stay uncalibrated.", counted(len(unseen), "route"), shown)
    if all(map(math.isnan, runs.measured["duration_s"])):
        log.warning("No run has a duration_s, so the simulated durations stay uncalibrated.")


@contextmanager
def _output_paths(out: PathLike | None) -> Iterator[tuple[Path, Path]]:
    """Checked and held before the minutes that a fit takes. A profile may be in use, so none is replaced."""
    if out is not None and Path(out).suffix.lower() == ".toml":
        profile = Path(out).expanduser()
        figure = profile.with_suffix(".png")
    else:
        folder = output_folder(out, "calibrate")
        profile, figure = folder / "profile.toml", folder / "agreement.png"
    for path in (profile, figure):
        if path.exists():
            raise InputError(f"--out: {path} is there already, and is never overwritten. Name another place.")
    with guarded_file(profile, "calibrate"), guarded_file(figure, "calibrate"):
        yield profile, figure
