"""A user's driver in a process of its own, in any interpreter. `hosted` is the parent's end."""

from __future__ import annotations

from typing import Any

from ...scenarios.errors import InputError
from ..plugins.crashes import signature_of_exception
from ..plugins.user_code import describe_failure, ending_forks
from ..process.channel import CLOSED, Channel, connect_to_parent, run_as_child
from ..simulator.observation import Actor, Observation
from .fresh import as_array
from .function import BAD_ANSWER, BadAnswerError, PlainDriver

GRACE_S = 1.0


def _drive(channel: Channel, driver: PlainDriver, seed: int, note_line: bool) -> Any:
    """One run, which lasts until a message is no observation. Returns that message."""
    with driver.driving(seed, note_line) as drive:
        channel.send(None)
        while isinstance(seen := channel.receive(), dict):
            seen.update(path=as_array(seen["path"]), actors=[Actor(*actor) for actor in seen["actors"]])
            with ending_forks():
                controls = drive(Observation(**seen))
            channel.send(controls)
    return seen


def main() -> None:
    channel, driver = connect_to_parent(GRACE_S), None
    task = channel.receive()
    while task is not CLOSED:
        reference, seed, note_line = task
        try:
            driver = driver or PlainDriver(reference)
            task = _drive(channel, driver, seed, note_line)
            continue
        except InputError as error:
            channel.send({"error": str(error), "crash": None})
        except BadAnswerError as error:
            channel.send({"error": str(error), "crash": BAD_ANSWER})
        except (Exception, SystemExit) as error:
            said = f"the driver raised {describe_failure(error)}"
            channel.send({"error": said, "crash": signature_of_exception(error)})
        task = channel.receive()


if __name__ == "__main__":
    run_as_child(main)
