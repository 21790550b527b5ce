"""Eight workers against one, on 400 tests that each wait a second. One worker alone takes seven minutes."""

import sys
from tempfile import TemporaryDirectory

from _common import print_table
from _cube import cube

from hairpin.harness import run

TESTS = 400


def measure(generator: str, workers: int) -> list[object]:
    """The session's own clock runs from the first choice to the last result, so start-up is left out."""
    with TemporaryDirectory() as folder:
        results = run(generator, tests=TESTS, workers=workers, out=folder, **cube("after_a_second"))
    (session,) = results.sessions.itertuples()
    assert (session.tests, session.errors) == (TESTS, 0)
    return [
        f"`{generator}`",
        workers,
        f"{session.elapsed_s:.1f} s",
        f"{session.generation_s:.1f} s",
        session.violations,
    ]


if __name__ == "__main__":
    wanted = [case.split(":") for case in sys.argv[1:] or ("random:1", "random:8", "scout:1", "scout:8")]
    rows = [measure(generator, int(workers)) for generator, workers in wanted]
    print_table(["Generator", "Workers", "Time", "Of it, choosing", "Violations"], rows)
