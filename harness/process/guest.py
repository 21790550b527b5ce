"""Runs one of Hairpin's modules in an interpreter that need not have Hairpin, nor any library.

    python guest.py harness.backends.function_host

That module, and all that it imports, keeps to Python 3.8 and its standard library. pyproject.toml lists them.
"""

import runpy
import sys
from pathlib import Path
from types import ModuleType

_OLDEST = (3, 8)
_PACKAGE = "hairpin_guest"  # the interpreter may have a Hairpin of its own


def main() -> None:
    if sys.version_info < _OLDEST:
        sys.exit(f"{sys.executable} is Python {sys.version.split()[0]}. Hairpin needs 3.8 or later there.")
    here = Path(__file__).resolve().parent
    sys.path[:] = [folder for folder in sys.path if folder != str(here)]
    # Bare packages, since the __init__.py of these two needs a library.
    for folder in ("", "harness", "scenarios"):
        package = ModuleType(f"{_PACKAGE}.{folder}".rstrip("."))
        package.__path__ = [str(here.parents[1] / folder)]
        sys.modules[package.__name__] = package
    runpy.run_module(f"{_PACKAGE}.{sys.argv.pop()}", run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main()
