import subprocess
import sys
from typing import ClassVar

import numpy as np
import pytest
from support import ROOT, write

from hairpin.harness.contract import BackendContract, GeneratorContract, contract_space
from hairpin.harness.plugins.registry import generator_class
from hairpin.scenarios import Outcome


class BuiltInContract(GeneratorContract):
    @pytest.mark.parametrize("name", ["finite", "pool"])
    def test_needs_no_help_from_the_session(self, name):
        space = contract_space(name)
        generator, asked = generator_class(self.generator)(space, 0, options=self.options), []
        while scenarios := generator.ask(1):
            asked += scenarios
            generator.tell(Outcome(scenarios[0], {"gap": space.point(scenarios[0])[0] - 0.5, "jerk": 0.0}))
        assert np.array_equal(np.unique(space.encode(asked), axis=0), np.unique(space.enumerate(), axis=0))
        assert len(asked) == space.size


class TestScout(BuiltInContract):
    generator = "scout"
    tests = 16


class TestRandom(BuiltInContract):
    generator = "random"


class TestCover(BuiltInContract):
    generator = "cover"
    options: ClassVar = {"again": True, "effort": 0.0}


class TestArt(BuiltInContract):
    generator = "art"


class TestArtMirror(BuiltInContract):
    generator = "art-mirror"


class TestArtFilter(BuiltInContract):
    generator = "art-filter"


class TestDmart(BuiltInContract):
    generator = "dmart"


class TestMdart(BuiltInContract):
    generator = "mdart"
    options: ClassVar = {"size": 6}


class TestFailurePursuit(BuiltInContract):
    generator = "failure-pursuit"
    tests = 80


class TestRbst(BuiltInContract):
    generator = "rbst"
    options: ClassVar = {"samples": 100}


class TestRbstPaper(GeneratorContract):
    generator = "rbst-paper"
    options: ClassVar = {"samples": 50}
    tests = 8  # the last two come from a model

    def test_takes_a_prior_that_lacks_measures_and_durations(self):
        self.tests = 2  # with a prior, the first ones do
        super().test_takes_a_prior_that_lacks_measures_and_durations()


class TestSurrogateGa(BuiltInContract):
    generator = "surrogate-ga"
    options: ClassVar = {"generations": 3, "networks": 1}


class TestExample(GeneratorContract):
    generator = f"python:{ROOT}/examples/hill_climb.py:HillClimb"


class TestSim(BackendContract):
    backend = "sim"


class TestFunction(BackendContract):
    backend = f"python:{ROOT}/examples/braking.py:stop"
    space = str(ROOT / "examples" / "braking.toml")


def test_the_light_generators_load_no_heavy_library():
    script = (
        "import sys; from hairpin.harness.plugins.registry import generator_class\n"
        "for name in ('scout', 'random', 'art', 'failure-pursuit'): generator_class(name)\n"
        "print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-P", "-c", script], text=True).split()
    assert "hairpin.selectors.art" in loaded
    assert not {"causallearn", "dowhy", "pymoo", "sklearn"} & set(loaded)


def test_the_contract_catches_an_unseeded_generator(tmp_path):
    source = (ROOT / "examples" / "hill_climb.py").read_text()
    source = source.replace(
        "random_scenario(self.rng)", "random_scenario(__import__('numpy').random.default_rng())"
    )

    class Unseeded(GeneratorContract):
        generator = f"python:{write(tmp_path / 'unseeded.py', source)}:HillClimb"

    with pytest.raises(AssertionError):
        Unseeded().test_depends_only_on_its_seed_and_the_calls()
