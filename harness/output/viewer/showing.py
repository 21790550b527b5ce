"""What `replay` writes: a page that plays the runs, and a GIF of them."""

import mimetypes
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from itertools import pairwise
from pathlib import Path

from ..page.document import data_url, write_page
from .clips import Clip, viewer_data
from .gif import write_gif

_NO_TRACE = (
    "This backend gives no trace, so there is nothing to play. The scenario and its measures are below."
)


def write_viewer(
    clips: Sequence[Clip],
    stem: Path,
    command_line: str,
    facts: Mapping[str, str | None],
    files: Mapping[str, bytes],
) -> list[Path]:
    """One or two clips. Of the backend's own `files`, the pictures go into the page."""
    films = [(f"{clip.title}: {clip.status}", clip.film) for clip in clips if clip.film]
    kinds = {name: mimetypes.guess_type(name)[0] or "" for name in files}
    page, gif = (stem.with_name(stem.name + ending) for ending in (".html", ".gif"))
    write_page(
        "replay.html",
        page,
        headline=" ".join(map(_verdict, clips)),
        cautions=[_NO_TRACE] * any(not clip.film and not clip.run.error for clip in clips),
        pictures={
            name: data_url(files[name], kind) for name, kind in kinds.items() if kind.startswith("image/")
        },
        viewer=viewer_data(list(clips), {first.key: second.key for first, second in pairwise(clips)}),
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
    return f"{clip.title} {'passes' if clip.status == 'pass' else 'ended in an error'}."
