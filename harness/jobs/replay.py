"""`replay`: run one test again, as it was or with changes."""

import logging
import math
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from ...scenarios.errors import InputError
from ...scenarios.io.spelling import column_key, parse_value
from ...scenarios.io.text import replacing
from ...scenarios.outcome import Status
from ...scenarios.plugin import Run
from ...scenarios.space import Space
from ...scenarios.trace import Trace
from ...scenarios.variables import Scenario, Value
from ..backends.logs import RUNS, kept_folder
from ..budget import counted, whole_number
from ..engine.campaign import Campaign
from ..engine.changes import check_digest, digests
from ..engine.plan import Rig
from ..engine.session import ErrorLimitError, Result
from ..engine.sources import Proposal
from ..output.provenance import backend_name, command, settings
from ..output.viewer.clips import Clip, same_measures, write_viewer
from ..output.viewer.stored_traces import keep_for_pages, stored_traces
from ..output.writing import guarded_file
from ..plugins.config import Config
from ..results.gate import Gate
from ..results.record import gate_on, load_record, results_folder
from .folders import keeping_checks_in
from .originals import Original, find_original
from .planning import check_plan
from .setup import PathLike, choose_rig, choose_space, output_folder

log = logging.getLogger(__name__)

_MOST_REPEATS = 1_000_000
_DIFFERENCES_NAMED = 3
_NOT_KEPT = "These are its stored values. No trace of it was kept."


@dataclass(frozen=True)
class Replay:
    """The first run used the test's own seed. `runs` has a row for it and for each repeat."""

    scenario: Scenario
    measures: Mapping[str, float]
    status: Status
    error: str | None
    matches: bool | None  # whether the measures equal the stored ones; None where none are stored
    stored: Mapping[str, float] | None
    runs: pd.DataFrame
    trace: Trace | None
    space: Space
    files: list[Path]  # what was written to show the run
    old_values: Scenario  # of the variables that were changed
    old_status: Status | None  # None where none is stored

    @property
    def gate(self) -> Gate:
        return gate_on([self.runs], self.space)

    def to_json(self) -> dict[str, Any]:
        keys = (
            "scenario",
            "measures",
            "status",
            "error",
            "matches",
            "stored",
            "files",
            "old_values",
            "old_status",
        )
        runs = self.runs.to_dict("records")
        return {key: getattr(self, key) for key in keys} | {"seed": runs[0]["seed"], "runs": runs}


