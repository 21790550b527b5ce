"""What a test costs with --python, beside Hairpin's own interpreter and a program that starts for each test.

HAIRPIN_OLD_PYTHON may name the other interpreter. By default it is a new environment with nothing installed.
"""

import os
import shlex
import time
import venv
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from _common import print_table

from hairpin.harness import run

SPACE = "[variables]\n" + "".join(f"x{i} = {{ min = 0.0, max = 1.0 }}\n" for i in range(10))
SPACE += '[requirements]\nclear = { measure = "gap", above = 0.0 }\n'
RIG = """import json
def drive(scenario):
    return {"gap": 1 + scenario["x0"]}
class Driver:
    def __call__(self, observation):
        return 0.0, 0.0
if __name__ == "__main__":
    print(json.dumps(drive(json.loads(input()))))
"""
REPETITIONS = 3


def seconds(tests: int, **options: Any) -> tuple[float, float]:
    """The whole call: on the wall clock, and of the processor with that of child processes."""
    with TemporaryDirectory() as out:
        wall, processor = time.perf_counter(), sum(os.times()[:4])
        run("random", tests=tests, out=out, report=False, **options)
        return time.perf_counter() - wall, sum(os.times()[:4]) - processor


def main() -> None:
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        venv.create(folder / "bare", symlinks=True)
        python = os.environ.get("HAIRPIN_OLD_PYTHON") or str(folder / "bare" / "bin" / "python")
        (folder / "space.toml").write_text(SPACE)
        (rig := folder / "rig.py").write_text(RIG)
        function = {"backend": f"python:{rig}:drive"}
        ways: dict[str, tuple[int, dict[str, Any]]] = {
            "Hairpin's interpreter": (2000, function),
            "`--python`": (2000, function | {"python": python}),
            "`--python --crash-is-finding`": (2000, function | {"python": python, "crash_is_finding": True}),
            "`command:` in that interpreter": (20, {"backend": f"command:{shlex.join([python, str(rig)])}"}),
        }
        ways = {
            name: (tests, options | {"space": folder / "space.toml"})
            for name, (tests, options) in ways.items()
        }
        driven = {"space": "cut-in", "driver": f"python:{rig}:Driver", "reference": "none"}
        ways["a plain Python driver on `sim`"] = 50, driven
        ways["that driver with `--python`"] = 50, driven | {"python": python}
        rows = []
        for name, (tests, options) in ways.items():
            seconds(2, **options)  # Hairpin's own imports
            spent = [seconds(tests, **options) for _ in range(REPETITIONS)]
            rows.append([name, *(f"{each:.2f}" for each in 1000 * np.median(spent, axis=0) / tests)])
    print_table(["Way", "Wall ms a test, with the start", "Processor ms"], rows)


if __name__ == "__main__":
    main()
