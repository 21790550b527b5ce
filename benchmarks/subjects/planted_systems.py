"""Systems whose causes are known, and ways to choose their tests that make idle variables go with failure."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from hairpin.causal.effects.experiment import RunsSpentError
from hairpin.scenarios import Categorical, Outcome, Range, Requirement, Space
from hairpin.scenarios.variables import Floats
from hairpin.selectors.rbst.generator import Rbst
from hairpin.selectors.scout.generator import Scout

_VARIABLES = (
    *(Range(f"dial{i}", 0.0, 1.0) for i in range(5)),
    *(Categorical(f"switch{i}", (0, 1)) for i in range(4)),
    *(Categorical(f"kind{i}", ("a", "b", "c", "d")) for i in range(3)),
)
SPACE = Space(
    "planted", _VARIABLES, (Requirement("holds", "gap", 0.0, True),), ("holds",), ("dial0", "dial1")
)
DIAL, SWITCH, KIND = 0, 5, 9
_RUNS_FOR_A_CHANCE = 400


class System(NamedTuple):
    causes: tuple[int, ...]
    margins: Callable[[Floats, Floats], Floats]  # from points and standard normal noise


SYSTEMS = {
    "three at once, verdict only": System(
        (DIAL, SWITCH, KIND),
        lambda x, _: 1.0 - ((x[:, DIAL] > 0.5) & (x[:, SWITCH] == 1) & (x[:, KIND] % 2 == 1)),
    ),
    "slanted border, noisy": System(
        (DIAL, DIAL + 1, SWITCH),
        lambda x, noise: 1.6 - x[:, DIAL] - x[:, DIAL + 1] - 0.4 * x[:, SWITCH] + 0.1 * noise,
    ),
    "either but not both, flaky": System(
        (DIAL, SWITCH),
        lambda x, noise: np.where((x[:, DIAL] > 0.5) ^ (x[:, SWITCH] == 1), -0.3, 1.6) + noise > 0,
    ),
    "island, 1000 for no actor": System(
        (DIAL, DIAL + 1, SWITCH),
        lambda x, _: np.where(
            x[:, SWITCH] == 1, np.maximum(np.hypot(x[:, DIAL] - 0.6, x[:, DIAL + 1] - 0.4) - 0.25, 0), 1000.0
        ),
    ),
    "two separate modes": System(
        (DIAL, SWITCH, DIAL + 1, KIND),
        lambda x, noise: (
            np.minimum(
                0.75 - x[:, DIAL] + 0.6 * (x[:, SWITCH] == 0), x[:, DIAL + 1] - 0.4 + 0.7 * (x[:, KIND] != 2)
            )
            + 0.05 * noise
        ),
    ),
}


def measure(system: System, points: Floats, rng: np.random.Generator) -> Floats:
    return np.asarray(system.margins(points, rng.standard_normal(len(points))), dtype=float)


def chances(system: System, points: Floats, column: int, code: float) -> Floats:
    """Each test's chance of a violation, with one variable set to this code."""
    changed = np.repeat(points, _RUNS_FOR_A_CHANCE, axis=0)
    changed[:, column] = code
    return (measure(system, changed, np.random.default_rng(0)) <= 0).reshape(len(points), -1).mean(axis=1)


class Bench:
    """Makes `explain`'s further runs. Unless it is `seeded`, a seed does not fix the noise."""

    frozen = ()

    def __init__(self, system: System, most_runs: int, seeded: bool) -> None:
        self._system, self._most_runs = system, most_runs
        self._rng = None if seeded else np.random.default_rng(0)
        self._made: dict[tuple[bytes, int], Floats] = {}

    def __len__(self) -> int:
        return len(self._made)

    def run(self, points: Floats, seed: int) -> Floats:
        for point in points:
            if (key := (point.tobytes(), seed)) not in self._made:
                if len(self) == self._most_runs:
                    raise RunsSpentError
                rng = self._rng or np.random.default_rng(seed)
                self._made[key] = measure(self._system, point[np.newaxis], rng)
        return np.array([self._made[point.tobytes(), seed] for point in points])

    def even_sample(self) -> tuple[Floats, Floats]:
        return np.empty((0, len(SPACE.names))), np.empty((0, 1))


def at_random(system: System, tests: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    points = SPACE.sample(rng, tests)
    return points, measure(system, points, rng)


def shadowed(system: System, tests: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """An idle dial follows a cause closely, and an idle switch copies another nine times in ten."""
    points = SPACE.sample(rng, tests)
    points[:, DIAL + 4] = np.clip(points[:, DIAL] + 0.1 * rng.standard_normal(tests), 0, 1)
    points[:, SWITCH + 3] = np.where(rng.random(tests) < 0.8, points[:, SWITCH], points[:, SWITCH + 3])
    return points, measure(system, points, rng)


def bred(system: System, tests: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """After a random fifth, each test is one of the worst so far with a few variables drawn anew."""
    points, margins = at_random(system, tests, rng)
    for test in range(tests // 5, tests):
        parent = rng.choice(np.argsort(margins[:test], kind="stable")[:3])
        points[test] = np.where(rng.random(len(SPACE.names)) < 0.3, points[test], points[parent])
        margins[test] = measure(system, points[[test]], rng)[0]
    return points, margins


def searched(
    method: type[Rbst | Scout], options: dict[str, int], system: System, tests: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    generator, points, margins = method(SPACE, int(rng.integers(2**31)), options=options), [], []
    while len(points) < tests:
        for scenario in generator.ask(10):
            points.append(SPACE.point(scenario))
            margins.append(measure(system, points[-1][np.newaxis], rng)[0])
            generator.tell(Outcome(scenario, {"gap": margins[-1]}))
    return np.array(points), np.array(margins)


DESIGNS = {
    "random": at_random,
    "shadowed": shadowed,
    "bred": bred,
    "rbst": partial(searched, Rbst, {"samples": 30}),
    "scout": partial(searched, Scout, {}),
}
