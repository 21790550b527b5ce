"""Runs as the viewer shows them, each with its film and its facts, and the page and GIF of a replay."""

import logging
import mimetypes
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.metadata import version
from itertools import pairwise
from pathlib import Path
from typing import Any

from ....scenarios.outcome import Status, judge
from ....scenarios.plugin import Run
from ....scenarios.requirements import VACUOUS, vacuous_in
from ....scenarios.space import Space
from ....scenarios.variables import Scenario
from ...engine.plan import Rig
from ..document import data_url, write_page
from ..explanation_text import gate_text
from ..provenance import public
from ..writing import plain_json
from .film import ASPECT, Film, film_of
from .gif import write_gif
from .shapes import PAINT
from .strips import BUMPER_GAP

log = logging.getLogger(__name__)

_MOST_FLAWS = 5
_BETWEEN_MIDDLES = "min_dist_with_other_vehicles"
_NO_TRACE = (
    "This backend gives no trace, so there is nothing to play. The scenario and its measures are below."
)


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
        return judge(bool(self.space.broken(self.run.measures)), self.run.error is not None, self.run.invalid)

    @cached_property
    def film(self) -> Film | None:
        trace, broken = self.run.trace, self.space.broken(self.run.measures)
        if trace is None or not len(trace.time_s):
            return None
        failed = [requirement for requirement in self.space.targets if requirement.name in broken]
        return film_of(trace, failed, [r.formula for r in (*failed, *self.space.targets) if r.formula])

    @property
    def _vacuity(self) -> str:
        names = vacuous_in(self.space.targets, self.run.measures)
        return f"It passes {', '.join(names)} vacuously: {VACUOUS}." if names else ""

    @property
    def _gate(self) -> str:
        breach = gate_text(self.space, self.run.measures)
        return breach and f"It {breach}."

    @property
    def _two_gaps(self) -> str:
        strips = self.film.strips if self.film and _BETWEEN_MIDDLES in self.run.measures else []
        return (
            f"The bumper gap is not {_BETWEEN_MIDDLES}, which is the distance between the cars' middles, "
            "less a fixed 3.32 m."
        ) * any(strip.name == BUMPER_GAP for strip in strips)

    def to_json(self) -> dict[str, Any]:
        labels = {v.name: v.label(self.scenario[v.name]) for v in self.space.variables if v.size > 1}
        return {
            "key": self.key,
            "title": self.title,
            "status": self.status,
            "variables": list(labels.items()),
            "measures": [(name, f"{value:g}") for name, value in self.run.measures.items()],
            "note": self.run.error or " ".join(filter(None, [self.note, self._gate, self._vacuity])),
            "footnote": self._two_gaps,
            "command": self.command,
            "film": self.film and self.film.to_json(),
        }


def viewer_data(clips: list[Clip], partners: Mapping[str, str], causes: Sequence[str] = ()) -> dict[str, Any]:
    """`partners` names, by key, the clip that opens beside a clip. `causes` are the variables that matter, in order."""
    shown, numbers = [clip.to_json() for clip in clips], dict[tuple[float, ...], int]()
    # Most tests share their road, and a town's is most of a film.
    for shape in (shape for clip in shown if clip["film"] for shape in clip["film"]["scenery"]):
        shape["polygons"] = [
            numbers.setdefault(tuple(corners), len(numbers)) for corners in shape["polygons"]
        ]
    return {
        "clips": shown,
        "polygons": list(numbers),
        "partners": partners,
        "causes": causes,
        "paint": PAINT,
        "aspect": ASPECT,
    }


def same_measures(first: Mapping[str, float], second: Mapping[str, float]) -> bool:
    return bool(plain_json(first) == plain_json(second))


def write_viewer(
    clips: Sequence[Clip],
    stem: Path,
    command_line: str,
    facts: Mapping[str, str | None],
    files: Mapping[str, bytes],
    rigs: Sequence[Rig] = (),
    causes: Sequence[str] = (),
) -> list[Path]:
    """One or two clips. Of the backend's own `files`, the pictures go into the page. `rigs` ran them."""
    flaws = [*dict.fromkeys(note for clip in clips for note in clip.run.unused if note.startswith("trace"))]
    for flaw in flaws[:_MOST_FLAWS]:
        log.warning("%s", flaw)
    for rig in (*rigs, None):
        flaws = [public(flaw, rig) for flaw in flaws[:_MOST_FLAWS]]
        clips = [
            replace(c, run=replace(c.run, error=c.run.error and public(c.run.error, rig))) for c in clips
        ]
    films = [(f"{clip.title}: {clip.status}", clip.film) for clip in clips if clip.film]
    kinds = {name: mimetypes.guess_type(name)[0] or "" for name in files}
    page, gif = (stem.with_name(stem.name + ending) for ending in (".html", ".gif"))
    write_page(
        "replay.html",
        page,
        headline=" ".join(map(_verdict, clips)),
        cautions=flaws or [_NO_TRACE] * (not films and not all(clip.run.error for clip in clips)),
        pictures={
            name: data_url(files[name], kind) for name, kind in kinds.items() if kind.startswith("image/")
        },
        viewer=viewer_data(list(clips), {first.key: second.key for first, second in pairwise(clips)}, causes),
        command_line=command_line,
        origin={name: fact for name, fact in facts.items() if fact}
        | {"Versions": f"hairpin {version('hairpin')}"},
    )
    if not films:
        gif.unlink(missing_ok=True)  # one of an earlier replay would be taken for this one's
        return [page]
    write_gif(films, gif)
    return [page, gif]


def _verdict(clip: Clip) -> str:
    if clip.status == "violation":
        return f"{clip.title} breaks {', '.join(clip.space.broken(clip.run.measures))}."
    ending = {"pass": "passes", "invalid": "could not be set up"}.get(clip.status, "ended in an error")
    return f"{clip.title} {ending}."
