"""Runs in VerifAI's environment, and answers each line of JSON from ../verifai_samplers.py with one."""

import json
import random
import sys
from contextlib import redirect_stdout

import numpy as np

with redirect_stdout(sys.stderr):
    from verifai.features import Box, DiscreteBox, Feature, FeatureSpace
    from verifai.server import choose_sampler

samplers: list["Seeded"] = []


class Seeded:
    """A variable is a range from 0 to 1, or has so many choices. Either way a draw gives a share of it."""

    def __init__(self, kind: str, choices: list[int | None], seed: int) -> None:
        self.choices = {f"x{place}": count for place, count in enumerate(choices)}
        domains = {name: DiscreteBox([0, n - 1]) if n else Box([0, 1]) for name, n in self.choices.items()}
        space = FeatureSpace({name: Feature(domain) for name, domain in domains.items()})
        self.sampler = choose_sampler(space, kind)[1]
        self.seeds, self.drawn = random.Random(seed), []

    def draw(self) -> tuple[int, list[float]]:
        # VerifAI draws from the global generators, which all sessions share.
        random.seed(self.seeds.getrandbits(32))
        np.random.seed(self.seeds.getrandbits(32))  # noqa: NPY002
        sample, info = self.sampler.getSample()
        self.drawn.append((sample, info))
        values = ((float(getattr(sample, name)[0]), count) for name, count in self.choices.items())
        return len(self.drawn) - 1, [(value + 0.5) / count if count else value for value, count in values]

    def update(self, draw: int, feedback: float) -> None:
        self.sampler.update(*self.drawn[draw], feedback)


for line in sys.stdin:
    verb, *arguments = json.loads(line)
    if verb == "start":
        samplers.append(Seeded(*arguments))
        answer = len(samplers) - 1
    else:
        answer = getattr(samplers[arguments[0]], verb)(*arguments[1:])
    print(json.dumps(answer), flush=True)
