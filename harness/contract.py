"""What every generator and backend must do, as pytest classes for a plug-in's own tests to inherit.

class TestMine(GeneratorContract):
    generator = "python:mine.py:Mine"  # or the name of its entry point
"""

from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pytest

from ..scenarios.outcome import Outcome
from ..scenarios.plugin import Backend
from ..scenarios.sources.toml import space_from_dict
from ..scenarios.space import Space
from ..scenarios.variables import Scenario
from .engine.attempt import checked
from .engine.plan import Rig
from .engine.sources import Proposals
from .jobs.setup import choose_space
from .plugins.config import Choice

_REQUIREMENTS = {"clear": {"measure": "gap", "above": 0.0}, "gentle": {"measure": "jerk", "below": 0.9}}
_VARIABLES: dict[str, dict[str, Any]] = {
    "mixed": {
        "side": {"values": ["left", "right", "both"]},
        "speed": {"min": -5.0, "max": 60.0},
        "cars": {"min": 0, "max": 6, "integer": True},
        "wet": {"values": [False, True]},
        "exit": {"values": [0, 1, 2], "when": {"side": ["left"]}},
        "depth": {"min": 1.0, "max": 2.0, "when": {"wet": [True]}},
        "fixed": {"values": [7]},
    },
    "line": {"x": {"min": 0.0, "max": 1.0}},
    "finite": {
        "a": {"values": ["p", "q", "r"]},
        "b": {"min": 1, "max": 5, "integer": True, "when": {"a": ["p", "q"]}},
    },
}
_POOL_ROWS = 14


def contract_space(name: str) -> Space:
    if name == "pool":
        mixed = contract_space("mixed")
        return mixed.with_pool(mixed.sample(np.random.default_rng(0), _POOL_ROWS))
    return space_from_dict({"name": name, "variables": _VARIABLES[name], "requirements": _REQUIREMENTS}, name)


def _outcome(space: Space, scenario: Scenario) -> Outcome:
    unit = space.to_unit(space.point(scenario))
    # 1000 is how rigs say "nothing there".
    gap = 1000.0 if unit[0] < 0.3 else float(0.6 - unit[:2].mean())
    return Outcome(scenario, {"gap": gap, "jerk": float(unit[-1] * unit[0])}, 60.0 + 30.0 * float(unit[0]))


class GeneratorContract:
    """The generator is driven as a session drives it: repeats are rejected, and moved to the pool's rows."""

    generator: ClassVar[str]
    options: ClassVar[dict[str, Any]] = {}
    #: Tests per check. Raise it if the generator needs more before its real method begins.
    tests: ClassVar[int] = 12

    def _start(self, space: Space, seed: int = 0, prior: list[Outcome] | None = None) -> Proposals:
        return Proposals(
            Choice(name=self.generator, use=self.generator, options=self.options), space, seed, prior or []
        )

    def _session(
        self,
        space: Space,
        seed: int = 0,
        prior: list[Outcome] | None = None,
        run: Callable[[Space, Scenario], Outcome] = _outcome,
    ) -> list[Scenario]:
        proposals = self._start(space, seed, prior)
        asked: list[Scenario] = []
        while len(asked) < self.tests and (scenarios := [proposal.scenario for proposal in proposals.ask(1)]):
            asked += scenarios
            proposals.tell(run(space, scenarios[0]))
        return asked

    @pytest.mark.parametrize("name", ["mixed", "line", "finite", "pool"])
    def test_fills_a_session_from_an_empty_prior(self, name: str) -> None:
        space = contract_space(name)
        assert len(self._session(space)) == min(self.tests, space.size)

    @pytest.mark.parametrize("name", ["finite", "pool"])
    def test_finds_the_last_untried_scenarios(self, name: str) -> None:
        space = contract_space(name)
        everything = space.decode(space.enumerate())
        asked = self._session(space, prior=[_outcome(space, scenario) for scenario in everything[3:]])
        assert sorted(map(str, asked)) == sorted(map(str, everything[:3]))

    def test_depends_only_on_its_seed_and_the_calls(self) -> None:
        space = contract_space("mixed")
        first = self._session(space, seed=1)
        np.random.seed(5)  # noqa: NPY002
        assert self._session(space, seed=1) == first

    def test_takes_a_prior_that_lacks_measures_and_durations(self) -> None:
        space = contract_space("mixed")
        known = [_outcome(space, s) for s in space.decode(space.sample(np.random.default_rng(1), 30))]
        prior = [
            Outcome(o.scenario, {"gap": o.measures["gap"]} if i % 5 else {}) for i, o in enumerate(known)
        ]
        assert len(self._session(space, prior=prior)) == self.tests

    def test_takes_outcomes_late_and_out_of_order(self) -> None:
        space = contract_space("mixed")
        proposals = self._start(space)
        pending = proposals.ask(3)
        for _ in range(max(self.tests // 4, 3)):
            batch = proposals.ask(4)
            assert len(batch) == 4
            pending += batch
            for _ in range(4):
                proposals.tell(_outcome(space, pending.pop().scenario))

    @pytest.mark.parametrize(
        "run",
        [
            lambda space, scenario: Outcome(scenario, {}, 60.0, "the rig crashed"),
            lambda space, scenario: Outcome(scenario, {"gap": 5.0, "jerk": 0.0}, 60.0),
            lambda space, scenario: Outcome(scenario, {"gap": 0.0, "jerk": 1.0}, 60.0),
            lambda space, scenario: Outcome(
                scenario, {"gap": -1.0} if scenario["wet"] else {"gap": 2.0, "jerk": 0.1}
            ),
            lambda space, scenario: Outcome(
                scenario, {"gap": np.inf if scenario["wet"] else -1.0, "jerk": -np.inf}
            ),
        ],
        ids=[
            "only errors",
            "never fails",
            "always fails",
            "violations that lack a measure",
            "infinite measures",
        ],
    )
    def test_goes_on_whatever_the_outcomes(self, run: Callable[[Space, Scenario], Outcome]) -> None:
        assert len(self._session(contract_space("mixed"), run=run)) == self.tests


class BackendContract:
    backend: ClassVar[str]
    options: ClassVar[dict[str, Any]] = {}
    space: ClassVar[str | None] = None
    #: Whether a scenario and a seed settle the measures.
    seeded: ClassVar[bool] = True

    @pytest.fixture
    def opened(self) -> Iterator[Backend]:
        rig = Rig(
            backend=Choice(name=self.backend, use=self.backend, options=self.options),
            directory=str(Path.cwd()),
        )
        with closing(rig.open(choose_space(rig, self.space))) as backend:
            yield backend

    @staticmethod
    def _scenarios(backend: Backend) -> list[Scenario]:
        space = backend.space
        return space.decode(
            space.sample(np.random.default_rng(0), 3) if space.pool is None else space.pool[:3]
        )

    def test_gives_the_targeted_measures_and_keeps_to_its_clock(self, opened: Backend) -> None:
        for seed, scenario in enumerate(self._scenarios(opened)):
            run = checked(opened.run(scenario, seed), opened.space)
            assert run.error is None
            assert opened.clock != "simulated" or run.duration_s

    def test_a_batch_and_a_traced_run_equal_single_runs(self, opened: Backend) -> None:
        if not self.seeded:
            pytest.skip("the backend is not seeded")
        scenarios = self._scenarios(opened)
        single = [opened.run(scenario, seed).measures for seed, scenario in enumerate(scenarios)]
        assert [run.measures for run in opened.run_many(scenarios, range(len(scenarios)))] == single
        assert opened.run_traced(scenarios[0], 0).measures == single[0]
