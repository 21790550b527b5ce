"""What commands print. Results go to stdout; progress, warnings and errors go to stderr."""

from __future__ import annotations

import logging
import re
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

if TYPE_CHECKING:
    from ..results.results import Results

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_UNLIMITED_WIDTH = 10_000
_MOST_MODES = 6


def printable(text: object) -> str:
    """Text from a file or a rig must not steer the terminal."""
    return _CONTROL_CHARACTERS.sub(lambda found: f"\\x{ord(found[0]):02x}", str(text))


def say(text: str = "") -> None:
    print(printable(text))


def complain(text: str) -> None:
    print(printable(text), file=sys.stderr)


def print_json(content: Any) -> None:
    from ..output.writing import json_text

    print(json_text(content))


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]], numeric: bool = True) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for position, title in enumerate(header):
        table.add_column(
            Text(printable(title)), justify="right" if numeric and position else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else _UNLIMITED_WIDTH).print(table)
    say()


@contextmanager
def working() -> Iterator[None]:
    """While a command works, whatever a plug-in or library prints goes to stderr."""
    with redirect_stdout(sys.stderr):
        yield


class StderrLog(logging.Handler):
    """Each message once, on whatever stderr is at that moment, so that live progress can make room."""

    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) not in self._said:
            self._said.add(message)
            complain(f"Warning: {message}" if record.levelno >= logging.WARNING else message)


def print_results(results: Results) -> None:
    from ..output import summary, text
    from ..output.troubles import troubles

    opening = summary.opening(results)
    for table in opening.tables:
        print_table(*table)
    say(opening.headline)
    if results.record.findings is None:
        _print_modes(results)
    if len(results.sessions) > 1:
        say("Means per session, with 95% intervals:")
        pairs = [text.pairs_table(results, metric) for metric in ("modes", "violations", "distinct")]
        for table in [*text.overview(results), *(table for table in pairs if table.rows)]:
            print_table(*table)
        if papers := summary.tests_of_papers(results):
            say(papers)
    if results.is_run and results.record.findings is None and results.record.sampling is None:
        _print_first_violations(results)
    for line in opening.lines:
        say(line)
    if results.record.findings is not None and results.seen_modes:
        say(f"{text.ways(len(results.seen_modes))}, old or new:")
        _print_modes(results)
    for trouble in troubles(results):
        say(trouble.text + ("" if trouble.replay is None else f" {_replay_line(results, trouble.replay)}"))
    say(f"Report: {results.report}")


def _print_modes(results: Results) -> None:
    from ..output.modes_text import footnotes, mode_texts, reach_sentence

    for mode in mode_texts(results, _MOST_MODES):
        say(f"\n{mode.number}. {mode.rule}: {mode.support}")
        say(f"   {mode.facts}")
        if mode.reach:
            say(f"   {reach_sentence(mode)}")
        example = _replay_line(results, mode.example) if results.record.plan else f"test {mode.example}"
        say(f"   Simplest example: {example}")
    if results.seen_modes:
        say()
    for note in footnotes(results, _MOST_MODES, "see the report, or --json"):
        say(note)


def _print_first_violations(results: Results) -> None:
    say(f"Choosing the tests took {results.sessions['generation_s'].sum():.2f} s.")
    numbers = results.tests["test"][results.tests["status"] == "violation"].tolist()
    if numbers:
        say(f"Violating tests: {', '.join(map(str, numbers[:20]))}{', …' if len(numbers) > 20 else ''}")


def _replay_line(results: Results, test: object) -> str:
    return shlex.join(["hairpin", "replay", str(results.record.source), str(test)])