def replay(
    source: PathLike | Mapping[str, Value],
    test: int | None = None,
    *,
    backend: str | None = None,
    changes: Mapping[str, Value] | None = None,
    repeat: int = 1,
    space: PathLike | Space | None = None,
    seed: int | None = None,
    driver: str | None = None,
    python: PathLike | None = None,
    timeout: str | None = None,
    retries: int | None = None,
    max_errors: int | None = None,
    workers: int | None = None,
    ray: str | None = None,
    config: PathLike | None = None,
    progress: bool = False,
    out: PathLike | None = None,
    viewer: bool = False,
    beside: int | None = None,
) -> Replay:
    """Run test number `test` of an output folder, or a scenario from a JSON file or a dict.

    What shows the run is written to `out`, or to `replays/` in the output folder: a backend's own pictures, and
    with `viewer` a page and a GIF. In those, test `beside` of the same folder plays side by side with it.
    """
    whole_number(repeat, "--repeat", 1, _MOST_REPEATS)
    original = find_original(source, test)
    other = None if beside is None else _test_beside(source, original, beside)
    if backend is None and driver is None and original.ran_on:
        log.warning(
            "%s: was run on %s. To use that, name it with --backend or --driver.", source, original.ran_on
        )
    variants = Config.load(config)
    rig = choose_rig(variants, backend, driver, timeout, retries, original.rig, python)
    chosen = choose_space(rig, space or original.space, like=original.space)
    values = _as_values(original.scenario, chosen, original.place)
    unchanged = chosen.scenario(chosen.point(values, original.place))
    scenario = changed(unchanged, changes or {}, chosen)
    first_seed = original.seed or 0 if seed is None else whole_number(seed, "--seed", 0, 2**31 - 1)
    plan = check_plan(rig, chosen, variants, max_errors=max_errors, workers=workers, ray=ray)

    original.refuse_if_in_use(rig)
    rig.announce_users_code()
    stem = original.files_stem or output_folder(None, "replay") / "scenario"
    before = original.rig or rig
    same_rig = before.subject == rig.subject
    same_source = original.space is None or chosen.source == original.space.source
    as_it_was = same_rig and same_source and scenario == unchanged and first_seed == (original.seed or 0)
    # Only a plain replay may replace the files of a plain replay.
    name = stem.name + ("" if as_it_was else "-changed") + ("" if beside is None else f"-beside-{beside}")
    stem = (stem.parent if out is None else output_folder(out, "replay")) / name
    with ExitStack() as held:
        # In a place that the user names, somebody else's files may stand.
        guard = partial(_guard, held, None if out is None else ("replay", original.place))
        for ending in (".html", ".gif") if viewer or other else ():
            guard(Path(f"{stem}{ending}"))
        with Campaign(plan, stem.parent / RUNS, show_progress=progress and repeat > 1) as campaign:
            campaign.executor.space.point(scenario, f"{original.place}, on this backend")
            results = _repeated(
                campaign, original, Proposal(scenario, "verification", first_seed, traced=True), repeat
            )
        first, tell = _as_judged(results[0]), results[0].tell
        if original.folder and out is None and same_rig and not (rig.is_free or rig.declared.keeps_traces):
            keep_for_pages(original.folder, scenario, first_seed, first)
        stored = _as_stored(original, original.space or chosen)
        matches = None
        if original.measures is not None:
            matches = first.error is None and same_measures(first.measures, original.measures)
        files = [Path(f"{stem}-{Path(name).name}") for name in first.files]
        for path, content in zip(files, first.files.values(), strict=True):
            with replacing(guard(path)) as draft:
                draft.write_bytes(content)
        if viewer or other:
            given = [] if isinstance(source, Mapping) else [source, *[test] * (test is not None)]
            flags = {"backend": backend, "driver": driver, "seed": seed, "config": config, "beside": beside}
            named_space = None if isinstance(space, Space) else space
            line = command("replay", *given, *settings(changes or {}), space=named_space, **flags)
            note = "Its measures differ from the stored ones." if as_it_was and matches is False else ""
            clips = [
                Clip("now", original.title + " (changed)" * (not as_it_was), chosen, scenario, first, note)
            ]
            if other:
                clips.append(_run_beside(other, stem.parent))
            elif as_it_was:
                clips += _its_fix(original, chosen)
            else:
                clips[:0] = _before(original, before, original.space or chosen, same_rig, stem.parent)
            facts = {
                "Backend": backend_name(rig),
                "Driver": rig.driver,
                "Space": chosen.name,
                "Seed": str(first_seed),
            }
            try:
                files += write_viewer(
                    clips, stem, line, facts, first.files, [rig, before], _causes(original, clips)
                )
            except InputError as error:  # the run may have taken minutes, and its result must not be lost
                log.warning("%s", error)
    runs = pd.DataFrame(
        {"seed": ask.seed, **each.measures, "duration_s": each.duration_s, "status": each.status}
        for ask, each, _ in results
    )
    files += [logs] if (logs := kept_folder(stem.parent / RUNS, scenario, first_seed)) else []
    return Replay(
        scenario,
        first.measures,
        tell.status,
        tell.error,
        matches,
        original.measures,
        runs,
        first.trace,
        chosen,
        files,
        {name: value for name, value in unchanged.items() if value != scenario[name]},
        stored.status if stored else None,
    )


def rerun(rig: Rig, space: Space, tests: Sequence[tuple[Scenario, int]], logs: Path) -> list[Run]:
    """Each scenario with its seed, traced."""
    rig.announce_users_code()
    with (
        Campaign(check_plan(rig, space, Config.load(None), max_errors=0), logs) as campaign,
        campaign.on_demand(campaign.aside("verification", "rerun"), len(tests)) as session,
    ):
        return [
            *map(
                _as_judged, session.run([Proposal(s, "verification", seed, traced=True) for s, seed in tests])
            )
        ]


def _repeated(campaign: Campaign, original: Original, first: Proposal, times: int) -> list[Result]:
    """Repeats that take a rig's time are kept in the folder, so that the same command goes on from them."""
    rig, results = campaign.plan.rig, dict[int, Result]()
    name = f"replay {original.number} {check_digest(rig, first, digests(rig))}"
    with (
        keeping_checks_in(original.folder if times > 1 and not rig.is_free else None, campaign),
        campaign.on_demand(campaign.aside("verification", name), times) as session,
    ):
        try:
            session.stream((first.repeat(number) for number in range(times)), results.__setitem__)
        except ErrorLimitError as error:
            error.saw_violation = any(result.tell.status == "violation" for result in results.values())
            raise
    if retried := sum(result.tell.attempts > 1 and result.tell.error is None for result in results.values()):
        log.warning("%s needed more than one try.", counted(retried, "run"))
    return [results[number] for number in range(times)]


def _as_judged(result: Result) -> Run:
    assert result.traced
    return replace(result.traced, measures=result.outcome.measures, error=result.tell.error)


def _guard(held: ExitStack, job: tuple[str, ...] | None, path: Path) -> Path:
    return held.enter_context(guarded_file(path, *job)) if job else path


def _test_beside(source: PathLike | Mapping[str, Value], original: Original, test: int) -> Original:
    if original.folder is None:
        raise InputError(
            f"--beside {test}: needs an output folder to take the test from. Name one, and a test."
        )
    return find_original(source, whole_number(test, "--beside", 1))


