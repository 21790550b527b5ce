"""Images side by side with captions: contact sheets, and the galleries of faults."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from ....scenarios.io.text import replacing
from ....selectors.images.pool import Ids
from ...lettering import font
from .files import CONTACT_SHEET
from .sources import Images, as_picture

_TILE = 112
_GAP = 10
_LINE, _LETTERS = 15, 11
_COLUMNS = 10
_TILES_PER_SHEET = 300


def tile(images: Images, image: int) -> Image.Image:
    """The image in its own proportions, within a square. Small ones keep their pixels sharp."""
    height, width = images.size_of(image)
    scale = _TILE / max(height, width)
    size = max(1, round(height * scale)), max(1, round(width * scale))
    pixels = images.read(np.array([image]), (height, width) if scale > 1 else size, images.shape[2])
    return as_picture(pixels[0]).resize(size[::-1], Image.Resampling.NEAREST)


def png_bytes(picture: Image.Image) -> bytes:
    content = io.BytesIO()
    picture.save(content, "PNG")
    return content.getvalue()


def _shortened(text: str) -> str:
    """Names differ at their ends."""
    text = "".join(sign if sign.isprintable() else "?" for sign in text[-60:])
    while font(_LETTERS).getlength(text) > _TILE:
        text = "…" + text[2:]
    return text


def grid(images: Images, ids: Ids, captions: Sequence[Sequence[str]]) -> Image.Image:
    pitch = _TILE + _GAP, _TILE + _GAP + _LINE * max(map(len, captions))
    columns, rows = min(_COLUMNS, len(ids)), -(-len(ids) // _COLUMNS)
    sheet = Image.new("RGB", (columns * pitch[0] + _GAP, rows * pitch[1] + _GAP), "#eeeeee")
    pen = ImageDraw.Draw(sheet)
    for position, (image, caption) in enumerate(zip(ids, captions, strict=True)):
        left, top = _GAP + position % _COLUMNS * pitch[0], _GAP + position // _COLUMNS * pitch[1]
        picture = tile(images, image)
        sheet.paste(picture, (left + (_TILE - picture.width) // 2, top + _TILE - picture.height))
        for line, text in enumerate(caption):
            pen.text((left, top + _TILE + 1 + line * _LINE), _shortened(text), "black", font(_LETTERS))
    return sheet


def sheet_paths(table: Path, count: int) -> list[Path]:
    """The contact sheets that `count` images need."""
    pages = range(1, -(-count // _TILES_PER_SHEET) + 1)
    return [table.with_name(f"{table.stem}.sheet{f'-{page}' if page > 1 else ''}.png") for page in pages]


def sheets_beside(table: Path) -> list[Path]:
    return [p for p in table.parent.glob("*.png") if p.name != table.stem == CONTACT_SHEET.sub("", p.name)]


def write_contact_sheets(images: Images, ids: Ids, paths: Sequence[Path]) -> None:
    """In the table's order. They leave the prediction out, which would sway whoever labels them."""
    for start, path in zip(range(0, len(ids), _TILES_PER_SHEET), paths, strict=True):
        shown = ids[start : start + _TILES_PER_SHEET]
        captions = [[f"id {image}", *([images.name(image)] if images.names else [])] for image in shown]
        with replacing(path) as draft:
            grid(images, shown, captions).save(draft, "PNG", compress_level=3)
