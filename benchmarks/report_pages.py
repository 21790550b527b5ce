"""How large a report is, how soon it can be used, and how `report` grows with tests, rows and variables.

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
FILTER = """() => {
    const box = document.querySelector("#filter-text");
    if (!box) return null;
    box.value = "status=pass";
    box.dispatchEvent(new Event("input"));
    return document.querySelector("#tests-table .status").textContent;
}"""


def visit(browser: Any, path: Path) -> list[float]:
    """Seconds until a typed filter has taken effect, and until the page is painted.

    Each comes on the wall clock and as the CPU time of the page's thread, which a busy machine changes less.
    """
    page = browser.new_page(viewport={"width": 1280, "height": 800}, offline=True)
    tools = page.context.new_cdp_session(page)
    tools.send("Performance.enable", {"timeDomain": "threadTicks"})
    started = time.perf_counter()

    def now() -> list[float]:
        wall_s, metrics = time.perf_counter() - started, tools.send("Performance.getMetrics")["metrics"]
        return [wall_s, next(metric["value"] for metric in metrics if metric["name"] == "ThreadTime")]

    page.goto(path.resolve().as_uri())
    assert page.evaluate(FILTER) in (None, "pass")
    usable = now()
    page.evaluate("new Promise((go) => requestAnimationFrame(() => setTimeout(go)))")
    drawn = now()
    page.close()
    return usable + drawn


def pages(home: Path) -> None:
    if not shutil.which("chromium"):
        print("Skipped: needs chromium on the PATH.")
        return
    bare = home / "bare.html"
    bare.write_text("<!doctype html>", encoding="utf-8")
    reports = {
        "An empty page": bare,
        "`make demo`": demo(home / "demo"),
        "100,000 tests of 16 variables": make_report(tables_scale.folder_of(home, 100_000, 16)).report,
    }
    print_pages(reports)


def print_pages(reports: dict[str, Any]) -> None:
    rows = []
    with chromium() as browser:
        for title, path in reports.items():
            times = map(statistics.median, zip(*(visit(browser, path) for _ in range(VISITS)), strict=True))
            rows.append(
                [title, f"{path.stat().st_size / 1e6:.1f} MB", *(f"{seconds:.1f} s" for seconds in times)]
            )
    print_table(["Page", "Size", "Usable after", "CPU", "Painted after", "CPU"], rows)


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