def _run_beside(other: Original, out: Path) -> Clip:
    """It was asked for, so its rig may start, unless its trace is to be had without."""
    assert other.rig and other.space
    if free := _as_it_was(other, other.rig, other.space):
        return free[0]
    other.refuse_if_in_use(other.rig)
    (run,) = rerun(other.rig, other.space, [(dict(other.scenario), other.seed or 0)], out / RUNS)
    return Clip("before", other.title, other.space, dict(other.scenario), run)


def _as_stored(original: Original, space: Space) -> Clip | None:
    """Without a film."""
    if original.measures is None or (
        original.tell is None and {r.measure for r in space.targets} - set(original.measures)
    ):
        return None
    run = Run(original.measures)
    if original.tell:
        run = replace(run, error=original.tell.error, invalid=original.tell.status == "invalid")
    return Clip("before", original.title, space, _scenario_of(original, space), run, _NOT_KEPT)


def _before(original: Original, rig: Rig, space: Space, is_running: bool, out: Path) -> list[Clip]:
    """A simulator that `is_running` the user's driver anyway runs the original too. No rig does."""
    stored = _as_stored(original, space)
    if stored and stored.run.error:
        return [stored]
    if (free := _as_it_was(original, rig, space)) or stored is None:
        return free
    if is_running and rig.declared.is_self_contained:
        (run,) = rerun(rig, stored.space, [(stored.scenario, original.seed or 0)], out / RUNS)
        if not same_measures(run.measures, stored.run.measures):
            return [replace(stored, note="These are its stored values. Run again, it gave other measures.")]
        if original.folder:
            keep_for_pages(original.folder, stored.scenario, original.seed or 0, run)
        return [replace(stored, run=run, note="")]
    return [stored]


def _causes(original: Original, clips: Sequence[Clip]) -> list[str]:
    """Only where two runs differ in more than the viewer names."""
    first, second = clips[0].scenario, clips[-1].scenario
    if not original.folder or sum(first[name] != second.get(name) for name in first) <= _DIFFERENCES_NAMED:
        return []
    from ..results.explanation import standing_explanation  # scikit-learn takes a second to import

    return standing_explanation(load_record(original.folder)).explanation.variables_that_matter


def _scenario_of(original: Original, space: Space) -> Scenario:
    return space.scenario(space.point(_as_values(original.scenario, space, original.place), original.place))


def _as_it_was(original: Original, rig: Rig, space: Space) -> list[Clip]:
    """Nothing where that would start a rig or run the user's code once more."""
    scenario = _scenario_of(original, space)
    with stored_traces(rig, space, original.folder) as traces:
        run = traces(scenario, original.seed or 0, original.measures or {})
    return [Clip("before", original.title, space, scenario, run)] if run else []


def _its_fix(original: Original, space: Space) -> list[Clip]:
    if original.rig is None or original.fix is None:
        return []
    with stored_traces(original.rig, space, original.folder) as traces:
        run = traces(original.fix.scenario, original.fix.seed, original.fix.measures)
    return [Clip("fixed", "Its verified fix", space, original.fix.scenario, run)] if run else []


def changed(scenario: Scenario, changes: Mapping[str, Value], space: Space) -> Scenario:
    values = _as_values(changes, space, "--set")
    point = space.point(scenario | values, "--set")
    space.refuse_breach(point, "--set" if values else "--space")
    result = space.scenario(point)
    for name, value in values.items():
        variable = space.variables[space.column(name)]
        if variable.code(result[name]) != variable.code(value):
            deciding = " and ".join(condition.variable for condition in variable.when)
            raise InputError(f"--set: {name} has no effect with this scenario's {deciding}. Set that too.")
    return result


def _as_values(given: Mapping[str, Any], space: Space, place: str) -> dict[str, Any]:
    """With the space's own spelling of each name, and labels and text turned into values."""
    variables = {column_key(alias): v for v in space.variables for alias in (v.name, *v.aliases)}
    values = {}
    for name, value in given.items():
        variable = variables.get(column_key(name)) or space.variables[space.column(name, place)]
        if variable.name in values:
            raise InputError(f"{place}: gives {variable.name} twice. Remove one.")
        spelt = isinstance(value, str) and math.isnan(variable.code(value))
        values[variable.name] = parse_value(variable, value) if spelt else value
    return values


def show_recording(
    folder: PathLike, test: int | None, *, backend: str | None = None, config: PathLike | None = None
) -> Path:
    """Returns when the recording is over, with the folder of the test's logs."""
    results = results_folder(Path(folder).expanduser())
    if results is None:
        raise InputError(f"--recording: {folder} is not an output folder. Name one, and a test's number.")
    original = find_original(results, test)
    kept = kept_folder(results / RUNS, original.scenario, original.seed or 0)
    if kept is None:
        raise InputError(f"{original.place}: has no recording. Only carla and pylot make one.")
    rig = choose_rig(Config.load(config), backend, stored=original.rig).model_copy(update={"driver": None})
    original.refuse_if_in_use(rig)
    with closing(rig.open(choose_space(rig, original.space))) as opened:
        opened.show_recording(kept)
    return kept
