"""The `highway` backend: highway-env, a third-party simulator."""

from dataclasses import replace
from importlib.util import find_spec

from ...scenarios.errors import require_extra
from ...scenarios.plugin import BackendSetup, Run
from ...scenarios.sources.toml import load_space
from ...scenarios.variables import Scenario
from .function import FunctionBackend
from .known_spaces import check_within

_SCENE = f"{__package__}.highway_scene"


class HighwayBackend(FunctionBackend):
    """The scene is a function like a user's own, and is supervised in the same way."""

    title = "highway-env"
    is_self_contained = knows_the_scene = True
    keeps_traces = False
    clock = "wall"

    def __init__(self, setup: BackendSetup) -> None:
        check_within(setup.space, load_space("highway"), "highway")
        if find_spec("highway_env") is None:  # importing it takes seconds, and only the child needs it
            require_extra("highway", "highway_env")
        super().__init__(replace(setup, argument=f"{_SCENE}:measure"))

    @classmethod
    def default_space(cls, argument: str) -> str:
        return "highway"

    def run(self, scenario: Scenario, seed: int) -> Run:
        """As on `sim`, only a space that names `dawdling_s` gets it."""
        run = super().run(scenario, seed)
        unasked = {"dawdling_s"}.difference(self.space.measures)
        return replace(run, measures={n: value for n, value in run.measures.items() if n not in unasked})

    def run_traced(self, scenario: Scenario, seed: int) -> Run:
        run = self.run(scenario, seed)
        if run.error is not None:
            return run
        return replace(run, trace=require_extra("highway", _SCENE).trace(scenario, seed))
