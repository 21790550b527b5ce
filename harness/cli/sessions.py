"""The commands that spend a budget or report on one."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Context, Exit, Option

from ... import harness
from . import flags
from .output import print_json, print_results, say, working

if TYPE_CHECKING:
    from ..results.results import Results


def run(
    context: Context,
    generator: Annotated[
        str | None, Option(metavar="G", help="What chooses the tests. Default: scout.")
    ] = None,
    backend: flags.Backend = None,
    space: flags.Space = None,
    budget: flags.Budget = None,
    tests: flags.Tests = None,
    target: flags.Target = None,
    prior: flags.Prior = None,
    rehearse: flags.Rehearse = None,
    seed: flags.Seed = None,
    workers: flags.Workers = None,
    ray: flags.Ray = None,
    driver: flags.Driver = None,
    timeout: flags.Timeout = None,
    retries: flags.Retries = None,
    max_errors: flags.MaxErrors = None,
    config: flags.Config = None,
    label: flags.Label = None,
    dry_run: flags.DryRun = False,
    out: flags.OutFolder = None,
    fail_on_violation: flags.FailOnViolation = False,
    as_json: flags.Json = False,
) -> None:
    """Spend a budget on the tests most likely to fail."""
    _search("run", **context.params)


def compare(
    context: Context,
    generators: Annotated[str, Option(metavar="G,G,…", help="The generators to compare.")] = "",
    repetitions: Annotated[
        int | None, Option(metavar="N", help="Sessions per generator. Default: 20.")
    ] = None,
    backend: flags.Backend = None,
    space: flags.Space = None,
    budget: flags.Budget = None,
    tests: flags.Tests = None,
    target: flags.Target = None,
    prior: flags.Prior = None,
    rehearse: flags.Rehearse = None,
    seed: flags.Seed = None,
    workers: flags.Workers = None,
    ray: flags.Ray = None,
    driver: flags.Driver = None,
    timeout: flags.Timeout = None,
    retries: flags.Retries = None,
    max_errors: flags.MaxErrors = None,
    config: flags.Config = None,
    label: flags.Label = None,
    dry_run: flags.DryRun = False,
    census: flags.Census = None,
    out: flags.OutFolder = None,
    fail_on_violation: flags.FailOnViolation = False,
    as_json: flags.Json = False,
) -> None:
    """Compare generators. With the --out of an earlier comparison, add generators or repetitions to it."""
    _search("compare", **context.params)


def regress(
    context: Context,
    old: Annotated[list[Path], Argument(metavar="OLD_DIR…", help="Output folders of the old version.")],
    backend: Annotated[str, Option(metavar="B", help="What runs the new version.")],
    space: Annotated[str | None, Option(metavar="NAME|FILE", help="Default: the first old folder's.")] = None,
    budget: Annotated[str | None, Option(metavar="TIME", help="Time for both stages. Default: 120m.")] = None,
    tests: Annotated[
        int | None, Option(metavar="N", help="New tests, after the whole old suite. 0: none.")
    ] = None,
    target: flags.Target = None,
    seed: flags.Seed = None,
    workers: flags.Workers = None,
    ray: flags.Ray = None,
    driver: flags.Driver = None,
    timeout: flags.Timeout = None,
    retries: flags.Retries = None,
    max_errors: flags.MaxErrors = None,
    config: flags.Config = None,
    label: flags.Label = None,
    out: flags.OutFolder = None,
    fail_on_violation: Annotated[
        bool, Option("--fail-on-violation", help="Exit with code 1 on a new failure.")
    ] = False,
    as_json: flags.Json = False,
) -> None:
    """Find what fails now that passed before."""
    with working():
        results = harness.regress(progress=True, **_options_in(context))
    _conclude(results, as_json, fail_on_violation)


def resume(
    context: Context,
    folder: Annotated[Path, Argument(metavar="DIR", help="The output folder of a run or comparison.")],
    rehearse: flags.Rehearse = None,
    workers: flags.Workers = None,
    ray: flags.Ray = None,
    timeout: flags.Timeout = None,
    retries: flags.Retries = None,
    max_errors: flags.MaxErrors = None,
    accept_changes: Annotated[
        bool, Option("--accept-changes", help="Go on although a file of the backend has changed.")
    ] = False,
    fail_on_violation: flags.FailOnViolation = False,
    as_json: flags.Json = False,
) -> None:
    """Go on with a run or comparison that was stopped."""
    with working():
        results = harness.resume(progress=True, **_options_in(context))
    _conclude(results, as_json, fail_on_violation)


def report(
    source: Annotated[Path, Argument(metavar="DIR|TABLE", help="An output folder, or a table of runs.")],
    space: flags.Space = None,
    target: flags.Target = None,
    census: flags.Census = None,
    replay: Annotated[
        str | None,
        Option(
            metavar="TEST,…", help="Run these tests again on the folder's backend, to play in the report."
        ),
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Where to write it. Default: a folder's own.")
    ] = None,
    fail_on_violation: flags.FailOnViolation = False,
    as_json: flags.Json = False,
) -> None:
    """Counts and statistics, in the terminal and as report.html, with figures as SVG and PNG."""
    with working():
        results = harness.make_report(
            source, space=space, target=target, census=census, replay=replay or (), out=out
        )
    _conclude(results, as_json, fail_on_violation)


def _options_in(context: Context) -> dict[str, Any]:
    """Without those that are only about printing and the exit code."""
    return {
        name: value for name, value in context.params.items() if name not in ("as_json", "fail_on_violation")
    }


def _search(
    command: Literal["run", "compare"], dry_run: bool, as_json: bool, fail_on_violation: bool, **options: Any
) -> None:
    generators = options.pop("generator" if command == "run" else "generators")
    if not dry_run:
        with working():
            results = getattr(harness, command)(generators, progress=True, **options)
        _conclude(results, as_json, fail_on_violation)
        return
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


def _conclude(results: Results, as_json: bool, fail_on_violation: bool) -> None:
    if as_json:
        print_json(results.to_json())
    else:
        print_results(results)
    if fail_on_violation and results.fails_gate():
        raise Exit(1)
