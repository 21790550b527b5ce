"""A page as one file: its template filled in, with every style, script and picture inside it."""

import base64
import json
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from ....scenarios.io.text import replacing
from ...lettering import packaged_file

_ASSETS = Path(__file__).with_name("assets")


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
    environment.globals |= {"asset": _asset, "bokeh": bokeh}
    environment.filters["as_data"] = _as_data
    return environment


def _asset(*names: str) -> Markup:
    return Markup("\n".join((_ASSETS / name).read_text(encoding="utf-8") for name in names))


def bokeh() -> Markup:
    scripts = (
        packaged_file("bokeh", "server", "static", "js", name)
        for name in ("bokeh.min.js", "bokeh-api.min.js")
    )
    return Markup("\n".join(script.read_text(encoding="utf-8") for script in scripts))


def _as_data(content: Any) -> Markup:
    """JSON for a script element. Only a `<` could end the element early."""
    text = json.dumps(content, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    return Markup(text.replace("<", "\\u003c"))
