"""The Ray actor. It holds a worker's share of a node, and passes JSON text to a worker process and back."""

import json
from pathlib import Path

from ...process.child import Child, ChildGoneError


class Relay:
    def __init__(self, module: str, grace_s: float) -> None:
        self._start = module, Path.cwd(), grace_s
        self._child: Child | None = None

    def start(self) -> str:
        """Not in the constructor: only during a call has Ray set the variables that name its GPU."""
        self._child = Child(*self._start)
        return json.dumps(["answer", None])

    def exchange(self, message: str) -> str:
        assert self._child
        try:
            return json.dumps(["answer", self._child.exchange(json.loads(message))])
        except ChildGoneError as gone:
            return json.dumps(["gone", str(gone)])

    def stop(self) -> None:
        if self._child:
            self._child.close()
