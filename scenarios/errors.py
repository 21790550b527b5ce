"""The failures that Hairpin reports as a message and an exit code, never as a traceback."""

from __future__ import annotations

from difflib import get_close_matches
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Iterable


class HairpinError(Exception):
    """A failure whose message is written for the user."""

    exit_code = 2


class InputError(HairpinError, ValueError):
    """A file, flag or name is wrong. The message gives the place, the cause and the remedy."""


class BackendUnusableError(HairpinError):
    """The backend cannot run tests at all."""

    exit_code = 3
    #: Whether a test had violated before it came to this.
    saw_violation = False


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, and the others where they are few."""
    names = {candidate.casefold(): candidate for candidate in known}
    nearest = get_close_matches(name.casefold(), names, n=1, cutoff=0.5)
    sentences = [f"Did you mean '{names[nearest[0]]}'?"] if nearest else []
    if names and (not nearest or 1 < len(names) <= 12):
        shown = list(names.values())[:20]
        sentences.append(f"Choose from: {', '.join(shown)}{', …' if len(names) > len(shown) else '.'}")
    return " ".join(sentences) or "There is none to choose from."


def unknown_name(kind: str, name: str, known: Iterable[str], place: str = "") -> InputError:
    prefix = f"{place}: " if place else ""
    return InputError(f"{prefix}unknown {kind} '{name}'. {suggestion(name, known)}")


def missing_file(path: Path) -> InputError:
    alike = f"*{path.suffix}" if path.suffix else "*"
    neighbours = sorted(file.name for file in path.parent.glob(alike)) if path.parent.is_dir() else []
    advice = suggestion(path.name, neighbours) if neighbours else ""
    return InputError(f"{path}: no such file. {advice if 'Did you' in advice else 'Check the path.'}")


def require_extra(extra: str, module: str) -> ModuleType:
    """Import a module of an optional extra, or say how to install it."""
    try:
        return import_module(module)
    except Exception as error:  # a build that doesn't match its neighbours fails in other ways
        raise InputError(
            f"This needs {module}, which cannot be imported ({error}). "
            f"In Hairpin's folder, run: pip install '.[{extra}]'"
        ) from None
