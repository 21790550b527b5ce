"""A child process that runs whole sessions. Its log goes to the parent, the store's only writer."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ...scenarios.backend import ClockKind
from ...scenarios.errors import HairpinError
from ..channel import CLOSED, Channel, connect_to_parent
from .job import Job
from .log import Ask, Ending, Tell
from .plan import Plan
from .rigs import Rigs

GRACE_S = 30.0


class _SentJournal:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    def asked(self, asks: Sequence[Ask]) -> None:
        self._send("asked", asks)

    def told(self, tell: Tell) -> None:
        self._send("told", tell)

    def rehearsed(self, asks: Sequence[Ask], tells: Sequence[Tell]) -> None:
        self._send("rehearsed", asks, tells)

    def timed(self, clock: ClockKind | None, elapsed_s: float) -> None:
        self._send("timed", clock, elapsed_s)

    def ended(self, ending: Ending) -> None:
        self._send("ended", ending)

    def _send(self, *entry: Any) -> None:
        self._channel.send(entry)
        if self._channel.receive() is CLOSED:
            raise KeyboardInterrupt


def main() -> None:
    channel = connect_to_parent(GRACE_S)
    if (opening := channel.receive()) is CLOSED:
        return
    plan, number, folder = Plan.model_validate(opening[0]), opening[1], opening[2] and Path(opening[2])
    try:
        logging.disable(logging.WARNING)  # the parent has opened this backend too, and has said it all
        with Rigs(plan, first_number=number, folder=folder) as rigs:
            logging.disable(logging.NOTSET)
            while (message := channel.receive()) is not CLOSED:
                Job.from_json(message).run(plan, rigs, _SentJournal(channel))
    except HairpinError as error:
        channel.send(["failed", error.exit_code, str(error)])


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        main()
