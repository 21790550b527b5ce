"""`census`: the true failure rate of a space on `sim`, and every distinct failure in it."""

import json
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from ...scenarios.errors import InputError, unknown_name
from ...scenarios.io.text import read_text, replacing
from ...scenarios.requirements import measured
from ...scenarios.sources.toml import space_from_dict, space_to_dict
from ...scenarios.space import Space
from ..backends.sim import SimBackend
from ..budget import whole_number
from ..engine.plan import Plan, Rig
from ..output.provenance import public
from ..output.writing import guarded_folder, json_text, write_csv
from ..plugins.config import Config
from ..plugins.registry import backend_class
from ..simulator.batches import DEVICES
from ..simulator.census import Census, take_census
from ..simulator.matching import scene_for
from .setup import Names, PathLike, choose_rig, choose_space, output_folder

SUMMARY_FILE, FAILURES_FILE = "census.json", "failures.csv"
_FORMAT = 1
_STORED = ("exhaustive", "scenarios", "violations", "errors", "steps", "simulation_s", "broken")


# For a census that nobody asked for. Either takes seconds.
_MOST_LISTED, _SAMPLE = 1_000_000, 200_000


def census(
    space: PathLike | Space | None = None,
    *,
    device: str | None = None,
    out: PathLike | None = None,
    sample: int | None = None,
    target: Names | None = None,
    require: Names | None = None,
    backend: str | None = None,
    driver: str | None = None,
    seed: int = 0,
    workers: int | None = None,
    config: PathLike | None = None,
) -> Census:
    """Run every scenario of a finite space, or a sample of a continuous one. Without `out`, write nothing."""
    whole_number(seed, "--seed", 0)
    sample = None if sample is None else whole_number(sample, "--sample", 1)
    if device is not None and device not in DEVICES:
        raise unknown_name("device", device, DEVICES, "--device")
    flags = {"device": device, "threads": None if workers is None else whole_number(workers, "--workers", 1)}
    rig = choose_rig(Config.load(config), backend, driver)
    if backend_class(rig.backend.use)[0] is not SimBackend:
        raise InputError(
            f"--backend {backend}: only sim is fast enough for a census. Use sim or sim:PROFILE."
        )
    options = rig.backend.options | {name: value for name, value in flags.items() if value is not None}
    rig = rig.model_copy(update={"backend": rig.backend.model_copy(update={"options": options})})
    chosen = choose_space(rig, space, target, require)
    if over_time := [requirement.name for requirement in chosen.targets if requirement.formula]:
        raise InputError(
            f"{over_time[0]}: is a formula, but a census keeps no traces. Name other requirements with --target."
        )
    sim = rig.open(replace(chosen, requirements=tuple(measured(chosen.requirements))))
    assert isinstance(sim, SimBackend)
    if out is None:
        return take_census(sim.simulator, sim.profile, sim.space, sample, seed)

    with _new_folder(out) as folder:
        found = take_census(sim.simulator, sim.profile, sim.space, sample, seed)
        write_csv(found.failures, folder / FAILURES_FILE)
        setting = {
            "format": _FORMAT,
            "backend": public(rig.backend.use),
            "driver": public(sim.driver),
            "seed": seed,
        }
        details = {
            "space": space_to_dict(found.space),
            "cells": found.cells,
            "failures": found.failures.to_dict("list"),
        }
        with replacing(folder / SUMMARY_FILE) as draft:
            draft.write_text(json_text(setting | found.to_json() | details), encoding="utf-8")
    return found.written_to(folder)


def read_census(folder: PathLike) -> Census:
    """The census that `census` wrote to a folder."""
    path = Path(folder).expanduser() / SUMMARY_FILE
    text = read_text(path)
    try:
        stored = json.loads(text)
        if stored["format"] != _FORMAT:
            raise ValueError
        return Census(
            space=space_from_dict(stored["space"], str(path)),
            failures=pd.DataFrame(stored["failures"]),
            cells=tuple(map(tuple, stored["cells"])),
            out=path.parent,
            **{name: stored[name] for name in _STORED},
        )
    except (ValueError, KeyError, TypeError):
        raise InputError(
            f"{path}: is not a census of this version of Hairpin. Run hairpin census again."
        ) from None


def named_census(folder: PathLike, space: Space, rig: Rig | None) -> dict[str, Any]:
    """`rig` is what ran the tests that are to be held against it, where that is known."""
    census = read_census(folder)
    taken = json.loads(read_text(Path(folder).expanduser() / SUMMARY_FILE))
    if rig and issubclass(rig.declared, SimBackend):
        driver = rig.driver or scene_for(space).default_driver
        if (taken.get("backend"), taken.get("driver")) != (public(rig.backend.use), public(driver)):
            raise InputError(
                f"--census {folder}: is of another profile or driver. Take one with the same --backend and --driver."
            )
    if census.space != space:
        raise InputError(
            f"--census {folder}: is of another space or target. Take one with the same --space and --target."
        )
    return _summary(census)


def quick_census(plan: Plan) -> dict[str, Any] | None:
    """Only on sim with a built-in driver is a census cheap enough to take unasked."""
    if not plan.rig.is_free:
        return None
    sim = plan.rig.open(plan.load_space())
    assert isinstance(sim, SimBackend)
    sample = None if sim.space.size <= _MOST_LISTED else _SAMPLE
    return _summary(take_census(sim.simulator, sim.profile, sim.space, sample))


def _new_folder(out: PathLike) -> AbstractContextManager[Path]:
    """The same flags can give another census, as the driver's file may have changed. So none is replaced."""
    folder = output_folder(out, "census")
    for name in (SUMMARY_FILE, FAILURES_FILE):
        if (folder / name).exists():
            raise InputError(
                f"--out {folder}: holds a {name} already, which is never overwritten. Name another."
            )
    return guarded_folder(folder, (SUMMARY_FILE, FAILURES_FILE), "census")


def _summary(census: Census) -> dict[str, Any]:
    return {name: getattr(census, name) for name in ("cells", "scenarios", "exhaustive", "failure_rate")}
