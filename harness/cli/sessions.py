"""The commands that spend a budget or report on one."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from ... import harness
from . import flags
from .ending import Ending
from .output import print_json, print_results, say, working

if TYPE_CHECKING:
    from ..results.results import Results


@flags.taking(flags.SEARCH, flags.GATE, until_dry=flags.UntilDry, dry_run=flags.DryRun)
def run(
    generator: Annotated[
        str | None, Option(metavar="G", help="What chooses the tests. Default: scout.")
    ] = None,
    **options: Any,
) -> None:
    """Spend a budget on the tests most likely to fail."""
    _search("run", generator, **options)


@flags.taking(flags.SEARCH, flags.GATE, until_dry=flags.UntilDry, census=flags.Census, dry_run=flags.DryRun)
def compare(
    generators: Annotated[str, Option(metavar="G,G,…", help="The generators to compare.")] = "",
    repetitions: Annotated[
        int | None, Option(metavar="N", help="Sessions per generator. Default: 20.")
    ] = None,
    **options: Any,
) -> None:
    """Compare generators. With the --out of an earlier comparison, add generators or repetitions to it."""
    _search("compare", generators, repetitions=repetitions, **options)


@flags.taking(flags.RIG, flags.GATE, rehearse=flags.Rehearse, workers=flags.Workers)
def resume(
    folder: Annotated[
        Path, Argument(metavar="DIR", help="The output folder, or the file that evaluate writes.")
    ],
    accept_changes: Annotated[
        bool, Option("--accept-changes", help="Go on although the backend has changed.")
    ] = False,
    **options: Any,
) -> None:
    """Go on with what was stopped."""
    ending = Ending(options)
    with working():
        results = harness.resume(folder, accept_changes=accept_changes, progress=True, **options)
    ending.conclude(results.gate, results.to_json, lambda: print_results(results), results.decide_rate)


@flags.taking(flags.GATE, space=flags.Space, target=flags.Target, census=flags.Census)
def report(
    source: Annotated[Path, Argument(metavar="DIR|TABLE", help="An output folder, or a table of runs.")],
    replay: Annotated[
        str | None,
        Option(
            metavar="TEST,…", help="Run these tests again on the folder's backend, to play in the report."
        ),
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Where to write it. Default: a folder's own.")
    ] = None,
    **options: Any,
) -> None:
    """Counts and statistics, in the terminal and as report.html, with figures as SVG and PNG."""
    _judge(harness.make_report, source, replay=replay or (), out=out, **options)


def _judge(job: Callable[..., Results], subject: Any, **options: Any) -> None:
    ending = Ending(options)
    with working():
        results = job(subject, **options)
    ending.conclude(results.gate, results.to_json, lambda: print_results(results))


def _search(command: Literal["run", "compare"], generators: Any, dry_run: bool, **options: Any) -> None:
    if not dry_run:
        _judge(getattr(harness, command), generators, progress=True, **options)
        return
    as_json = Ending(options).as_json
    options.pop("census", None)
    with working():
        outline = harness.dry_run(command, generators, **options)
    if as_json:
        print_json(outline)
        return
    fixed, commands, files = (outline.pop(key) for key in ("fixed", "commands", "files"))
    outline["fixed by the backend"] = [f"{name} = {value}" for name, value in fixed.items()] or None
    for name, value in outline.items():
        if value is not None:
            say(f"{name}: {', '.join(value) if isinstance(value, list) else value}")
    if commands:
        say("\n  ".join(["\nOne test would run:", *commands]))
    for name, text in files.items():
        say("\n  ".join([f"\nIt would write {name}:", *text.splitlines()]))
    say("Nothing was run.")
