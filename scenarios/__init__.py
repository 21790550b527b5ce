"""What can be tested and what a result means. These are the types that a plug-in works with."""

from typing import TYPE_CHECKING

from .lazy import lazy_attributes

_HOMES = {
    "Backend": "backend",
    "BackendSetup": "backend",
    "BackendUnusableError": "errors",
    "Categorical": "variables",
    "Check": "backend",
    "Generator": "generator",
    "HairpinError": "errors",
    "InputError": "errors",
    "Options": "options",
    "Outcome": "outcome",
    "Preview": "backend",
    "Range": "variables",
    "Requirement": "requirements",
    "Run": "backend",
    "Scenario": "variables",
    "Space": "space",
    "Trace": "trace",
    "load_space": "space_file",
}
__all__ = list(_HOMES)

if TYPE_CHECKING:
    from .backend import Backend as Backend
    from .backend import BackendSetup as BackendSetup
    from .backend import Check as Check
    from .backend import Preview as Preview
    from .backend import Run as Run
    from .errors import BackendUnusableError as BackendUnusableError
    from .errors import HairpinError as HairpinError
    from .errors import InputError as InputError
    from .generator import Generator as Generator
    from .options import Options as Options
    from .outcome import Outcome as Outcome
    from .requirements import Requirement as Requirement
    from .space import Space as Space
    from .space_file import load_space as load_space
    from .trace import Trace as Trace
    from .variables import Categorical as Categorical
    from .variables import Range as Range
    from .variables import Scenario as Scenario
else:
    __getattr__ = lazy_attributes(__name__, _HOMES)
