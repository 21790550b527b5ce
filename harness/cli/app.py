"""The `hairpin` command: its subcommands, and how a failure becomes a message and an exit code."""

import functools
import logging
import signal
import sys
import traceback
from collections.abc import Callable
from typing import Annotated, Any

import typer

from ...scenarios.errors import HairpinError, InputError
from . import doctor, estimate, explain, images, listing, regress, replay, sessions, simulator, tables
from .output import StderrLog, complain

_OWN_FAULT, _INTERRUPTED = 70, 130

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


def explained(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def guarded(*args: Any, **kwargs: Any) -> None:
        logger, handler = logging.getLogger("hairpin"), StderrLog()
        level = logger.level
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
        try:
            command(*args, **kwargs)
        except HairpinError as error:
            complain("\n".join([f"Error: {error}", *getattr(error, "__notes__", ())]))
            if kwargs.get("fail_on_violation") and getattr(error, "saw_violation", False):
                complain("The gate fails: a test had violated before that.")
                raise typer.Exit(1) from None
            raise typer.Exit(error.exit_code) from None
        except (OSError, RuntimeError) as error:
            if (message := _about_a_path(error)) is None:
                raise
            complain(f"Error: {message}")
            raise typer.Exit(InputError.exit_code) from None
        except KeyboardInterrupt as stop:
            complain(" ".join(["Stopped.", *getattr(stop, "__notes__", ())]))
            raise typer.Exit(_INTERRUPTED) from None
        finally:
            logger.removeHandler(handler)
            logger.setLevel(level)

    return guarded


def _about_a_path(error: Exception) -> str | None:
    """Any look at a path can fail: it may be too long, forbidden, or begin with a ~ that means nothing."""
    if isinstance(error, OSError) and error.filename is not None:
        return f"{error.filename}: {error.strerror}. Check the path and its rights."
    if isinstance(error, RuntimeError) and "home directory" in str(error):
        return "a path begins with ~, but names nobody's home folder. Write ./ before it."
    return None


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"hairpin {version('hairpin')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Find the scenarios in which a driving stack fails, in as little simulator time as possible."""


_COMMANDS: dict[str, Callable[..., None]] = {
    "run": sessions.run,
    "compare": sessions.compare,
    "resume": sessions.resume,
    "report": sessions.report,
    "replay": replay.replay,
    "explain": explain.explain,
    "evaluate": tables.evaluate,
    "export": tables.export,
    "import": tables.import_sessions,
    "calibrate": simulator.calibrate,
    "census": simulator.census,
    "regress": regress.regress,
    "estimate": estimate.estimate,
    "doctor": doctor.doctor,
    "list": listing.list_available,
}
_images = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help=images.ABOUT)
app.add_typer(_images, name="images")
for _group, _commands in ((app, _COMMANDS), (_images, images.COMMANDS)):
    for _name, _command in _commands.items():
        _group.command(_name)(explained(_command))


def main() -> None:
    # A job scheduler's stop is as clean as Ctrl-C, which a shell tells its background jobs to ignore.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="hairpin")
    except Exception:  # Python's own exit code would read as a violation
        traceback.print_exc()
        sys.exit(_OWN_FAULT)
