"""The scenario file that the user's player gets for each test of an OpenSCENARIO space."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from ...scenarios.io.text import unwritable
from ...scenarios.sources.openscenario.concrete import KIND, ConcreteScenarios
from ...scenarios.space import Space
from ...scenarios.variables import Scenario

FILE_NAME = "scenario.xosc"


class ScenarioFiles:
    """On any other space there are none."""

    def __init__(self, space: Space) -> None:
        self._scratch: TemporaryDirectory[str] | None = None
        if space.source and space.source.kind == KIND:
            self._scratch = TemporaryDirectory(prefix="hairpin-", ignore_cleanup_errors=True)
            self._concrete = ConcreteScenarios(space.source, space.source.restored(Path(self._scratch.name)))

    def content(self, scenario: Scenario) -> bytes | None:
        return self._concrete.scenario(scenario) if self._scratch else None

    @contextmanager
    def written(self, scenario: Scenario) -> Iterator[str | None]:
        """In a folder of its own, which goes when the test ends, with whatever the player has left there."""
        if (content := self.content(scenario)) is None:
            yield None
            return
        with TemporaryDirectory(prefix="hairpin-", ignore_cleanup_errors=True) as folder:
            path = Path(folder, FILE_NAME)
            try:
                path.write_bytes(content)
            except OSError as error:
                raise unwritable(path, error) from None
            yield str(path)

    def close(self) -> None:
        if self._scratch:
            self._scratch.cleanup()
