"""One run as the viewer shows it: its film, if it has one, and its facts."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ....scenarios.outcome import Outcome, Status
from ....scenarios.plugin import Run
from ....scenarios.space import Space
from ....scenarios.variables import Scenario
from ..writing import plain_json
from .film import ASPECT, Film, film_of
from .shapes import PAINT


@dataclass(frozen=True)
class Clip:
    key: str  # a stored test's number, or anything else that is unique in its page
    title: str
    space: Space
    scenario: Scenario
    run: Run
    note: str = ""
    command: str = ""

    @property
    def status(self) -> Status:
        return self.space.status(Outcome(self.scenario, self.run.measures, error=self.run.error))

    @cached_property
    def film(self) -> Film | None:
        trace, broken = self.run.trace, self.space.broken(self.run.measures)
        if trace is None or not len(trace.time_s):
            return None
        return film_of(
            trace, [requirement for requirement in self.space.targets if requirement.name in broken]
        )

    def to_json(self) -> dict[str, Any]:
        labels = {v.name: v.label(self.scenario[v.name]) for v in self.space.variables if v.size > 1}
        return {
            "key": self.key,
            "title": self.title,
            "status": self.status,
            "variables": list(labels.items()),
            "measures": [(name, f"{value:g}") for name, value in self.run.measures.items()],
            "note": self.run.error or self.note,
            "command": self.command,
            "film": self.film and self.film.to_json(),
        }


def viewer_data(clips: list[Clip], partners: Mapping[str, str]) -> dict[str, Any]:
    """`partners` names, by key, the clip that opens beside a clip."""
    return {
        "clips": [clip.to_json() for clip in clips],
        "partners": partners,
        "paint": PAINT,
        "aspect": ASPECT,
    }


def same_measures(first: Mapping[str, float], second: Mapping[str, float]) -> bool:
    return bool(plain_json(first) == plain_json(second))
