"""A child process that runs whole sessions, or single tests. Only its parent writes to the store."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ...scenarios.errors import BackendUnusableError, HairpinError
from ...scenarios.plugin import ClockKind
from ..process.channel import CLOSED, Channel, connect_to_parent, run_as_child
from ..store.log import Ask, Ending, Tell
from .cluster.shipping import unpack
from .job import Job
from .plan import Plan
from .pool import WORKER_GRACE_S
from .rigs import LocalRigs


class _Parent(logging.Handler):
    """Answers the parent's messages, with the warnings that have gathered meanwhile."""

    def __init__(self, channel: Channel) -> None:
        super().__init__(logging.WARNING)
        self._channel = channel
        self.warnings: list[str] = []
        self.scratch = ""  # the folder with the copies of the user's files

    def emit(self, record: logging.LogRecord) -> None:
        self.warnings.append(self.in_users_terms(record.getMessage()))

    def in_users_terms(self, text: str) -> str:
        """With the paths of their own files, not of the copies."""
        return text.replace(self.scratch, "")

    def answer(self, *content: Any) -> None:
        warnings, self.warnings = self.warnings, []
        self._channel.send([warnings, content])

    def next_message(self) -> list[Any]:
        if (message := self._channel.receive()) is CLOSED:
            raise KeyboardInterrupt
        return list(message)


class _SentJournal:
    def __init__(self, parent: _Parent) -> None:
        self._parent = parent

    def asked(self, asks: Sequence[Ask]) -> None:
        self._send("asked", asks)

    def told(self, tell: Tell) -> None:
        self._send("told", tell)

    def rehearsed(self, asks: Sequence[Ask], tells: Sequence[Tell]) -> None:
        self._send("rehearsed", asks, tells)

    def timed(self, clock: ClockKind | None, elapsed_s: float) -> None:
        self._send("timed", clock, elapsed_s)

    def ended(self, ending: Ending) -> None:
        self._parent.answer("ended", ending)

    def _send(self, *entry: Any) -> None:
        self._parent.answer(*entry)
        self._parent.next_message()  # which says that it is stored


def _open(opening: dict[str, Any], parent: _Parent, held: ExitStack) -> tuple[Plan, LocalRigs]:
    if (own := version("hairpin")) != opening["version"]:
        raise BackendUnusableError(f"A worker has Hairpin {own}. Install {opening['version']} on every node.")
    plan, folder = Plan.model_validate(opening["plan"]), Path(opening["folder"])
    if opening["parcel"] is not None:
        parent.scratch = held.enter_context(TemporaryDirectory(prefix="hairpin-", ignore_cleanup_errors=True))
        plan = unpack(plan, opening["parcel"], Path(parent.scratch))
        if not Path(opening["home"]).is_dir():  # no disk is shared with the writer
            folder = Path.home() / "hairpin-results" / folder.parent.name / folder.name
    return plan, held.enter_context(LocalRigs(plan, 1, opening["number"], folder))


def _serve(parent: _Parent, held: ExitStack) -> None:
    _, opening = parent.next_message()
    plan, rigs = _open(opening, parent, held)
    if opening["parcel"] is None:
        parent.warnings.clear()  # the parent has opened this backend too, and has said it all
        parent.answer("opened")
    else:
        parent.answer("opened", *rigs.to_json())
    while True:
        kind, *content = parent.next_message()
        if kind == "session":
            Job.from_json(content[0], rigs.space).run(plan, rigs, _SentJournal(parent))
        elif kind == "test":
            run, tries, wall_s = rigs.attempt(Ask._make(content[0]))
            parent.answer("attempt", [run.measures, run.duration_s, run.error], tries, wall_s)
        else:
            parent.answer("alive")


def main() -> None:
    parent = _Parent(connect_to_parent(WORKER_GRACE_S))
    logging.getLogger("hairpin").addHandler(parent)
    try:
        with ExitStack() as held:
            _serve(parent, held)
    except HairpinError as error:
        parent.answer("failed", error.exit_code, parent.in_users_terms(str(error)))


if __name__ == "__main__":
    run_as_child(main)
