"""What a backend does around a run in a CARLA town, whoever drives."""

import json
import logging
import shutil
from abc import abstractmethod
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ....scenarios.errors import InputError
from ....scenarios.options import Options
from ....scenarios.plugin import STACK_FAILED, BackendSetup, Check, Run
from ....scenarios.space import Space
from ....scenarios.trace import Trace
from ....scenarios.variables import Scenario
from ...process.watch import SpoiltRunError, Watch
from ..remedies import remedy_for
from ..supervised import Seconds, SupervisedBackend
from .orders import check_space, order_for, rig_space
from .result import Steps, measures_so_far, read_journal, signature_of, six_measures, trace_of

log = logging.getLogger(__name__)

ORDER, RESULT = "order.json", "result.json"
_ENOUGH_DISK_GB, _TOO_LITTLE_DISK_GB = 5.0, 0.2
_LOG_END_BYTES = 2**14


class TownOptions(Options):
    drive_s: Seconds = 90.0  # simulated; a run that has not arrived by then ends as it is
    startup_s: Seconds = 180.0
    stall_s: Seconds = 180.0
    stack_stall_s: Seconds = 60.0
    rpc_timeout_s: Seconds = 120.0


class TownBackend(SupervisedBackend):
    keeps_traces = knows_the_scene = is_exclusive = finds_crashes = True
    is_seeded = False
    clock = "wall"

    @classmethod
    def kept_trace(cls, kept: Path) -> Trace | None:
        try:
            return trace_of(read_result(kept), stored_order(kept))
        except (SpoiltRunError, ArithmeticError, LookupError, TypeError, ValueError):
            return None  # logs may be tidied away or cut short, and the report must still be made

    def __init__(self, setup: BackendSetup, name: str, limits: TownOptions, restart_every: int = 0) -> None:
        super().__init__(setup, limits.stall_s, restart_every)
        check_space(setup.space, name)
        self._limits = {key: getattr(limits, key) for key in TownOptions.model_fields}
        self._traced = False

    @classmethod
    def default_space(cls, argument: str) -> Space:
        return rig_space()

    def order(self, scenario: Scenario, seed: int) -> dict[str, Any]:
        return order_for(scenario, seed) | self._limits

    @abstractmethod
    def drive(self, order: dict[str, Any], folder: Path, watch: Watch) -> dict[str, Any]:
        """Carry out the order, and return the result with its `steps` and `events`."""

    def logged(self, folder: Path) -> tuple[Steps, set[str]]:
        """The steps and the kinds of event of a run that was spoilt."""
        return read_journal(folder)

    def run_once(self, scenario: Scenario, seed: int, watch: Watch) -> Run:
        order = self.order(scenario, seed)
        with self.folder_for(scenario, seed) as folder:
            try:
                result = self.drive(order, folder, watch)
                measures = six_measures(result["steps"], {kind for _, kind, _ in result["events"]})
            except SpoiltRunError as spoilt:
                certain = measures_so_far(*self.logged(folder))
                raise SpoiltRunError(self._explained(str(spoilt), folder), certain) from None
            for note in result["notes"]:
                log.warning("%s, towards (%g, %g): %s", order["town"], *order["goal"][:2], note)
            if failure := result["stack_failure"]:
                log.warning("The stack failed on a healthy rig: %s", self._explained(failure, folder))
        trace = trace_of(result, order) if self._traced and "frames" in result else None
        measures[STACK_FAILED] = float(bool(failure))
        return Run(measures, trace=trace, signature=signature_of(result))

    def run_traced(self, scenario: Scenario, seed: int) -> Run:
        self._traced = True
        try:
            return self.run(scenario, seed)
        finally:
            self._traced = False

    def disk_check(self) -> Check:
        wanted = (self.setup.folder or self.directory).absolute()
        free_gb = shutil.disk_usage(next(p for p in (wanted, *wanted.parents) if p.exists())).free / 1e9
        check = Check("disk", "ok", f"{free_gb:.1f} GB are free for logs and recordings")
        if free_gb >= _ENOUGH_DISK_GB:
            return check
        status: Any = "failed" if free_gb < _TOO_LITTLE_DISK_GB else "warning"
        return replace(check, status=status, remedy="Make room, or name an --out on another disk.")

    def _explained(self, problem: str, folder: Path) -> str:
        place = f" Logs: {folder.parent.name}/{folder.name}" if self.setup.folder else ""
        remedy = remedy_for(problem, *_ends_of_logs(folder, ("recording.log",)))
        return f"{problem.rstrip('.')}.{' ' + remedy if remedy else ''}{place}"


def order_text(order: Mapping[str, Any]) -> str:
    return json.dumps(order, indent=1) + "\n"


def read_result(folder: Path) -> dict[str, Any]:
    try:
        result = json.loads((folder / RESULT).read_bytes())
    except (OSError, ValueError):
        raise SpoiltRunError("the run left no result") from None
    if "error" in result:
        raise SpoiltRunError(result["error"])
    return result


def stored_order(kept: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError):
        return dict(json.loads((kept / ORDER).read_bytes()))
    raise InputError(f"{kept / ORDER}: cannot be read, so there is no recording to play. Run the test again.")


def _ends_of_logs(folder: Path, binary: Collection[str]) -> list[str]:
    ends = []
    for path in sorted(folder.glob("*.log")):
        with suppress(OSError), path.open("rb") as file:
            file.seek(max(path.stat().st_size - _LOG_END_BYTES, 0))
            ends += [] if path.name in binary else [file.read().decode(errors="replace")]
    return ends
