"""Time and memory for 3,000 and 30,000 tests on 53 variables, store included."""

import resource
import time
from concurrent.futures import ProcessPoolExecutor
from tempfile import TemporaryDirectory

from _common import HERE, print_table
from subjects.exceptions import SPACE

from hairpin.harness import run


def measure(generator: str, tests: int) -> tuple[float, float]:
    """Processor seconds without imports, and peak megabytes, of the process that runs the session."""
    options = {"backend": f"python:{HERE}/subjects/exceptions.py:run", "space": SPACE, "report": False}
    with TemporaryDirectory() as folder:
        run(generator, tests=2, out=f"{folder}/warm-up", **options)
        started = time.process_time()
        run(generator, tests=tests, out=f"{folder}/timed", **options)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return time.process_time() - started, peak / 1e3


if __name__ == "__main__":
    rows = []
    for name in ("random", "art", "failure-pursuit"):
        with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
            (short_s, _), (long_s, peak_mb) = pool.map(measure, [name] * 2, [3000, 30_000])
        rows.append(
            [
                f"`{name}`",
                f"{short_s:.1f} s",
                f"{long_s:.1f} s",
                f"{long_s / short_s:.1f}",
                f"{peak_mb:.0f} MB",
            ]
        )
    print_table(["Generator", "3,000 tests", "30,000 tests", "Ratio", "Peak memory"], rows)
