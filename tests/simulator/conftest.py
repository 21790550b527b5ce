import textwrap

import numpy as np
import pytest

from hairpin.harness.backends.sim import SimBackend
from hairpin.scenarios.plugin import BackendSetup
from hairpin.scenarios.sources.toml import load_space


@pytest.fixture
def sim():
    """Builds a backend. Keywords that name a parameter change the profile; the others are options."""

    def build(space="driving", driver=None, **settings):
        options = {key: settings.pop(key) for key in list(settings) if key in SimBackend.Options.model_fields}
        space = load_space(space) if isinstance(space, str) else space
        backend = SimBackend(BackendSetup(space, options=options, driver=driver))
        backend.profile = backend.profile.changed(**settings)
        return backend

    return build


@pytest.fixture
def scenarios():
    def draw(backend, count, **fixed):
        points = backend.space.sample(np.random.default_rng(count), count)
        return [scenario | fixed for scenario in backend.space.decode(points)]

    return draw


@pytest.fixture
def driver(tmp_path):
    """Writes a driver's source to a file, and gives the --driver text for its `drive`."""

    def write(source, name="own"):
        path = tmp_path / f"{name}.py"
        path.write_text(textwrap.dedent(source).lstrip("\n"))
        return f"python:{path}:drive"

    return write
