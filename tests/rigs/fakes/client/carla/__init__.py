"""The real wheel, with its client replaced by one that talks to the fake world."""

import os

__path__.append(os.environ["FAKE_CARLA_WHEEL"])

from .libcarla import *  # noqa: E402, F403

# isort: split
from .remote import Client, command  # noqa: E402, F401
