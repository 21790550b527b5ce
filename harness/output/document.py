"""A page as one file: its template filled in, with every style, script and picture inside it."""

import base64
import json
import math
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from ...scenarios.io.text import replacing
from .provenance import public
from .text import with_interval

_ASSETS = Path(__file__).with_name("assets")


class Bar(NamedTuple):
    """An estimate with its interval, as percentages of the bar's room."""

    text: str
    start: float
    end: float
    low: float | None
    high: float | None


def bar(value: float, low: float, high: float, least: float, most: float, text: str | None = None) -> Bar:
    def place(at: float) -> float:
        return round(float(np.clip((np.nan_to_num(at) - least) / ((most - least) or 1), 0, 1)) * 100, 2)

    interval = (None, None) if math.isnan(low) else (place(low), place(high))
    start, end = sorted((place(0), place(value)))
    return Bar(with_interval(value, low, high) if text is None else text, start, end, *interval)


def write_page(template: str, path: Path, **content: Any) -> None:
    page = _environment().get_template(template).render(**content)
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8", errors="replace")


def data_url(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(_ASSETS),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["asset"] = _asset
    environment.filters |= {"as_data": _as_data, "public": public}
    return environment


def _asset(*names: str) -> Markup:
    return Markup("\n".join((_ASSETS / name).read_text(encoding="utf-8") for name in names))


def _as_data(content: Any) -> Markup:
    """JSON for a script element. Only a `<` could end the element early."""
    text = json.dumps(content, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    return Markup(text.replace("<", "\\u003c"))
