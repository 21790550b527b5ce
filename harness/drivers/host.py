"""A user's function in a process of its own, so that its crash or hang can be told from the rig's."""

from pathlib import Path
from typing import Any

import numpy as np

from ...scenarios.errors import InputError
from ..plugins.user_code import describe_failure, ending_forks
from ..process.channel import CLOSED, connect_to_parent, run_as_child
from ..process.child import Child, ChildGoneError
from ..simulator.observation import Actor, Observation
from .command import StackFailedError
from .function import BadAnswerError, PlainDriver

_GRACE_S = 1.0


class HostedDriver:
    """The parent's end. It is asked first for [reference, seed], then for the fields of each observation."""

    def __init__(self) -> None:
        self._child = Child(__name__, Path.cwd(), _GRACE_S)

    def ask(self, message: Any, limit_s: float) -> Any:
        self._child.send(message)
        try:
            answer = self._child.receive(limit_s)
        except TimeoutError:
            raise StackFailedError(f"the driver gave no answer for {limit_s:g} s") from None
        except ChildGoneError as gone:
            raise StackFailedError(f"the driver's process {gone}") from None
        if isinstance(answer, str):
            raise StackFailedError(answer)
        return answer

    def close(self) -> None:
        self._child.close()


def main() -> None:
    channel = connect_to_parent(_GRACE_S)
    if (task := channel.receive()) is CLOSED:
        return
    reference, seed = task
    try:
        with PlainDriver(reference).driving(seed) as drive:
            channel.send(None)
            while (seen := channel.receive()) is not CLOSED:
                seen |= {
                    "path": np.array(seen["path"]),
                    "actors": [Actor(*actor) for actor in seen["actors"]],
                }
                with ending_forks():
                    controls = drive(Observation(**seen))
                channel.send(controls)
    except (InputError, BadAnswerError) as error:
        channel.send(str(error))
    except (Exception, SystemExit) as error:
        channel.send(f"the driver raised {describe_failure(error)}")


if __name__ == "__main__":
    run_as_child(main)
