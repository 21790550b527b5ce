"""`calibrate`: fit the simulator to recorded runs, and say how well it predicts runs held out of the fit."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from rich.console import Console
from rich.progress import Progress

from ...scenarios.errors import InputError
from ...scenarios.io.tables import read_table
from ...scenarios.io.text import replacing
from ...scenarios.sources.toml import load_space
from ..budget import counted, whole_number
from ..output.calibration_figure import draw_agreement
from ..output.figures import save_figure
from ..simulator.agreement import SEEDS, Agreement, cross_validate, simulate_again, split
from ..simulator.fitting import fit_profile, generations
from ..simulator.profile import ROUTE_NAMES, Profile
from ..simulator.recordings import Recordings, recordings_from
from .setup import PathLike, output_folder

log = logging.getLogger(__name__)

_FEWEST_RUNS = 10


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

    def to_json(self) -> dict[str, Any]:
        tables = ("requirements", "collision_rates")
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

    With `folds` = 0 nothing is held out, which takes one fit in place of `folds` + 1.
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
    fold, unit = split(runs, folds or 1)
    folds = int(fold.max()) + 1 if fold.max() else 0
    profile_path, figure_path = _output_paths(out)

    log.info(
        "Fitting to %s%s.", counted(len(runs), "run"), f", then to {folds} parts of them" if folds else ""
    )
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("Fitting", total=(folds + 1) * generations(effort))

        def fit(chosen: Recordings) -> Profile:
            return fit_profile(chosen, seed, effort, lambda: progress.advance(task))

        profile = fit(runs)
        with replacing(profile_path) as draft:
            heading = (
                f"Fitted by `hairpin calibrate` to {counted(len(runs), 'recorded run')}, with seed {seed}."
            )
            draft.write_text(profile.to_toml(heading), encoding="utf-8")
        try:
            if folds:
                agreement = cross_validate(space, runs, fold, fit)
            else:
                agreement = Agreement(space, runs, simulate_again(profile, runs))
        except KeyboardInterrupt as stop:
            stop.add_note(f"The profile is complete, in {profile_path}; only its check is missing.")
            raise

    basis = f"held out by {unit}, in {folds} folds" if folds else "that the profile was fitted to"
    save_figure(
        draw_agreement(agreement, f"{len(agreement.real):,} runs {basis}; {SEEDS} seeds each"), figure_path
    )
    return Calibration(
        profile_path,
        figure_path,
        len(runs),
        unit if folds else None,
        folds,
        agreement.requirements(),
        agreement.collision_rates(),
        agreement.duration_error(),
    )


def _check_coverage(runs: Recordings, paths: Sequence[PathLike]) -> None:
    if len(runs) < _FEWEST_RUNS:
        raise InputError(
            f"{', '.join(map(str, paths))}: only {counted(len(runs), 'usable run')}. A calibration needs at "
            f"least {_FEWEST_RUNS}, and about 20 for each route that matters."
        )
    if unseen := [name for number, name in enumerate(ROUTE_NAMES) if number not in runs.route]:
        shown = ", ".join(unseen[:5]) + (", …" if len(unseen) > 5 else "")
        log.warning("No run took %s (%s), which stay uncalibrated.", counted(len(unseen), "route"), shown)
    if all(map(math.isnan, runs.measured["duration_s"])):
        log.warning("No run has a duration_s, so the simulated durations stay uncalibrated.")


def _output_paths(out: PathLike | None) -> tuple[Path, Path]:
    """Checked before the minutes that a fit takes."""
    if out is not None and Path(out).suffix.lower() == ".toml":
        profile = Path(out).expanduser()
        figure = profile.with_suffix(".png")
    else:
        folder = output_folder(out, "calibrate")
        profile, figure = folder / "profile.toml", folder / "agreement.png"
    for path in (profile, figure):
        if path.exists():
            raise InputError(f"--out: {path} is there already, and is never overwritten. Name another place.")
    with replacing(profile) as draft:
        draft.touch()
    profile.unlink()
    return profile, figure
