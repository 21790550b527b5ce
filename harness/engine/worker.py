"""A child process that runs single tests, or whole sessions. Only its parent writes to the store."""

import logging
from contextlib import ExitStack, closing
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ...scenarios.errors import BackendUnusableError, HairpinError
from ...scenarios.sources.toml import space_to_dict
from ..process.channel import CLOSED, Channel, connect_to_parent, run_as_child
from ..store.log import Entry, SessionKey
from .executors.local import LocalExecutor
from .executors.messages import (
    Assignment,
    Failed,
    Logged,
    Open,
    Opened,
    Ran,
    Ready,
    Reply,
    Request,
    RunTests,
    decode,
    encode,
)
from .executors.process import WORKER_GRACE_S
from .executors.shipping import unpack
from .plan import Plan
from .search import Searcher


class _Parent(logging.Handler):
    """Replies to the parent's requests, with the warnings that have gathered meanwhile."""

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

    def reply(self, content: Opened | Ran | Logged | Ready | Failed) -> None:
        warnings, self.warnings = self.warnings, []
        self._channel.send(encode(Reply(content, warnings)))

    def next_request(self) -> Any:
        if (message := self._channel.receive()) is CLOSED:
            raise KeyboardInterrupt
        return decode(message, Request)

    def journal(self, key: SessionKey, entry: Entry) -> None:
        self.reply(Logged(key, entry))
        self.next_request()  # which says that it is stored


def _open(opening: Open, parent: _Parent, held: ExitStack) -> tuple[Plan, LocalExecutor]:
    if (own := version("hairpin")) != opening.version:
        raise BackendUnusableError(f"A worker has Hairpin {own}. Install {opening.version} on every node.")
    plan, logs = Plan.model_validate(opening.plan), Path(opening.logs) if opening.logs else None
    if opening.parcel is not None:
        parent.scratch = held.enter_context(TemporaryDirectory(prefix="hairpin-", ignore_cleanup_errors=True))
        plan = unpack(plan, opening.parcel, Path(parent.scratch))
        if logs and not Path(opening.shared_folder or "").is_dir():
            logs = Path.home() / "hairpin-results" / logs.parent.name / logs.name
    executor = LocalExecutor(lambda _: plan.rig.open(plan.load_space(), opening.rig, logs))
    return plan, held.enter_context(executor)


def _serve(parent: _Parent, held: ExitStack) -> None:
    opening = parent.next_request()
    plan, executor = _open(opening, parent, held)
    searcher = held.enter_context(closing(Searcher(plan, executor, opening.rig)))
    if opening.parcel is None:
        parent.warnings.clear()  # the parent has opened this backend too, and has said it all
    space = executor.space
    parent.reply(
        Opened(space_to_dict(space), space.pool, executor.clock, executor.fixed, executor.batch_size)
    )
    while True:
        match request := parent.next_request():
            case RunTests():
                parent.reply(Ran(executor.run(0, request.orders)))
            case Assignment():
                searcher.run(request, parent.journal)
                parent.reply(Ready())
            case _:
                parent.reply(Ready())


def main() -> None:
    parent = _Parent(connect_to_parent(WORKER_GRACE_S))
    logging.getLogger("hairpin").addHandler(parent)
    try:
        with ExitStack() as held:
            _serve(parent, held)
    except HairpinError as error:
        parent.reply(Failed(error.exit_code, parent.in_users_terms(str(error))))


if __name__ == "__main__":
    run_as_child(main)
