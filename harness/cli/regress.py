"""The command that holds a new version against an old one."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ... import harness
from . import flags
from .ending import Ending
from .output import print_results, working


@flags.taking(
    flags.NEW_RIG,
    flags.GATE,
    target=flags.Target,
    require=flags.Require,
    seed=flags.Seed,
    workers=flags.Workers,
    crash_is_finding=flags.CrashIsFinding,
    label=flags.Label,
    out=flags.OutFolder,
)
def regress(
    old: Annotated[list[Path], Argument(metavar="OLD_DIR…", help="Output folders of the old version.")],
    backend: Annotated[str, Option(metavar="B", help="What runs the new version.")],
    space: Annotated[str | None, Option(metavar="NAME|FILE", help="Default: the first old folder's.")] = None,
    budget: Annotated[str | None, Option(metavar="TIME", help="Time for both stages. Default: 120m.")] = None,
    tests: Annotated[
        int | None, Option(metavar="N", help="New tests, after the whole old suite. 0: none.")
    ] = None,
    old_backend: Annotated[
        str | None, Option(metavar="B", help="What runs the old version, to settle what its folders cannot.")
    ] = None,
    old_driver: Annotated[
        str | None,
        Option(metavar="D", help="The old version's driver, on --old-backend or else on --backend."),
    ] = None,
    **options: Any,
) -> None:
    """Find what fails now that passed before."""
    ending = Ending(options)
    with working():
        results = harness.regress(
            old,
            backend=backend,
            space=space,
            budget=budget,
            tests=tests,
            old_backend=old_backend,
            old_driver=old_driver,
            progress=True,
            **options,
        )
    ending.conclude(results.gate, results.to_json, lambda: print_results(results))
