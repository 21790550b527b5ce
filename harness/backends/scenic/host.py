"""The child process of the `scenic` backend."""

from __future__ import annotations

import sys
from contextlib import closing
from pathlib import Path

from ....scenarios.errors import InputError
from ...plugins.user_code import describe_failure
from ...process.channel import CLOSED, connect_to_parent, run_as_child

GRACE_S = 10.0  # a simulator may have to give its server back


def main() -> None:
    channel = connect_to_parent(GRACE_S)
    if (task := channel.receive()) is CLOSED:
        return
    try:
        from .runner import Runner
    except ImportError as error:
        channel.send(
            f"Scenic 3 cannot be imported in {sys.executable} ({error}). Run `python3 -m venv scenic-env && "
            "scenic-env/bin/pip install scenic==3.1.1`, and add --python scenic-env."
        )
        return
    try:
        runner = Runner(task)
        if task["connect"]:
            runner.connect()
    except InputError as error:
        channel.send(str(error))
    except (Exception, SystemExit) as error:
        cause = describe_failure(error)
        if (file := getattr(error, "filename", None)) and (line := getattr(error, "lineno", None)):
            cause = f"{getattr(error, 'msg', error)} ({Path(file).name}, line {line})"
        channel.send(f"{task['file']}: Scenic cannot compile it: {cause}. Mend that first.")
    else:
        with closing(runner):
            channel.send(runner.description())
            while (request := channel.receive()) is not CLOSED:
                channel.send(runner.reply(*request))


if __name__ == "__main__":
    run_as_child(main)
