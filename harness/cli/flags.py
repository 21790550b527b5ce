"""The flags that several commands share. None stands for "not given", so each default is in its help."""

from pathlib import Path
from typing import Annotated

from typer import Option

Backend = Annotated[
    str | None,
    Option(metavar="B", help="What runs the tests; `hairpin list` shows the choices. Default: sim."),
]
Space = Annotated[
    str | None,
    Option(metavar="NAME|FILE", help="A built-in space or a TOML file. Default: the backend's, or driving."),
]
Budget = Annotated[
    str | None, Option(metavar="TIME", help="Time per session, such as 90m or 2h. Default: 120m.")
]
Tests = Annotated[int | None, Option(metavar="N", help="A budget in tests, in place of time.")]
Target = Annotated[
    str | None, Option(metavar="REQ,…", help="The requirements to break. Default: the space's own target.")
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
FailOnViolation = Annotated[bool, Option("--fail-on-violation", help="Exit with code 1 if a test violates.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object, and nothing else, on stdout.")]
