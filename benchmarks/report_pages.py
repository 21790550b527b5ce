"""How large a report is, how soon it opens and filters, and how `report` grows with tests, rows and variables.

`pages` needs Playwright and chromium. Its baseline is a page that holds nothing.
`growth` gives CPU seconds and peak memory of a process of its own, on Linux, after a small report has done the imports.
"""

import json
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import tables_scale
from _common import print_table
from _pages import chromium, demo

from hairpin.harness import export, make_report

VISITS = 3
#: A rule, arithmetic, and text to look for. Each is typed in place of the last.
FILTERS = ["0.2 <= x0 <= 0.9 and x1 == 'near' and x2 in [1, 2, 3]", "hypot(x0, x3) > x2 / 9", "far"]
TYPE = """(text) => {
    const field = document.querySelector("#filter-text");
    field.value = text;
    field.dispatchEvent(new Event("input"));
    return field.ariaInvalid;
}"""
PAINTED = "new Promise((go) => requestAnimationFrame(() => setTimeout(go)))"


def visit(browser: Any, path: Path, filters: Sequence[str]) -> list[float]:
    """Seconds until the page is painted with its table filled, and then until the slowest filter's rows are.

    Each comes on the wall clock and as the CPU time of the page's thread, which a busy machine changes less.
    """
    page = browser.new_page(viewport={"width": 1280, "height": 800}, offline=True)
    tools = page.context.new_cdp_session(page)
    tools.send("Performance.enable", {"timeDomain": "threadTicks"})

    def cpu_s() -> float:
        metrics = tools.send("Performance.getMetrics")["metrics"]
        return float(next(metric["value"] for metric in metrics if metric["name"] == "ThreadTime"))

    started = time.perf_counter()
    page.goto(path.resolve().as_uri())
    page.evaluate(PAINTED)
    opened, filtered = [time.perf_counter() - started, cpu_s()], [[0.0, 0.0]]
    for text in filters:
        page.locator("#tests").scroll_into_view_if_needed()
        before, started = cpu_s(), time.perf_counter()
        assert page.evaluate(TYPE, text) == "false"
        page.evaluate(PAINTED)
        filtered.append([time.perf_counter() - started, cpu_s() - before])
    page.close()
    return [*opened, *map(max, zip(*filtered, strict=True))]


def pages(home: Path) -> None:
    if not shutil.which("chromium"):
        print("Skipped: needs chromium on the PATH.")
        return
    bare = home / "bare.html"
    bare.write_text("<!doctype html>", encoding="utf-8")
    reports = {
        "An empty page": (bare, []),
        "`make demo`": (demo(home / "demo"), ["status == 'pass'"]),
        **{
            f"{tests:,} tests of 16 variables": (
                make_report(tables_scale.folder_of(home, tests, 16)).report,
                FILTERS,
            )
            for tests in (20_000, 100_000)
        },
    }
    print_pages(reports)


def print_pages(reports: dict[str, Any]) -> None:
    rows = []
    with chromium() as browser:
        for title, (path, filters) in reports.items():
            times = map(
                statistics.median, zip(*(visit(browser, path, filters) for _ in range(VISITS)), strict=True)
            )
            rows.append(
                [title, f"{path.stat().st_size / 1e6:.1f} MB", *(f"{seconds:.2f} s" for seconds in times)]
            )
    print_table(["Page", "Size", "Opens in", "CPU", "Filters in", "CPU"], rows)


def growth(home: Path) -> None:
    print_table(["Growth", "Time", "×", "Peak memory", "×", "The larger page"], growth_rows(home))


def growth_rows(home: Path) -> Iterator[list[str]]:
    warm_up = tables_scale.folder_of(home, 40, 3)

    def row(title: str, sources: Sequence[Path], *space: Path) -> list[str]:
        (little_s, little_mb, _), (much_s, much_mb, size) = (
            measured(warm_up, each, *space) for each in sources
        )
        times, memory = f"{little_s:.1f} → {much_s:.1f} s", f"{little_mb:,.0f} → {much_mb:,.0f} MB"
        return [
            title,
            times,
            f"{much_s / little_s:.1f}",
            memory,
            f"{much_mb / little_mb:.1f}",
            f"{size / 1e6:.1f} MB",
        ]

    folders = [tables_scale.folder_of(home, tests, 16) for tests in (10_000, 100_000)]
    yield row("10,000 → 100,000 tests of 16 variables", folders)
    tables = [home / f"{folder.name}.csv" for folder in folders]
    for folder, table in zip(folders, tables, strict=True):
        export(folder, table)
    yield row("The same as rows of a table", tables, home / "space.toml")
    few, some, many = (tables_scale.folder_of(home, 1_000, variables) for variables in (10, 100, 1_000))
    yield row("10 → 100 variables in 1,000 tests", (few, some))
    yield row("100 → 1,000 variables in 1,000 tests", (some, many))


def measured(warm_up: Path, source: Path, *space: Path) -> tuple[float, float, int]:
    printed = subprocess.check_output([sys.executable, __file__, "job", *map(str, (warm_up, source, *space))])
    return *json.loads(printed), Path(f"{source}.report", "report.html").stat().st_size


def report_of(source: str, space: str | None = None) -> None:
    make_report(source, space=space, out=f"{source}.report")


if __name__ == "__main__":
    if sys.argv[1:2] == ["job"]:
        report_of(sys.argv[2])
        tables_scale.JOBS["report"] = report_of
        tables_scale.carry_out("report", *sys.argv[3:])
    else:
        for part in (pages, growth):
            if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
                with TemporaryDirectory() as scratch:
                    part(Path(scratch))
