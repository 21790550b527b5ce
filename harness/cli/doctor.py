"""The `doctor` command."""

from typing import Annotated

from typer import Exit, Option

from ... import harness
from ...scenarios.errors import BackendUnusableError
from ..backends.remedies import KNOWN_FAILURES
from . import flags
from .output import print_json, say, working


def doctor(
    backend: flags.Backend = None,
    space: flags.Space = None,
    require: flags.Require = None,
    driver: flags.Driver = None,
    python: flags.Python = None,
    timeout: flags.Timeout = None,
    config: flags.Config = None,
    out: flags.OutFolder = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Print the commands and files of a test.")] = False,
    drive: Annotated[
        bool,
        Option("--drive", help="On CARLA or Pylot, make one easy run and name the first step that fails."),
    ] = False,
    bug_report: Annotated[
        str | None,
        Option(metavar="FILE", help="Write the checks, versions and logs to this file, without secrets."),
    ] = None,
    remedies: Annotated[
        bool, Option("--remedies", help="List the known failures of CARLA and Pylot.")
    ] = False,
    as_json: flags.Json = False,
) -> None:
    """Check what a backend needs, and run one short scenario on it."""
    if remedies:
        _print_remedies(as_json)
        return
    with working():
        diagnosis = harness.doctor(
            backend,
            space=space,
            require=require,
            driver=driver,
            python=python,
            timeout=timeout,
            config=config,
            out=out,
            dry_run=dry_run,
            drive=drive,
            bug_report=bug_report,
        )
    if as_json:
        print_json(diagnosis.to_json())
    elif outline := diagnosis.outline:
        for command in outline["commands"]:
            say(f"$ {command}")
        for name, text in outline["files"].items():
            say(f"\n{name}:\n{text.rstrip()}")
        say("Nothing was run.")
    else:
        for name, status, found, remedy in diagnosis.checks.itertuples(index=False):
            say(f"{status:<8} {name}: {found}" + (f"\n{'':<8} {remedy}" if remedy else ""))
        ready = f"{diagnosis.backend} is ready."
        if drive and not diagnosis.healthy:
            say(f"The first step that fails: {diagnosis.first_failure}.")
        say(ready if diagnosis.healthy else "For more known failures, run: hairpin doctor --remedies")
        if bug_report:
            say(f"Wrote {bug_report}. Read it before you send it.")
    if not diagnosis.healthy:
        raise Exit(BackendUnusableError.exit_code)


def _print_remedies(as_json: bool) -> None:
    remedies = {failure.symptom: failure.remedy for failure in KNOWN_FAILURES.values()}
    if as_json:
        print_json({"remedies": remedies})
        return
    for symptom, remedy in remedies.items():
        say(f"{symptom}\n    {remedy}")
