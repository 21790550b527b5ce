"""What a backend does around a run in a CARLA town, whoever drives."""

import gzip
import json
import logging
import shutil
import zlib
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ....scenarios.errors import InputError
from ....scenarios.options import Options
from ....scenarios.plugin import STACK_FAILED, BackendSetup, Check, Run
from ....scenarios.seeds import derive_seed
from ....scenarios.space import Space
from ....scenarios.trace import Trace
from ....scenarios.variables import Scenario
from ...process.watch import SpoiltRunError, Watch
from ..logs import ends_of_logs, kept_folder
from ..remedies import remedy_for
from ..supervised import Seconds, SupervisedBackend
from .first_drive import ONCOMING_FROM_M, easy_scenario, steps_passed
from .orders import check_space, order_for, rig_space
from .result import Steps, has_driven, measures_so_far, read_journal, signature_of, six_measures, trace_of

log = logging.getLogger(__name__)

ORDER, RESULT, _TOWN = "order.json", "result.json", "town.xodr.gz"
_ENOUGH_DISK_GB, _TOO_LITTLE_DISK_GB = 5.0, 0.2
_LINES_QUOTED, _CHARACTERS_QUOTED = 5, 800


class NeverDroveError(SpoiltRunError):
    """The stack failed before it had been seen to drive, so the fault may lie in how it is set up."""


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
    #: The log, in a try's folder, that has what the stack printed.
    stack_log: str
    #: The other files that a sound run leaves.
    other_logs: tuple[str, ...] = ()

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
        self._traced = self._seen_to_drive = self._is_easy = False
        self._last_trouble: SpoiltRunError | str | None = None
        # A file of this name in a try's folder tells other workers, and a resumed session, that this stack drives.
        stack = [name, setup.argument, setup.driver, setup.python, dict(setup.options)]
        self._proof_of_driving = f"drove-{derive_seed(json.dumps(stack, sort_keys=True, default=str)):08x}"

    @classmethod
    def default_space(cls, argument: str) -> Space:
        return rig_space()

    def order(self, scenario: Scenario, seed: int) -> dict[str, Any]:
        return (
            order_for(scenario, seed)
            | self._limits
            | ({"oncoming_from_m": ONCOMING_FROM_M} if self._is_easy else {})
        )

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
                failure = result["stack_failure"]
                if not self._drives(result["steps"], folder) and failure:
                    raise NeverDroveError(f"The stack has not been seen to drive on this rig: {failure}")
            except SpoiltRunError as spoilt:
                certain = measures_so_far(*self.logged(folder))
                said = self._explained(str(spoilt), folder, isinstance(spoilt, NeverDroveError))
                self._last_trouble = type(spoilt)(said, certain)
                raise self._last_trouble from None
            for note in [*result["notes"], *_unfelt_contacts(result)]:
                log.warning("%s, towards (%g, %g): %s", order["town"], *order["goal"][:2], note)
            if failure:
                self._last_trouble = self._explained(failure, folder, True)
                log.warning("The stack failed on a healthy rig: %s", self._last_trouble)
        trace = trace_of(result, order) if self._traced and result.get("frames") else None
        measures[STACK_FAILED] = float(bool(failure))
        return Run(measures, trace=trace, signature=signature_of(result))

    def run_traced(self, scenario: Scenario, seed: int) -> Run:
        self._traced = True
        try:
            return self.run(scenario, seed)
        finally:
            self._traced = False

    def prepare_easy_drive(self) -> Scenario:
        self._is_easy = True
        return easy_scenario(self.space)

    def examine_drive(self, scenario: Scenario, seed: int, error: str | None) -> Iterator[Check]:
        kept = self.setup.folder and kept_folder(self.setup.folder, scenario, seed)
        if not kept:
            yield Check("server", "failed", error or "The run did not begin.")
            return
        trouble = self._last_trouble or error
        never_drove, logs = isinstance(trouble, NeverDroveError), (RESULT, self.stack_log, *self.other_logs)
        records = bool(stored_order(kept).get("recording", True))
        yield from steps_passed(kept, self.logged(kept)[0], str(trouble or ""), never_drove, logs, records)

    def disk_check(self) -> Check:
        wanted = (self.setup.folder or self.directory).absolute()
        free_gb = shutil.disk_usage(next(p for p in (wanted, *wanted.parents) if p.exists())).free / 1e9
        check = Check("disk", "ok", f"{free_gb:.1f} GB are free for logs and recordings")
        if free_gb >= _ENOUGH_DISK_GB:
            return check
        status: Any = "failed" if free_gb < _TOO_LITTLE_DISK_GB else "warning"
        return replace(check, status=status, remedy="Make room, or name an --out on another disk.")

    def _drives(self, steps: Steps, folder: Path) -> bool:
        """Whether the stack has been seen to drive on this rig, in this run or an earlier one."""
        if has_driven(steps):
            self._seen_to_drive = True
            (folder / self._proof_of_driving).touch()
        elif not self._seen_to_drive and self.setup.folder:
            self._seen_to_drive = any(self.setup.folder.glob(f"*/{self._proof_of_driving}"))
        return self._seen_to_drive

    def _explained(self, problem: str, folder: Path, of_the_stack: bool) -> str:
        ends = ends_of_logs(folder)
        parts = [f"{problem.rstrip('.')}.", remedy_for(problem, *ends.values())]
        lines = [line.strip() for line in ends.get(self.stack_log, "").splitlines()] if of_the_stack else []
        last = [line for line in lines if line and not line.startswith("hairpin: ")][-_LINES_QUOTED:]
        if any(line not in problem for line in last):
            parts.append(f"Its last lines: {' | '.join(last)[-_CHARACTERS_QUOTED:].rstrip('.')}.")
        parts.append(f"Logs: {folder.parent.name}/{folder.name}" if self.setup.folder else "")
        return " ".join(filter(None, parts))


def order_text(order: Mapping[str, Any]) -> str:
    return json.dumps(order, indent=1) + "\n"


def read_result(folder: Path) -> dict[str, Any]:
    try:
        result = json.loads((folder / RESULT).read_bytes())
    except (OSError, ValueError):
        raise SpoiltRunError("the run left no result") from None
    if "error" in result:
        raise (NeverDroveError if result.get("of_the_stack") else SpoiltRunError)(result["error"])
    return result


def kept_town(kept: Path) -> str | None:
    """The OpenDRIVE text of the town in which a try ran, as its server gave it."""
    with suppress(OSError, EOFError, ValueError, zlib.error):
        return gzip.decompress((kept / _TOWN).read_bytes()).decode()
    return None


def stored_order(kept: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError):
        return dict(json.loads((kept / ORDER).read_bytes()))
    raise InputError(f"{kept / ORDER}: cannot be read, so there is no recording to play. Run the test again.")


def _unfelt_contacts(result: Mapping[str, Any]) -> Iterator[str]:
    for kind in sorted({kind for _, kind, _ in result["events"]} & {"vehicle", "walker"} - {*result["felt"]}):
        yield f"The ego's box overlapped a {kind}'s. That counts as a collision, though CARLA reported none."
