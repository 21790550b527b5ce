"""`doctor`: check what a backend needs, and run one short scenario on it."""

import shlex
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass
from typing import Any, Protocol, runtime_checkable

import pandas as pd

from ...scenarios.errors import BackendUnusableError, InputError
from ...scenarios.io.text import replacing
from ...scenarios.plugin import STACK_FAILED, Backend, Check, Run
from ...scenarios.space import Space
from ...scenarios.trace import Trace
from ...scenarios.traces.signals import READY
from ...scenarios.variables import Scenario
from ..budget import counted, format_duration
from ..engine.executors.local import LocalExecutor
from ..engine.session import OnDemand, SessionRules
from ..engine.sources import Proposal
from ..output.bug_report import report_text
from ..output.writing import guarded_file
from ..plugins.config import Config
from ..store.log import SessionKey, SessionLog, Tell
from .setup import Names, PathLike, choose_rig, choose_space, output_folder

_STACK_FAILED_REMEDY = "The rig works, but the stack under test died or hung. Read its log."


@runtime_checkable
class Stepwise(Protocol):
    """A backend whose run has steps that can be told apart."""

    def prepare_easy_drive(self) -> Scenario: ...

    def examine_drive(self, scenario: Scenario, seed: int, error: str | None) -> Iterator[Check]: ...


@dataclass(frozen=True)
class Diagnosis:
    """`checks` has the columns `name`, `status` (ok, warning or failed), `found` and `remedy`."""

    backend: str
    checks: pd.DataFrame
    outline: dict[str, Any] | None = None  # for a dry run: the commands and files of a test

    @property
    def healthy(self) -> bool:
        return not (self.checks["status"] == "failed").any()

    @property
    def first_failure(self) -> str | None:
        return next(iter(self.checks["name"][self.checks["status"] == "failed"]), None)

    def to_json(self) -> dict[str, Any]:
        checks = self.checks.to_dict("records")
        found = {"healthy": self.healthy, "first_failure": self.first_failure, "checks": checks}
        return {"backend": self.backend, **found, **(self.outline or {})}


def doctor(
    backend: str | None = None,
    *,
    space: PathLike | Space | None = None,
    require: Names | None = None,
    driver: str | None = None,
    python: PathLike | None = None,
    timeout: str | None = None,
    config: PathLike | None = None,
    out: PathLike | None = None,
    dry_run: bool = False,
    drive: bool = False,
    bug_report: PathLike | None = None,
) -> Diagnosis:
    """The trial's logs go to `out`, or to a new folder in hairpin-results/. A dry run touches no rig.

    With `drive`, the trial is an easy run that must arrive, and each of its steps is a check.
    """
    if dry_run and (drive or bug_report):
        raise InputError(
            "--dry-run runs nothing, so it cannot go with --drive or --bug-report. Give only one."
        )
    rig = choose_rig(Config.load(config), backend, driver, timeout, python=python)
    chosen, folder = choose_space(rig, space, None, require), output_folder(out, "doctor")
    checks: list[Check] = []
    outline = None
    earlier = set(folder.glob("*/"))
    with ExitStack() as held:
        report = held.enter_context(guarded_file(bug_report, "doctor")) if bug_report else None
        try:
            with closing(rig.open(chosen, folder=folder, offline=True)) as opened:
                if dry_run:
                    outline = outline_of(opened)
                else:
                    checks += opened.examine()
                    checks += [
                        Check("fixed", "warning", f"{n} stays at {v}") for n, v in opened.fixed.items()
                    ]
                    if all(check.status != "failed" for check in checks):
                        checks += _drive(opened) if drive and isinstance(opened, Stepwise) else _trial(opened)
        except BackendUnusableError as error:
            checks.append(Check("start", "failed", str(error)))
        if report:
            with replacing(report) as draft:
                draft.write_text(report_text(rig, checks, sorted(set(folder.glob("*/")) - earlier)), "utf-8")
    table = pd.DataFrame(map(asdict, checks), columns=["name", "status", "found", "remedy"])
    return Diagnosis(rig.backend.name, table, outline)


def _run(backend: Backend, proposal: Proposal) -> tuple[Tell, Run | None]:
    key, rules = SessionKey("verification", "doctor", 1), SessionRules(None, retries=0, max_errors=0)
    session = OnDemand(key, LocalExecutor(lambda _: backend), lambda *_: None, rules, SessionLog())
    ((_, run, whole),) = session.run([proposal])
    return run, whole


def _drive(backend: Any) -> list[Check]:
    scenario = backend.prepare_easy_drive()
    run, _ = _run(backend, Proposal(scenario, seed=0))
    return list(backend.examine_drive(scenario, 0, run.error or run.trouble))


def _trial(backend: Backend) -> list[Check]:
    started = time.monotonic()
    run, whole = _run(backend, Proposal(plainest_scenario(backend.space), seed=0, traced=True))
    assert whole
    checks = [Check("trace", "ok", _contents(whole.trace))] if whole.trace else []
    checks += [Check("not used", "warning", note) for note in whole.unused]
    return [*checks, _outcome(run, started)]


def _contents(trace: Trace) -> str:
    parts = [f"{counted(len(trace.time_s), 'step')} over {trace.time_s[-1] - trace.time_s[0]:.3g} s"]
    if trace.has_ego:
        parts.append(f"the ego '{trace.ego.name}' and {counted(len(trace.actors), 'other')}")
        parts.append("a road" if trace.paving or trace.road.segments else "no road")
    signals = dict.fromkeys([*trace.signals, *READY * trace.has_ego])
    return f"{', '.join(parts)}. Signals for formulas: {', '.join(signals) or 'none'}"


def _outcome(run: Tell, started: float) -> Check:
    if error := run.error or run.trouble:
        return Check("trial run", "warning" if run.status == "invalid" else "failed", error)
    measures = ", ".join(f"{name} {value:.4g}" for name, value in run.measures.items())
    found = f"took {format_duration(time.monotonic() - started)}: {measures}"
    if run.measures.get(STACK_FAILED):
        return Check("trial run", "warning", found, _STACK_FAILED_REMEDY)
    return Check("trial run", "ok", found)


def plainest_scenario(space: Space) -> Scenario:
    return space.scenario(space.plainest)


def outline_of(backend: Backend) -> dict[str, Any]:
    preview = backend.preview(plainest_scenario(backend.space), 0)
    return {
        "fixed": dict(getattr(backend, "fixed", {})),
        "commands": [shlex.join(command) for command in preview.commands],
        "files": dict(preview.files),
    }
