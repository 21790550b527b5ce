"""Text in pictures, in a font that every install has."""

from functools import cache
from pathlib import Path

from PIL import ImageFont


@cache
def font(size: int) -> ImageFont.FreeTypeFont:
    from matplotlib import get_data_path  # takes a moment to import, and most commands draw no text

    path = Path(get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")
    return ImageFont.truetype(path, size, layout_engine=ImageFont.Layout.BASIC)


def fitted(text: str, width: int, size: int) -> str:
    """One line of at most `width` pixels."""
    text = "".join(sign if sign.isprintable() else "?" for sign in text[:200])
    while font(size).getlength(text) > width:
        text = text[:-2] + "…"
    return text
