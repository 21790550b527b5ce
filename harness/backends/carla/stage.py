"""The world of one run on `carla://`, which Hairpin alone ticks."""

import math
import time
from pathlib import Path
from typing import Any

from .in_container.route import StagingError
from .in_container.scene import Cast
from .in_container.server import Reporter, longest_pause_s, require_episode, require_health

_STACK_DIES_WITHIN_S = 10.0  # of a pause that made it give up


class Stage:
    def __init__(
        self, client: Any, world: Any, cast: Cast, order: dict[str, Any], folder: Path, reporter: Reporter
    ) -> None:
        self._client, self._world, self.cast, self.order = client, world, cast, order
        self.folder, self._reporter = folder, reporter
        self.hero = cast.vehicles["hero"]
        self._frame: int | None = None
        self._paused_at, self._paused_s = -math.inf, 0.0

    def tick(self) -> Any:
        began = time.monotonic()
        frame = self._world.tick()
        if (took_s := time.monotonic() - began) > longest_pause_s(self.order):
            self._paused_at, self._paused_s = time.monotonic(), took_s
        require_episode(self._client, self._world)
        if self._frame is not None and frame != self._frame + 1:
            raise StagingError("Another client ticks the world, or has made it asynchronous.")
        self._frame = frame
        self._reporter.beat(f"frame {frame}")
        return self._world.get_snapshot()

    def require_innocence(self) -> None:
        """Raises unless the server is well, and was so when the stack failed."""
        require_health(self._client, self._world, self.order)
        if time.monotonic() - self._paused_at < self.order["stack_stall_s"] + _STACK_DIES_WITHIN_S:
            raise StagingError(f"The server stood still for {self._paused_s:.0f} s before the stack failed.")
