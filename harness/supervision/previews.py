"""What one test on a backend would do, for `--dry-run`."""

import shlex
from typing import Any

from ...scenarios.backend import Backend
from ...scenarios.space import Space
from ...scenarios.variables import Scenario


def plainest_scenario(space: Space) -> Scenario:
    """Every variable at its first value."""
    return space.scenario(space.low if space.pool is None else space.pool[0])


def outline_of(backend: Backend) -> dict[str, Any]:
    preview = backend.preview(plainest_scenario(backend.space), 0)
    return {
        "fixed": dict(getattr(backend, "fixed", {})),
        "commands": [shlex.join(command) for command in preview.commands],
        "files": dict(preview.files),
    }
