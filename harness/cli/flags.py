"""The flags that several commands share. None stands for "not given", so each default is in its help."""

import inspect
from collections.abc import Callable, Mapping
from inspect import Parameter
from pathlib import Path
from typing import Annotated, Any, get_args

from typer import Option

Backend = Annotated[
    str | None,
    Option(metavar="B", help="What runs the tests; `hairpin list` shows the choices. Default: sim."),
]
Space = Annotated[
    str | None,
    Option(
        metavar="NAME|FILE",
        help="A built-in space, or a TOML, .xosc or .scenic file. Default: the backend's, or driving.",
    ),
]
Budget = Annotated[
    str | None, Option(metavar="TIME", help="Time per session, such as 90m or 2h. Default: 120m.")
]
Tests = Annotated[int | None, Option(metavar="N", help="A budget in tests, in place of time.")]
UntilDry = Annotated[
    int | None, Option(metavar="N", help="End within the budget, once N tests have found no new way to fail.")
]
Target = Annotated[
    str | None, Option(metavar="REQ,…", help="The requirements to break. Default: the space's own target.")
]
Require = Annotated[
    list[str] | None,
    Option(metavar="CONDITION", help='A further requirement to break, such as "gap_m > 0". May be repeated.'),
]
Prior = Annotated[
    str | None,
    Option(metavar="TABLE|DIR|N", help="Earlier runs to learn from, or N random ones. Outside the budget."),
]
Rehearse = Annotated[
    str | None,
    Option(
        metavar="B", help="A cheap backend on which the generator may try scenarios first. Never counted."
    ),
]
Reference = Annotated[
    str | None,
    Option(
        metavar="BACKEND|DRIVER",
        help="A failure is avoidable where this passes. Default: on sim an ideal driver, else none.",
    ),
]
Seed = Annotated[int | None, Option(metavar="N", help="The same seed gives the same tests. Default: 0.")]
Workers = Annotated[
    int | None,
    Option(metavar="N", help="For a run, rigs that work at once. For a comparison, sessions at once."),
]
Ray = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="Put the workers on this Ray cluster: HOST:PORT of its head, or auto."),
]
Driver = Annotated[
    str | None,
    Option(
        metavar="NAME|python:FILE:FUNCTION|command:…",
        help="The driver under test, where the backend has one.",
    ),
]
Python = Annotated[
    str | None,
    Option(
        metavar="PATH", help="The interpreter for a python: backend or driver, or scenic. Default: Hairpin's."
    ),
]
CrashIsFinding = Annotated[
    bool,
    Option("--crash-is-finding", help="Count a crash or hang of your function or command as a violation."),
]
Timeout = Annotated[str | None, Option(metavar="TIME", help="The time limit for one run. Default: 15m.")]
Retries = Annotated[
    int | None, Option(metavar="N", help="More tries for a run that the rig spoilt. Default: 2.")
]
MaxErrors = Annotated[
    int | None, Option(metavar="N", help="Stop after N errors in a row; 0 never does. Default: 5.")
]
Config = Annotated[
    Path | None, Option(metavar="FILE.toml", help="Named variants of generators and backends.")
]
Census = Annotated[
    Path | None, Option(metavar="DIR", help="A census to state shares of. Default: a quick one, on sim.")
]
Label = Annotated[str | None, Option(metavar="TEXT", help="Names the version under test.")]
DryRun = Annotated[bool, Option("--dry-run", help="Check the input and say what would happen.")]
OutFolder = Annotated[
    Path | None,
    Option("--out", metavar="DIR", help="The output folder. Default: a new one in hairpin-results/."),
]
OutFile = Annotated[Path, Option("--out", metavar="FILE", help="The file to write.")]
FailOnViolation = Annotated[
    bool,
    Option(
        "--fail-on-violation",
        help="Exit with 1 if a test violates (for regress: newly), and 3 if one has no verdict.",
    ),
]
AllowErrors = Annotated[
    str | None,
    Option(
        metavar="SHARE", help="The share of errors that the gate accepts, such as 0.02 or 2%. Default: 0."
    ),
]
Json = Annotated[bool, Option("--json", help="Print one JSON object, and nothing else, on stdout.")]

#: Of every command that runs tests on a rig.
RIG = {"python": Python, "timeout": Timeout, "retries": Retries, "max_errors": MaxErrors, "ray": Ray}
#: Of those that can choose its driver and its variants.
NEW_RIG = {"driver": Driver, **RIG, "config": Config}
GATE = {"fail_on_violation": FailOnViolation, "allow_errors": AllowErrors, "as_json": Json}
SEARCH = {
    **{
        "backend": Backend,
        "space": Space,
        "budget": Budget,
        "tests": Tests,
        "target": Target,
        "require": Require,
        "prior": Prior,
    },
    **{
        "rehearse": Rehearse,
        "reference": Reference,
        "seed": Seed,
        "workers": Workers,
        **NEW_RIG,
        "crash_is_finding": CrashIsFinding,
        "label": Label,
        "out": OutFolder,
    },
}


def taking(*groups: Mapping[str, Any], **more: Any) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Adds flags to a command, which gets them in its `**options`."""

    def with_flags(command: Callable[..., None]) -> Callable[..., None]:
        signature = inspect.signature(command, eval_str=True)
        own = [
            parameter
            for parameter in signature.parameters.values()
            if parameter.kind != parameter.VAR_KEYWORD
        ]
        shared = [
            Parameter(
                name,
                Parameter.KEYWORD_ONLY,
                default=False if get_args(flag)[0] is bool else None,
                annotation=flag,
            )
            for group in (*groups, more)
            for name, flag in group.items()
        ]
        command.__signature__ = signature.replace(parameters=[*own, *shared])  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in (*own, *shared)}
        return command

    return with_flags
