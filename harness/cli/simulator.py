"""The commands of the built-in simulator."""

from __future__ import annotations

import math
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from . import flags
from .output import print_json, print_table, say, working

if TYPE_CHECKING:
    from ..jobs.calibrate import Calibration
    from ..simulator.census import Census

_FAILURES_SHOWN = 10


def calibrate(
    tables: Annotated[list[Path], Argument(metavar="TABLE...", help="Recorded runs of the driving space.")],
    out: Annotated[
        Path | None,
        Option(metavar="FILE.toml|DIR", help="For the profile. Default: a new folder in hairpin-results/."),
    ] = None,
    folds: Annotated[int, Option(metavar="N", help="Folds of the cross-validation; 0 skips all checks.")] = 4,
    effort: Annotated[float, Option(metavar="X", help="Scales how long each fit searches.")] = 1.0,
    seed: Annotated[int, Option(metavar="N", help="The same seed gives the same profile.")] = 0,
    as_json: flags.Json = False,
) -> None:
    """Fit the simulator to recorded runs, and check it on runs held out."""
    from ..jobs.calibrate import calibrate as fit

    with working():
        result = fit(tables, out, folds=folds, seed=seed, effort=effort)
    if as_json:
        print_json(result.to_json())
    else:
        _print_calibration(result)


def census(
    space: flags.Space = None,
    device: Annotated[str | None, Option(metavar="cpu|cuda", help="Where to simulate. Default: cpu.")] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Write every failing cell there.")] = None,
    sample: Annotated[
        int | None, Option(metavar="N", help="Run N random scenarios. Default: all, or else a million.")
    ] = None,
    target: flags.Target = None,
    require: flags.Require = None,
    backend: Annotated[
        str | None, Option(metavar="sim|sim:PROFILE", help="Or a variant from --config.")
    ] = None,
    driver: flags.Driver = None,
    seed: flags.Seed = None,
    workers: Annotated[int | None, Option(metavar="N", help="Cores to use. Default: all.")] = None,
    config: flags.Config = None,
    as_json: flags.Json = False,
) -> None:
    """Simulate a whole space: its true failure rate, and every failing cell."""
    from ..jobs.census import census as count

    with working():
        result = count(
            space,
            device=device,
            out=out,
            sample=sample,
            target=target,
            require=require,
            backend=backend,
            driver=driver,
            seed=seed or 0,
            workers=workers,
            config=config,
        )
    if as_json:
        print_json(result.to_json())
    else:
        _print_census(result)


def _figure(value: float, form: str) -> str:
    return "–" if math.isnan(value) else format(value, form)


def _print_calibration(result: Calibration) -> None:
    if len(result.predictors):
        say(
            "Telling collisions among runs held out of the fit. The figure for an unseen speed is the one to trust:"
        )
        print_table(
            ["Held out by", "Predictor", "Runs", "AUC", "AUC behind a lead", "Balanced accuracy"],
            [
                [unit, name, runs, *(_figure(score, ".3f") for score in scores)]
                for unit, name, runs, *scores in result.predictors.itertuples(index=False)
            ],
        )
        say(
            "With its routes reset, the simulator shows what the profile is worth on roads that it has not seen."
        )
    if result.held_out:
        say(f"Agreement with runs held out by {result.held_out}, in {result.folds} folds:")
    else:
        say("Agreement with the very runs that were fitted to, which flatters it:")
    print_table(
        ["Requirement", "Runs", "Violations", "Simulated", "AUC", "Balanced accuracy", "Median error"],
        [
            [name, runs, real, f"{simulated:.1f}", *(_figure(score, ".3f") for score in scores)]
            for name, runs, real, simulated, *scores in result.requirements.itertuples(index=False)
        ],
    )
    if len(result.collision_rates):
        print_table(
            ["Behind a", "km/h", "Runs", "Collisions", "Simulated"],
            [
                [lead, f"{speed:g}", runs, f"{real:.0%}", f"{simulated:.0%}"]
                for speed, lead, runs, real, simulated in result.collision_rates.itertuples(index=False)
            ],
        )
    say(f"Median error of the duration: {_figure(result.duration_error, '.1%')}")
    say(f"Figure: {result.figure}")
    say(f"Profile: {result.profile}")
    say(f"Use it with: --backend {shlex.quote(f'sim:{result.profile}')}")


def _print_census(result: Census) -> None:
    from ..output.text import cell_noun

    cell = cell_noun(result.space)
    judged = result.scenarios - result.errors
    print_table(
        ["Requirement", "Broken in", "Share"],
        [
            [
                f"{name} (target)" if name in result.space.target else name,
                f"{count:,}",
                f"{count / judged:.2%}",
            ]
            for name, count in result.broken.items()
        ],
    )
    if result.distinct:
        say(f"The commonest {cell}s, by {' / '.join(result.space.distinct_by)}:")
        shown = result.failures.head(_FAILURES_SHOWN)[["cell", "violations", "failure_rate"]]
        print_table(
            ["Cell", "Violations", "Share of the cell"],
            [[name, f"{count:,}", f"{rate:.1%}"] for name, count, rate in shown.itertuples(index=False)],
        )
    low, high = result.failure_rate_interval
    extent = "all" if result.exhaustive else "a sample of"
    say(f"Ran {extent} {result.scenarios:,} scenarios of {result.space.name}.")
    say(f"Violations: {result.violations:,}. Distinct: {result.distinct:,}. Errors: {result.errors:,}.")
    say(f"Failure rate: {result.failure_rate:.2%} (95% interval {low:.2%} to {high:.2%}).")
    if result.unseen_chance > 0:
        say(f"The chance that a further violation is in a new cell: {result.unseen_chance:.3%}.")
    say(f"Simulated {result.steps:,} steps in {result.simulation_s:.2f} s.")
    say(f"Every {cell} is in {result.out}." if result.out else f"Add --out DIR to keep every {cell}.")
