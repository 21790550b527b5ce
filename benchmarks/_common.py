"""What the benchmarks share: the recorded data, and tables in Markdown."""

import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hairpin.harness import Results, compare
from hairpin.harness.output.text import with_interval

HERE = Path(__file__).parent


def pylot_data() -> Path:
    """The folder with runs.csv and prior.csv. Without it the benchmark ends, and says why."""
    folder = Path(os.environ.get("HAIRPIN_DATA", "")) / "pylot"
    if not (folder / "runs.csv").is_file():
        print("Skipped: needs the recorded runs. Set HAIRPIN_DATA to the folder that holds pylot/runs.csv.")
        sys.exit(0)
    return folder


def compared(generators: str | Sequence[str], repetitions: int, **options: Any) -> Results:
    """A comparison whose folder is thrown away."""
    with TemporaryDirectory() as folder:
        return compare(generators, repetitions, out=folder, report=False, **options)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(map(str, row))} |")
    print(flush=True)


def print_findings(results: Results) -> None:
    print_table(
        ["Generator", "Violations", "Distinct", "Seconds to choose a test"],
        (
            [
                f"`{row.Index}`",
                with_interval(row.violations, row.violations_low, row.violations_high, 1),
                with_interval(row.distinct, row.distinct_low, row.distinct_high, 1),
                f"{row.generation_s_per_test:.2g}",
            ]
            for row in results.summary.itertuples()
        ),
    )
