"""`scout` against every rival on nine subjects: no prior, 20 repetitions, distinct failures at 16, 50 and 200 tests.

    python benchmarks/scout_rivals.py [SUBJECT ...] [--keep FOLDER] [--rivals-only]

It takes over two hours of one core. With `--keep`, finished comparisons are kept and not run again.
A subject is judged at the largest budget at which its best rival finds under half of what is possible.
"""

import argparse
import json
import runpy
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from _common import HERE, compared, print_table
from scipy.stats import wilcoxon

from hairpin.harness.engine.plan import Rig
from hairpin.harness.jobs.setup import choose_space
from hairpin.harness.plugins.config import Choice

REPETITIONS, BUDGETS = 20, (200, 50, 16)
TPE = f"python:{HERE / 'rivals' / 'optuna_tpe.py'}:Tpe"
# Cheapest first. `rbst-paper` would take 80 minutes a subject, and finds less than `rbst`.
RIVALS = ("random", "art", "failure-pursuit", TPE, "rbst", "deepgd", "surrogate-ga")
# These learn nothing, so they are not worth a slow backend's time.
OTHER_SPREADERS = ("art-filter", "art-mirror", "dmart", "mdart")
PLANTED = f"python:{HERE / 'subjects' / 'planted_regions.py'}"


class Arena(NamedTuple):
    backend: str
    space: str | None = None
    #: Random runs that map the cells that can fail. With none, only the rivals' finds do.
    survey: int = 200_000


SUBJECTS = {
    "driving": Arena("sim", "driving"),
    "lead-braking": Arena("sim", "lead-braking"),
    "cut-in": Arena("sim", "cut-in"),
    "crossing": Arena("sim", "crossing"),
    "image": Arena("image:{folder}/digits/conditions.toml", survey=10_000),
    "islands": Arena(f"{PLANTED}:Islands"),
    "rules": Arena(f"{PLANTED}:Rules"),
    "pockets": Arena(f"{PLANTED}:Pockets"),
    "highway": Arena("highway", survey=0),
}

Finds = list[dict[str, int]]  # per repetition: each failing cell, and how many tests it took to find


class Trial:
    def __init__(self, name: str, folder: Path) -> None:
        self.name, self.folder, self.subject = name, folder, SUBJECTS[name]
        self.backend = self.subject.backend.format(folder=folder)
        if name == "image" and not (folder / "digits").exists():
            runpy.run_path(str(HERE.parent / "examples" / "digits.py"))["write"](folder / "digits")
        self.rig = Rig(backend=Choice(name=self.backend, use=self.backend), directory=str(Path.cwd()))
        self.space = choose_space(self.rig, self.subject.space)
        self.failing_cells = set(self._kept("survey", self._survey))

    def distinct(self, generator: str, budget: int) -> np.ndarray:
        """No generator knows its budget, so a longer session's first tests stand for a shorter one."""
        stem = short(generator)
        tests = next((b for b in BUDGETS if b >= budget and self._file(f"{stem}-{b}").exists()), budget)
        finds = self._kept(f"{stem}-{tests}", lambda: self._search(generator, tests))
        if generator != "scout":
            self.failing_cells.update(*finds)
        return np.array([sum(taken <= budget for taken in cells.values()) for cells in finds])

    def possible(self, budget: int) -> int:
        return min(budget, len(self.failing_cells))

    def judged_at(self) -> tuple[int | None, tuple[str, ...]]:
        rivals = (*OTHER_SPREADERS, *RIVALS) if self.subject.survey else RIVALS
        for budget in BUDGETS:
            means = (self.distinct(rival, budget).mean() for rival in rivals)
            # Without a survey, what is possible is known only once every rival has run.
            if all(
                mean < self.possible(budget) / 2 for mean in (means if self.subject.survey else list(means))
            ):
                return budget, rivals
        return None, rivals

    def _file(self, stem: str) -> Path:
        return self.folder / f"{self.name}-{stem}.json"

    def _kept(self, stem: str, measure: Callable[[], list]) -> list:
        if not self._file(stem).exists():
            self._file(stem).write_text(json.dumps(measure()))
        return json.loads(self._file(stem).read_text())

    def _survey(self) -> list[str]:
        if not self.subject.survey:
            return []
        points = self.space.sample(np.random.default_rng(0), self.subject.survey)
        with closing(self.rig.open(self.space)) as backend:
            runs = backend.run_many(self.space.decode(points), range(len(points)))
        failed = [bool(self.space.broken(run.measures)) for run in runs]
        print(f"{self.name}: {np.mean(failed):.1%} of random runs fail", flush=True)
        return [str(cell) for cell in np.unique(self.space.cells(points[failed]), axis=0).tolist()]

    def _search(self, generator: str, tests: int) -> Finds:
        options = {"backend": self.backend, "space": self.subject.space, "tests": tests, "workers": 1}
        finds = []
        for _, session in compared([generator], REPETITIONS, **options).tests.groupby("repetition"):
            session = session.sort_values("test")
            points = self.space.encode(session[list(self.space.names)].to_dict("records"))
            first: dict[str, int] = {}
            for place in np.flatnonzero(session["status"] == "violation").tolist():
                first.setdefault(str(self.space.cells(points[[place]])[0].tolist()), place + 1)
            finds.append(first)
        return finds


def short(generator: str) -> str:
    return "TPE" if generator == TPE else generator


def rows(trial: Trial) -> list[list[object]]:
    judged, rivals = trial.judged_at()
    table = []
    # Where no budget qualifies, `scout` must hold its own at all three.
    for budget in sorted(b for b in BUDGETS if b <= (judged or BUDGETS[0])):
        found = {rival: trial.distinct(rival, budget) for rival in rivals}
        best = max(found, key=lambda rival: found[rival].mean())
        trial.distinct("scout", judged or BUDGETS[0])
        ours, theirs = trial.distinct("scout", budget), found[best]
        p_value = wilcoxon(ours, theirs).pvalue if (ours != theirs).any() else 1.0
        table.append(
            [
                trial.name,
                f"**{budget}**" if budget == judged else budget,
                trial.possible(budget),
                *(f"{found[rival].mean():.1f}" for rival in ("random", TPE)),
                f"{theirs.mean():.1f} `{short(best)}`",
                f"{ours.mean():.1f}",
                f"{ours.mean() / theirs.mean():.2f}" if theirs.any() else "",
                f"{p_value:.1g}",
            ]
        )
    return table


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("subjects", nargs="*", default=list(SUBJECTS))
    parser.add_argument("--keep", type=Path)
    parser.add_argument("--rivals-only", action="store_true")
    arguments = parser.parse_args()
    with TemporaryDirectory() as temporary:
        folder = (arguments.keep or Path(temporary)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        trials = (Trial(name, folder) for name in arguments.subjects)
        if arguments.rivals_only:
            for trial in trials:
                print(f"{trial.name}: judged at {trial.judged_at()[0]} tests", flush=True)
        else:
            header = [
                "Subject",
                "Tests",
                "Possible",
                "`random`",
                "TPE",
                "Best rival",
                "`scout`",
                "Ratio",
                "p",
            ]
            print_table(header, [row for trial in trials for row in rows(trial)])
