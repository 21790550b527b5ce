"""The process in which the user's function drives on CARLA. A text for an answer is a failure."""

import numpy as np

from ....scenarios.errors import InputError
from ...drivers.function import BadAnswerError, PlainDriver
from ...plugins.user_code import describe_failure
from ...process.channel import CLOSED, connect_to_parent, run_as_child
from ...simulator.observation import Actor, Observation

GRACE_S = 1.0


def main() -> None:
    channel = connect_to_parent(GRACE_S)
    if (reference := channel.receive()) is CLOSED:
        return
    try:
        drive = PlainDriver(reference).start()
        channel.send(None)
        while (seen := channel.receive()) is not CLOSED:
            seen |= {"path": np.array(seen["path"]), "actors": [Actor(*actor) for actor in seen["actors"]]}
            channel.send(drive(Observation(**seen)))
    except (InputError, BadAnswerError) as error:
        channel.send(str(error))
    except (Exception, SystemExit) as error:
        channel.send(f"the driver raised {describe_failure(error)}")


if __name__ == "__main__":
    run_as_child(main)
