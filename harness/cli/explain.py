"""The `explain` command."""

from __future__ import annotations

import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from ..output.explanation_text import changes_text, idle_text, label, margin_text, support_text
from . import flags
from .output import print_json, print_table, say, working

if TYPE_CHECKING:
    from ...causal.explanation import Explanation
    from ...scenarios.space import Space
    from ..jobs.explain.result import ExplainedTest


@flags.taking(flags.NEW_RIG, space=flags.Space, target=flags.Target)
def explain(
    source: Annotated[Path, Argument(metavar="DIR|TABLE", help="An output folder, or any table of runs.")],
    test: Annotated[
        int | None,
        Option(metavar="N", help="Also find and verify the smallest changes that make this test pass."),
    ] = None,
    backend: Annotated[
        str | None,
        Option(metavar="B", help="What makes the runs. Default: the folder's own; for a table, none."),
    ] = None,
    with_prior: Annotated[
        bool, Option("--with-prior", help="Count the folder's prior among the tests.")
    ] = False,
    runs: Annotated[
        int | None,
        Option(
            metavar="N",
            help="At most N runs, to measure effects or to verify. Default: 500, on sim or with --test.",
        ),
    ] = None,
    budget: Annotated[
        str | None,
        Option(
            metavar="TIME", help="The backend's time for them. Default with --test: two hours of real time."
        ),
    ] = None,
    repeats: Annotated[
        int | None, Option(metavar="N", help="A fix must pass N runs. Default: by how flaky the test is.")
    ] = None,
    seed: flags.Seed = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Where the pictures go. Default: explanation/ in the folder.")
    ] = None,
    as_json: flags.Json = False,
    **options: Any,
) -> None:
    """Say which variables cause the violations, and what would make a test pass."""
    from ..jobs.explain.job import explain as find

    options |= {
        "backend": backend,
        "with_prior": with_prior,
        "runs": runs,
        "budget": budget,
        "repeats": repeats,
    }
    with working():
        result = find(source, test, seed=seed or 0, out=out, progress=True, **options)
    if as_json:
        print_json(result.to_json())
        return
    _print_explanation(result.explanation)
    if result.offer is not None:
        kept = {name: options[name] for name in ("space", "target", "driver", "python", "config", "timeout")}
        kept |= {"seed": seed, "out": out if source.is_dir() else result.files[0].parent}
        words = [word for name, value in kept.items() if value for word in (f"--{name}", str(value))]
        words += ["--with-prior"] * with_prior
        if not source.is_dir():
            words += ["--backend", backend or "BACKEND"]
        command = shlex.join(["hairpin", "explain", str(source), *words, "--runs", str(result.offer.runs)])
        say(f"To measure what is still open ({result.offer}): {command}\n")
    if result.test is not None:
        _print_test(result.test, result.explanation.space)
        if source.is_dir():
            given = {"--backend": backend, "--driver": options["driver"], "--config": options["config"]}
            _print_replay(
                result.test, source, [str(word) for flag in given.items() if flag[1] for word in flag]
            )
    say(f"Wrote {', '.join(path.name for path in result.files)} to {result.files[0].parent}")
    if result.report:
        say(f"The report shows it too: {result.report}")


def _print_explanation(found: Explanation) -> None:
    from ...causal.effects.causes import percent

    say(f"{found.headline()}\n")
    for requirement, causes in found.effects.items() if found.causes else ():
        say(f"{requirement}. " * bool(requirement) + f"{found.effect_label}:")
        rows = [
            [c.variable, percent(c.effect) if c.has_size else "", c.interval()]
            + ([c.worst, c.safest] if c.has_direction else ["", ""])
            + [c.describe()]
            for c in causes
        ]
        print_table(["Variable", "Effect", "95% interval", "Worst", "Safest", "Finding"], rows, numeric=False)
    _print_paragraph([idle_text(found)])
    _print_paragraph([f"  {mode.describe()}" for mode in found.modes], "Failure modes:")
    _print_paragraph(found.notes)


def _print_test(test: ExplainedTest, space: Space) -> None:
    from ..budget import counted, format_duration

    found, original = test.found, test.found.original
    rerun = f" It failed {original.runs - original.passes} of {counted(original.runs, 'rerun')}." * bool(
        original.runs
    )
    say(f"Test {test.number} breaks {', '.join(found.broken)}.{rerun}\n")
    if found.fixes:
        rows = [
            [
                changes_text(space, original.scenario, fix),
                margin_text(space, found.broken, fix),
                support_text(fix),
            ]
            for fix in found.fixes
        ]
        print_table(["Smallest changes that make it pass", "Least margin", ""], rows, numeric=False)
    else:
        say("No change was found that makes it pass.\n")
    if found.simplest is not None:
        needs = ", ".join(f"{name} = {label(space, found.simplest.scenario, name)}" for name in found.needs)
        rest = f"{'all else' if needs else 'every variable'} at its first value" * (
            len(found.needs) < len(space.names)
        )
        say(f"Simplest scenario that still fails ({support_text(found.simplest, passing=False)}):")
        say(f"  {'; '.join(filter(None, [needs, rest]))}\n")
    if test.backend is not None:
        spent = f"{counted(len(test.runs) - test.earlier_runs, 'run')} and {format_duration(test.spent_s)}"
        say(f"Used {spent} on {test.backend}, of at most {test.budget}.")
    if test.earlier_runs:
        say(f"The counts include {counted(test.earlier_runs, 'run')} of earlier checks.")
    _print_paragraph(found.notes)


def _print_replay(test: ExplainedTest, source: Path, rig_flags: list[str]) -> None:
    for fix in test.found.fixes[:1]:
        changes = [word for name, value in fix.set.items() for word in ("--set", f"{name}={value}")]
        command = ["hairpin", "replay", str(source), str(test.number), *changes, *rig_flags]
        say(f"Watch the first change with: {shlex.join(command)}")


def _print_paragraph(lines: Iterable[str], title: str = "") -> None:
    if text := "\n".join(lines):
        say(f"{title}\n{text}\n".lstrip("\n"))
