"""The commands that read or write whole tables."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

from typer import Argument, Option

from ... import harness
from . import flags
from .ending import Ending, share_of_errors
from .output import print_json, say, working

if TYPE_CHECKING:
    from ..jobs.planning import RigOptions


@flags.taking(
    {
        "backend": flags.Backend,
        "space": flags.Space,
        "target": flags.Target,
        "require": flags.Require,
        "seed": flags.Seed,
        "workers": flags.Workers,
    },
    flags.NEW_RIG,
    flags.GATE,
    reference=flags.Reference,
    crash_is_finding=flags.CrashIsFinding,
)
def evaluate(
    table: Annotated[Path, Argument(metavar="TABLE", help="A table with a column for each variable.")],
    out: flags.OutFile,
    independent: Annotated[
        bool,
        Option(
            "--independent", help="The rows were drawn at random: give the failure rate, with its interval."
        ),
    ] = False,
    **options: Any,
) -> None:
    """Run every row of a table, and write the results as CSV."""
    from ..jobs.evaluate import evaluation
    from ..output.rate_text import plain_rate_sentence
    from ..results.plain_rate import rate_of

    ending = Ending(options)
    with working():
        frame, gate = evaluation(table, out, True, cast("RigOptions", options), independent)
    statuses = Counter(frame["status"])
    counts = {"tests": len(frame), "violations": statuses["violation"], "errors": statuses["error"]}
    counts |= {"invalid": statuses["invalid"]} if statuses["invalid"] else {}
    rate = rate_of(frame["status"]) if independent else None

    def show() -> None:
        _print_written(out, False, **counts)
        if rate:
            say(plain_rate_sentence(rate, independent=True))

    ending.conclude(gate, lambda: counts | (rate.to_json() if rate else {}) | {"out": out}, show)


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
    allow_errors: flags.AllowErrors = None,
    as_json: flags.Json = False,
) -> None:
    """Write the counted tests in a format that other tools read."""
    with working():
        tests = harness.export(
            source,
            out,
            format=format,
            test=test,
            violations=violations,
            space=space,
            allow_errors=share_of_errors(allow_errors),
        )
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
