"""What all figures share: their colours and style, and how one goes into a file or a page."""

import io
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from markupsafe import Markup
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from ...scenarios.io.text import replacing

# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#555555", "#8C6D1F")
#: Matplotlib's markers, each with the character that stands for it in a page's legend.
MARKERS = {"o": "●", "s": "■", "D": "◆", "^": "▲", "v": "▼", "P": "✚", "*": "★", "h": "⬢"}
_STYLE: Any = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "font.size": 11,
    "text.parse_math": False,  # a generator's name is text, whatever it holds
    "svg.hashsalt": "hairpin",
}
_PAGE_STYLE = {"svg.fonttype": "none", "axes.edgecolor": "#b4bdc7", "xtick.color": "#b4bdc7"}
_PAGE_STYLE |= {"ytick.color": "#b4bdc7", "xtick.labelcolor": "#39444f", "ytick.labelcolor": "#39444f"}
_PAGE_WIDTH, _PAGE_HEIGHT, _LETTER, _ROW = 460, 240, 7.6, 22  # in points
# A style sheet would apply to the whole page, and the groups of all charts have the same ids.
_NOT_INLINE = re.compile(r'\A.*?(?=<svg)|<style.*?</style>|(?<=<g) id="[^"]*"|(?<=>)\s+(?=<)', re.DOTALL)


def colour(position: int) -> str:
    return COLOURS[position % len(COLOURS)]


def marker(position: int) -> str:
    return list(MARKERS)[position % len(MARKERS)]


def shortened(name: str, most: int) -> str:
    name = " ".join("".join(letter if letter.isprintable() else " " for letter in name).split())
    return name if len(name) <= most else f"{name[: most // 2]}…{name[-(most // 2 - 1) :]}"


@contextmanager
def styled(on_page: bool = False) -> Iterator[None]:
    """Whatever the user's matplotlibrc says, which might hand every name to TeX."""
    with mpl.rc_context(), warnings.catch_warnings():
        mpl.rcdefaults()
        mpl.rcParams.update(_STYLE | (_PAGE_STYLE if on_page else {}))
        if on_page:
            warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser sets the text
        yield


def save_figure(figure: Figure, path: Path) -> None:
    with styled(), replacing(path) as draft:
        figure.savefig(draft, dpi=200, metadata={"Date": None} if path.suffix == ".svg" else None)


def svg_text(figure: Figure) -> str:
    text = io.StringIO()
    figure.savefig(text, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return text.getvalue()


class Chart:
    """A pair of axes, for a paper or a page. Make, draw and finish it within `styled`."""

    def __init__(self, on_page: bool) -> None:
        self.on_page = on_page
        # A layout engine would triple the time that a page's chart takes.
        self.figure = Figure(dpi=72) if on_page else Figure(figsize=(6.0, 3.9), layout="constrained")
        self.axes = self.figure.subplots()
        self.series: dict[str, tuple[str, str]] = {}  # the legend: a colour and a marker by name
        self._places: list[ArrayLike] = []
        self._values: list[str] = []

    def tell(self, x: ArrayLike, y: ArrayLike, values: Sequence[str]) -> None:
        """What the page says when the reader points at these places."""
        self._places += list(np.column_stack(np.broadcast_arrays(x, y)))
        self._values += values

    def inline(self, name: str) -> dict[str, Any]:
        """For the page's macro `chart`. The `name` is unique in the page."""
        axis = self.axes.yaxis
        labels = axis.get_major_formatter().format_ticks(list(axis.get_majorticklocs()))
        left = 14 + _LETTER * max(map(len, labels), default=0) + 22 * bool(self.axes.get_ylabel())
        bottom, height = 26 + 20 * bool(self.axes.get_xlabel()), max(_PAGE_HEIGHT, 40 + _ROW * len(labels))
        self.figure.set_size_inches(_PAGE_WIDTH / 72, height / 72)
        self.figure.subplots_adjust(left / _PAGE_WIDTH, bottom / height, 0.955, 1 - 12 / height)
        with mpl.rc_context({"svg.hashsalt": name}):
            svg = _NOT_INLINE.sub("", svg_text(self.figure))
        places = self.axes.transData.transform(np.reshape(np.array(self._places), (-1, 2)))
        return {
            "svg": Markup(svg),
            "legend": [(title, paint, MARKERS[shape]) for title, (paint, shape) in self.series.items()],
            "values": [
                [round(x, 1), round(height - y, 1), value]
                for (x, y), value in zip(places.tolist(), self._values, strict=True)
                if np.isfinite(x + y)
            ],
        }
