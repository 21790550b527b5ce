"""The command that says how likely a failure is."""

from typing import Annotated, Any

from typer import Option

from ... import harness
from . import flags
from .ending import Ending
from .output import print_results, working


@flags.taking(flags.SEARCH, as_json=flags.Json)
def estimate(
    max_rate: Annotated[
        str | None,
        Option(metavar="P", help="Exit with 1 unless the upper bound is below P, such as 1e-3 or 0.1%."),
    ] = None,
    plain: Annotated[
        bool, Option("--plain", help="Steer no test. It takes far more of them, and assumes nothing.")
    ] = False,
    **options: Any,
) -> None:
    """How likely a failure is in operation. With the --out of an earlier estimate, add tests to it."""
    options |= {"fail_on_violation": False, "allow_errors": None}
    ending = Ending(options)
    with working():
        found = harness.estimate(max_rate=max_rate, plain=plain, progress=True, **options)
    ending.conclude(found.gate, found.to_json, lambda: print_results(found), found.decide_rate)
