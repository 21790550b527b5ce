"""The commands that work on single tests and on tables."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from ... import harness
from ...scenarios.errors import BackendUnusableError, InputError
from . import flags
from .output import print_json, print_table, say, working

if TYPE_CHECKING:
    from ..commands.replay import Replay


def replay(
    source: Annotated[Path, Argument(metavar="DIR|SCENARIO.json", help="An output folder, or a scenario.")],
    test: Annotated[
        int | None, Argument(metavar="[TEST_NUMBER]", help="The test's number in the folder.")
    ] = None,
    backend: Annotated[str | None, Option(metavar="B", help="Default: the folder's own, or sim.")] = None,
    changes: Annotated[
        list[str] | None, Option("--set", metavar="VAR=VALUE", help="Change a variable.")
    ] = None,
    repeat: Annotated[
        int, Option(metavar="N", help="Run it N times, from the second on with new seeds.")
    ] = 1,
    space: flags.Space = None,
    seed: Annotated[int | None, Option(metavar="N", help="Default: the test's own, or 0.")] = None,
    driver: flags.Driver = None,
    timeout: flags.Timeout = None,
    retries: flags.Retries = None,
    config: flags.Config = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Where pictures go. Default: replays/ in the folder.")
    ] = None,
    recording: Annotated[
        bool, Option("--recording", help="Play the test's recording in CARLA, and run nothing.")
    ] = False,
    fail_on_violation: flags.FailOnViolation = False,
    as_json: flags.Json = False,
) -> None:
    """Run one test again, as it was or with changes."""
    if recording:
        with working():
            shown = harness.show_recording(source, test, backend=backend, config=config)
        if as_json:
            print_json({"recording": shown})
        return
    for change in changes or ():
        if "=" not in change:
            raise InputError(f"--set {change}: gives no value. Write --set VARIABLE=VALUE.")
    with working():
        result = harness.replay(
            source,
            test,
            backend=backend,
            changes=dict(change.split("=", 1) for change in changes or ()),
            repeat=repeat,
            space=space,
            seed=seed,
            driver=driver,
            timeout=timeout,
            retries=retries,
            config=config,
            out=out,
        )
    if as_json:
        print_json(result.to_json())
    else:
        _print_replay(result)
    if fail_on_violation and (result.runs["status"] == "violation").any():
        raise Exit(1)
    if fail_on_violation and (result.runs["status"] == "error").all():
        raise BackendUnusableError(f"No run gave a verdict: {result.error}")


def evaluate(
    table: Annotated[Path, Argument(metavar="TABLE", help="A table with a column for each variable.")],
    out: flags.OutFile,
    backend: flags.Backend = None,
    space: flags.Space = None,
    target: flags.Target = None,
    seed: flags.Seed = None,
    driver: flags.Driver = None,
    timeout: flags.Timeout = None,
    retries: flags.Retries = None,
    max_errors: flags.MaxErrors = None,
    config: flags.Config = None,
    fail_on_violation: flags.FailOnViolation = False,
    as_json: flags.Json = False,
) -> None:
    """Run every row of a table, and write the results as CSV."""
    with working():
        statuses = harness.evaluate(
            table,
            out,
            backend=backend,
            space=space,
            target=target,
            seed=seed or 0,
            driver=driver,
            timeout=timeout,
            retries=retries,
            max_errors=max_errors,
            config=config,
        )["status"]
    violations, errors = (int((statuses == status).sum()) for status in ("violation", "error"))
    _print_written(out, as_json, tests=len(statuses), violations=violations, errors=errors)
    if fail_on_violation and violations:
        raise Exit(1)
    if fail_on_violation and errors == len(statuses):
        raise BackendUnusableError("Every row ended in an error, so the gate cannot judge. Mend the rig.")


def export(
    folder: Annotated[Path, Argument(metavar="DIR", help="The output folder of a run or comparison.")],
    out: flags.OutFile,
    format: Annotated[str | None, Option(metavar="csv|json", help="Default: by the file's ending.")] = None,
    as_json: flags.Json = False,
) -> None:
    """Write the counted tests to a file."""
    with working():
        tests = harness.export(folder, out, format=format)
    _print_written(out, as_json, tests=len(tests))


def import_sessions(
    folder: Annotated[
        Path, Argument(metavar="FOLDER", help="Holds a file TECHNIQUE/NAME_N.csv per session.")
    ],
    out: flags.OutFile,
    as_json: flags.Json = False,
) -> None:
    """Join sessions, as the RBST paper's authors publish them, into one table."""
    with working():
        table = harness.import_sessions(folder, out)
    _print_written(out, as_json, tests=len(table), sessions=table.groupby(["technique", "session"]).ngroups)


def list_available(as_json: flags.Json = False) -> None:
    """Show the generators, backends and spaces."""
    kinds = harness.list_available().groupby("kind", sort=False)
    if as_json:
        print_json({f"{kind}s": dict(zip(rows["name"], rows["about"], strict=True)) for kind, rows in kinds})
        return
    for kind, rows in kinds:
        print_table([f"{kind.capitalize()}s", ""], rows[["name", "about"]].to_numpy().tolist(), numeric=False)


def _print_written(out: Path, as_json: bool, **counts: int) -> None:
    if as_json:
        print_json(counts | {"out": out})
    else:
        say(f"Wrote {out} ({', '.join(f'{name}: {count:,}' for name, count in counts.items())}).")


def _print_replay(result: Replay) -> None:
    space, stored = result.space, result.stored or {}
    print_table(["Variable", "Value"], [[v.name, v.label(result.scenario[v.name])] for v in space.variables])
    rows = []
    for name, value in result.measures.items():
        broken = [r.name for r in space.requirements if r.measure == name and r.margin(value) <= 0]
        rows.append([name, f"{value:g}", f"{stored[name]:g}" if name in stored else "–", ", ".join(broken)])
    if rows:
        print_table(["Measure", "Now", "Stored", "Breaks"], rows)
    say(f"Status: {result.status}" + (f" ({result.error})" if result.error else ""))
    if result.matches is not None:
        say(f"The measures {'equal' if result.matches else 'differ from'} the stored ones.")
    if len(result.runs) > 1:
        counts = ", ".join(
            f"{status} {count}" for status, count in result.runs["status"].value_counts().items()
        )
        say(f"Over {len(result.runs)} seeds: {counts}.")
    for path in result.files:
        say(f"Wrote {path}")
