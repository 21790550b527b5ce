"""Libraries that only some users need."""

from importlib import import_module
from types import ModuleType

from ..scenarios.errors import InputError


def require_extra(extra: str, module: str) -> ModuleType:
    """Import a module of an optional extra, or say how to install it."""
    try:
        return import_module(module)
    except Exception as error:  # a build that doesn't match its neighbours fails in other ways
        raise InputError(
            f"This needs {module}, which cannot be imported ({error}). "
            f"In Hairpin's folder, run: pip install '.[{extra}]'"
        ) from None
