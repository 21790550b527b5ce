"""Films as an animated GIF, side by side: the view from above, with the signals in step below it."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageColor, ImageDraw

from ....scenarios.io.text import replacing
from ....scenarios.variables import Floats
from ...lettering import fitted, font
from .film import ASPECT, Film
from .moments import Moment
from .shapes import PAINT, Shape, placed
from .strips import Strip

_WIDTHS = {1: 640, 2: 480}
_HEADER, _STRIP, _LABELS, _GAP = 42, 30, 140, 8
_FINER = 2  # drawn this much larger and scaled down, for smooth edges
_FRAME_MS, _LAST_FRAME_MS, _MOST_FRAMES = 100, 1500, 100
_AFTER_VIOLATION_S = 2.0
_ALIKE = 16  # of 255
_INK, _QUIET, _PAPER, _LINE = PAINT["dark"], "#55616e", "#ffffff", "#0072b2"


def write_gif(films: Sequence[tuple[str, Film]], path: Path) -> None:
    """Ends soon after the last violation or mishap. What takes over ten seconds until then is sped up."""
    ends = [
        moment.time_s + _AFTER_VIOLATION_S
        for _, film in films
        for moment in film.moments
        if moment.violation or moment.is_mishap
    ]
    end_s = min(max(ends, default=math.inf), max(float(film.time_s[-1]) for _, film in films))
    times = np.linspace(0, end_s, min(round(end_s * 1000 / _FRAME_MS), _MOST_FRAMES) + 1)
    width, strips = _WIDTHS[len(films)], max(len(film.strips) for _, film in films)
    panes = [_Pane(title, film, [other for _, other in films], width, end_s) for title, film in films]
    size = (
        len(panes) * (width + _GAP) - _GAP,
        _HEADER + max(pane.height for pane in panes) + strips * _STRIP + _GAP,
    )
    palette, frames = _palette(), []
    for time_s in times:
        frame = Image.new("RGB", size, _PAPER)
        for place, pane in enumerate(panes):
            frame.paste(pane.at(time_s), (place * (width + _GAP), 0))
        frames.append(frame.quantize(palette=palette, dither=Image.Dither.NONE))
    durations = [_FRAME_MS] * (len(frames) - 1) + [_LAST_FRAME_MS]
    with replacing(path) as draft:
        frames[0].save(
            draft, "GIF", save_all=True, append_images=frames[1:], duration=durations, loop=0, optimize=True
        )


def _palette() -> Image.Image:
    """Every paint, and its blends with what it is drawn on. One palette for all frames keeps them from flickering."""
    paints = np.array([ImageColor.getrgb(paint) for paint in (*PAINT.values(), _QUIET, _LINE, _PAPER)])
    grounds = np.array([ImageColor.getrgb(paint) for paint in (PAINT["road"], PAINT["ground"], _PAPER)])
    blends = np.concatenate(
        [share * paints + (1 - share) * ground for ground in grounds for share in (1 / 3, 2 / 3)]
    )
    # Pillow matches colours coarsely, so a blend that is next to a paint would take its place.
    apart = np.abs(blends[:, np.newaxis] - paints).max(axis=2).min(axis=1) > _ALIKE
    palette = Image.new("P", (1, 1))
    palette.putpalette(np.concatenate([paints, blends[apart]]).round().astype(np.uint8).tobytes())
    return palette


class _Pane:
    def __init__(self, title: str, film: Film, everyone: Sequence[Film], width: int, end_s: float) -> None:
        self.film, self.width, self.end_s = film, width, end_s or 1.0
        self.height = round(width / ASPECT) * film.has_view
        self.scenery = [_Polygons(shape) for shape in film.scenery]
        self.sheet = Image.new(
            "RGB", (width, _HEADER + self.height + len(film.strips) * _STRIP + _GAP), _PAPER
        )
        ImageDraw.Draw(self.sheet).text((_GAP, 5), fitted(title, width - 2 * _GAP, 13), _INK, font(13))
        for row, strip in enumerate(film.strips):
            alike = [s.values[f.time_s <= end_s] for f in everyone for s in f.strips if s.name == strip.name]
            self.sheet.paste(self._plot(strip, np.concatenate(alike)), (_LABELS, self._top(row)))

    def at(self, time_s: float) -> Image.Image:
        film, picture = self.film, self.sheet.copy()
        frame = max(int(np.searchsorted(film.time_s, time_s + 1e-6)) - 1, 0)
        if film.has_view:
            picture.paste(self._view(frame), (0, _HEADER))
        pen = ImageDraw.Draw(picture)
        past = [moment for moment in film.moments if moment.time_s <= time_s + 1e-6]
        told, is_over = past[-1] if past else None, time_s > film.time_s[-1] + 1e-6
        words = f"{told.text} ({told.time_s:.1f} s)" if told else film.conditions
        clock = f"Ended at {film.time_s[-1]:.1f} s" if is_over else f"{time_s:4.1f} s"
        paint = PAINT["violation"] if told and (told.violation or told.is_mishap) else _QUIET
        pen.text((_GAP, 23), fitted(f"{clock}   {words}", self.width - 2 * _GAP, 12), paint, font(12))
        for row, strip in enumerate(film.strips):
            value = f"{strip.values[frame]:.1f} {strip.unit}" if strip.unit else f"{strip.values[frame]:.3g}"
            value = value if np.isfinite(strip.values[frame]) and not is_over else "–"
            name = fitted(strip.name, _LABELS - 2 * _GAP - round(font(11).getlength(value)), 11)
            pen.text((_GAP, self._top(row) + 8), f"{name} {value}", _INK, font(11))
        x = _LABELS + self._along(time_s)
        pen.line([(x, self._top(0)), (x, self._top(len(film.strips)))], _INK)
        return picture

    def _top(self, row: int) -> int:
        return _HEADER + self.height + _GAP // 2 + row * _STRIP

    def _along(self, time_s: float) -> float:
        return time_s / self.end_s * (self.width - _LABELS - _GAP)

    def _plot(self, strip: Strip, scale: Floats) -> Image.Image:
        plot = Image.new("RGB", ((self.width - _LABELS - _GAP) * _FINER, _STRIP * _FINER), _PAPER)
        pen, known = ImageDraw.Draw(plot), np.append(scale[np.isfinite(scale)], strip.levels)
        limits, rows = (
            (known.min(initial=0.0), known.max(initial=1.0 if strip.unit or not known.any() else 0.0)),
            (plot.height - 6, 6),
        )
        pen.line([(0, zero := np.interp(0, limits, rows)), (plot.width, zero)], PAINT["verge"], _FINER)
        for level in np.interp(strip.levels, limits, rows):
            pen.line([(0, level), (plot.width, level)], PAINT["other"], _FINER)
        for moment in (*self.film.moments, Moment(float(self.film.time_s[-1]), "End")):
            x = self._along(moment.time_s) * _FINER
            paint = PAINT["violation"] if moment.violation or moment.is_mishap else _QUIET
            pen.line([(x, 0), (x, plot.height)], paint, (1 + moment.violation) * _FINER)
        for values, paint in ((strip.perceived, PAINT["other"]), (strip.values, _LINE)):
            if values is not None:
                across = self.film.time_s * self._along(1.0) * _FINER
                points = np.column_stack([across, np.interp(values, limits, rows)])
                for piece in np.ma.clump_unmasked(np.ma.masked_invalid(values)):
                    pen.line(points[piece].ravel().tolist(), paint, 3)
        return plot.reduce(_FINER)

    def _view(self, frame: int) -> Image.Image:
        size = np.array([self.width, self.height]) * _FINER
        view = Image.new("RGB", tuple(size.tolist()), PAINT["ground"])
        pen, (x, y, span) = ImageDraw.Draw(view), self.film.camera[frame]

        def paint(name: str, polygon: Floats) -> None:
            pixels = placed(polygon - (x, y), 0, 0, -self.film.turn) * (1, -1) * size[0] / span + size / 2
            pen.polygon(pixels.ravel().tolist(), PAINT[name])

        for shape in self.scenery:
            for polygon in shape.near(x, y, span):
                paint(shape.paint, polygon)
        for sprite in self.film.sprites:
            pose = sprite.x[frame], sprite.y[frame], sprite.heading[frame]
            for name, polygons in sprite.shapes if np.isfinite(pose).all() else ():
                for polygon in polygons:
                    paint(name, placed(polygon, *pose))
        return view.reduce(_FINER)


class _Polygons:
    """A shape that knows which of its polygons may be in view."""

    def __init__(self, shape: Shape) -> None:
        self.paint, self.polygons = shape
        self.bounds = np.array([[p.min(axis=0), p.max(axis=0)] for p in self.polygons]).reshape(-1, 2, 2)

    def near(self, x: float, y: float, span: float) -> list[Floats]:
        beyond = np.maximum(self.bounds[:, 0] - (x, y), (x, y) - self.bounds[:, 1]).max(
            axis=1, initial=-np.inf
        )
        return [self.polygons[index] for index in np.flatnonzero(beyond < 0.6 * span)]
