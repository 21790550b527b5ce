"""The commands that read or write whole tables."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from ... import harness
from ...scenarios.errors import BackendUnusableError
from . import flags
from .output import print_json, say, working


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
    source: Annotated[Path, Argument(metavar="DIR|TABLE", help="An output folder, or a table of runs.")],
    out: Annotated[Path, Option(metavar="PATH", help="The file to write; for OpenSCENARIO, a folder.")],
    format: Annotated[
        str | None,
        Option(metavar="csv|parquet|json|junit|openscenario", help="Default: by the file's ending, or csv."),
    ] = None,
    test: Annotated[int | None, Option(metavar="N", help="Only the test with this number.")] = None,
    violations: Annotated[bool, Option("--violations", help="Only the tests that violate.")] = False,
    space: Annotated[
        str | None, Option(metavar="NAME|FILE", help="A table's space. Default: driving.")
    ] = None,
    as_json: flags.Json = False,
) -> None:
    """Write the counted tests in a format that other tools read."""
    with working():
        tests = harness.export(source, out, format=format, test=test, violations=violations, space=space)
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


def _print_written(out: Path, as_json: bool, **counts: int) -> None:
    if as_json:
        print_json(counts | {"out": out})
    else:
        say(f"Wrote {out} ({', '.join(f'{name}: {count:,}' for name, count in counts.items())}).")
