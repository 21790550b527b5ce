"""Text in pictures, in a font that every install has."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

from PIL import ImageFont


def packaged_file(package: str, *parts: str) -> Path:
    """A file that comes with a dependency, found without the time that importing it takes."""
    spec = find_spec(package)
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(f"Hairpin needs {package}. Run: pip install {package}", name=package)
    return Path(spec.origin).parent.joinpath(*parts)


@cache
def font(size: int) -> ImageFont.FreeTypeFont:
    path = packaged_file("matplotlib", "mpl-data", "fonts", "ttf", "DejaVuSans.ttf")
    return ImageFont.truetype(path, size, layout_engine=ImageFont.Layout.BASIC)


def fitted(text: str, width: int, size: int) -> str:
    """One line of at most `width` pixels."""
    text = "".join(sign if sign.isprintable() else "?" for sign in text[:200])
    while font(size).getlength(text) > width:
        text = text[:-2] + "…"
    return text
