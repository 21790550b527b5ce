"""The `replay` command."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from ... import harness
from ...scenarios.errors import InputError
from . import flags
from .ending import Ending
from .output import print_json, print_table, say, working

if TYPE_CHECKING:
    from ..jobs.recheck import Rechecked
    from ..jobs.replay import Replay


@flags.taking(flags.NEW_RIG, flags.GATE, space=flags.Space, workers=flags.Workers)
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
        int | None,
        Option(
            metavar="N",
            help="Run it N times, from the second on with new seeds. Default: 1; with --violations, up to 10.",
        ),
    ] = None,
    violations: Annotated[
        bool,
        Option("--violations", help="Run every violation of the folder again, to see how often it recurs."),
    ] = False,
    seed: Annotated[int | None, Option(metavar="N", help="Default: the test's own, or 0.")] = None,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="Where the page and the GIF go. Default: replays/ in the folder."),
    ] = None,
    beside: Annotated[int | None, Option(metavar="TEST", help="Another test, to play side by side.")] = None,
    recording: Annotated[
        bool, Option("--recording", help="Play the test's recording in CARLA, and run nothing.")
    ] = False,
    **options: Any,
) -> None:
    """Run one test again, as it was or with changes, and write a page and a GIF that show it."""
    ending = Ending(options)
    if recording:
        with working():
            shown = harness.show_recording(source, test, backend=backend, config=options["config"])
        if ending.as_json:
            print_json({"recording": shown})
        return
    if violations:
        own = {
            "a test's number": test,
            "--backend": backend,
            "--set": changes or None,
            "--seed": seed,
            "--out": out,
        }
        own |= {"--beside": beside, "--driver": options.pop("driver"), "--space": options.pop("space")}
        for name in (name for name, given in own.items() if given is not None):
            raise InputError(
                f"--violations: runs the folder's own tests on its own backend. Leave out {name}."
            )
        options |= {} if repeat is None else {"repeat": repeat}
        with working():
            found = harness.replay_violations(source, progress=True, **options)
        ending.conclude(found.gate, found.to_json, lambda: _print_rechecked(found, source))
    for change in changes or ():
        if "=" not in change:
            raise InputError(f"--set {change}: gives no value. Write --set VARIABLE=VALUE.")
    values = dict(change.split("=", 1) for change in changes or ())
    options |= {
        "backend": backend,
        "changes": values,
        "repeat": 1 if repeat is None else repeat,
        "seed": seed,
        "out": out,
        "beside": beside,
    }
    with working():
        result = harness.replay(source, test, viewer=True, progress=True, **options)
    ending.conclude(result.gate, result.to_json, lambda: _print_replay(result))


def _print_replay(result: Replay) -> None:
    from ...scenarios.requirements import VACUOUS, vacuous_in  # brings in NumPy

    space, stored = result.space, result.stored or {}
    old = {
        v.name: f"{v.label(result.old_values[v.name])} → "
        for v in space.variables
        if v.name in result.old_values
    }
    print_table(
        ["Variable", "Value"],
        [[v.name, old.get(v.name, "") + v.label(result.scenario[v.name])] for v in space.variables],
    )
    rows = []
    for name, value in result.measures.items():
        broken = [r.name for r in space.requirements if r.measure == name and r.margin(value) <= 0]
        rows.append([name, f"{value:g}", f"{stored[name]:g}" if name in stored else "–", ", ".join(broken)])
    if rows:
        print_table(["Measure", "Now", "Stored", "Breaks"], rows)
    say(f"Status: {result.status}" + (f" ({result.error})" if result.error else ""))
    if result.old_status and not result.matches:
        say(f"Stored status: {result.old_status}")
    if vacuous := vacuous_in(space.targets, result.measures):
        say(f"It passes {', '.join(vacuous)} vacuously: {VACUOUS}.")
    if result.matches is not None:
        say(f"The measures {'equal' if result.matches else 'differ from'} the stored ones.")
    if len(result.runs) > 1:
        counts = ", ".join(
            f"{status} {count}" for status, count in result.runs["status"].value_counts().items()
        )
        say(f"Over {len(result.runs)} seeds: {counts}.")
    if result.trace is None and not result.error:
        say("This backend gives no trace, so there is nothing to play and no GIF.")
    for path in result.files:
        say(f"Wrote {path}")


def _print_rechecked(found: Rechecked, folder: Path) -> None:
    if found.tests.empty:
        say("No violation has run again.")
        return
    print_table(
        ["Test", "Further runs", "Violations", "Recurs, with a 95% interval"],
        [
            [test, runs, violations, f"{violations / runs:.0%} [{low:.0%}, {high:.0%}]"]
            for test, runs, violations, low, high in found.tests.itertuples(index=False)
        ],
    )
    say(
        f"The runs are stored. To see them beside each way to fail: hairpin report {shlex.quote(str(folder))}"
    )
