"""Reading text files as people save them, and writing files whole or not at all."""

import codecs
import json
import os
import re
import tomllib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from .. import limits
from ..errors import InputError, suggestion

_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_FENCE = re.compile(r"^```\w* *(?=\r?$)", re.MULTILINE)  # around text that was copied from Markdown
# What people type or paste, but the formats forbid. The first group is a string or a comment, and stays.
_SLIPS = r"|(?P<space>\u00a0)|\b(?P<truth>True|TRUE|False|FALSE)\b(?![ \t]*[=.])"
_STRING = r""""(?:[^"\\\n]|\\.)*+"?"""
_TOML_SLIPS = re.compile(
    rf"""("{{3}}[\s\S]*?(?:"{{3}}|\Z)|'{{3}}[\s\S]*?(?:'{{3}}|\Z)|{_STRING}|'[^'\n]*+'?|#.*){_SLIPS}"""
)
_JSON_SLIPS = re.compile(rf"({_STRING}){_SLIPS}|(?P<extra>(?://|#).*|,(?=(?:\s|(?://|#).*+)*+[\]}}]))")
_SYNTAX_ERRORS = (tomllib.TOMLDecodeError, json.JSONDecodeError)
_KEY_PART = r"""[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+\."""
_ENDLESS_KEY = re.compile(rf"(?:^|[\[{{,])(?:{_KEY_PART}){{{limits.NESTING}}}", re.MULTILINE)


def missing_file(path: Path) -> InputError:
    alike = f"*{path.suffix}" if path.suffix else "*"
    neighbours = sorted(file.name for file in path.parent.glob(alike)) if path.parent.is_dir() else []
    advice = suggestion(path.name, neighbours) if neighbours else ""
    return InputError(f"{path}: no such file. {advice if 'Did you' in advice else 'Check the path.'}")


def read_bytes(path: Path, most: int = limits.TABLE_BYTES) -> bytes:
    try:
        if path.stat().st_size <= most:
            with path.open("rb") as file:  # a pipe does not tell its size
                data = file.read() if path.is_file() else file.read(most + 1)
            if len(data) <= most:
                return data
    except FileNotFoundError:
        raise missing_file(path) from None
    except IsADirectoryError:
        raise InputError(f"{path}: is a folder. Name a file.") from None
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise InputError(f"{path}: cannot be read ({cause}). Check the path and its rights.") from None
    raise InputError(
        f"{path}: is larger than {limits.size_text(most)}, which is the limit for such a file. "
        "Check that it is the right one, or split it."
    )


def decode(data: bytes, path: Path) -> str:
    """Text from UTF-8, UTF-16, UTF-32 or the Windows code page. Line endings stay as they are."""
    for encoding in _likely_encodings(data):
        try:
            text = data.decode(encoding)
        except UnicodeDecodeError:
            continue
        # Nearly any bytes can be read in the other encodings, and only a NUL shows that they were no text.
        if encoding == "utf-8" or "\0" not in text:
            text = text.lstrip("\ufeff").rstrip("\x1a")
            return _FENCE.sub("", text) if text[:100].lstrip().startswith("```") else text
    raise InputError(f"{path}: is not a text file. Save it as UTF-8 text.")


def _likely_encodings(data: bytes) -> list[str]:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if data.startswith(mark):
            return [encoding]
    start = data[:200]
    if start.count(0) > len(start) / 4:
        return ["utf-16-le" if start[1::2].count(0) > start[::2].count(0) else "utf-16-be"]
    return ["utf-8", "cp1252"]


def read_text(path: Path, most: int = limits.TABLE_BYTES) -> str:
    """With every line ending as \\n."""
    return re.sub(r"\r\r?\n|\r", "\n", decode(read_bytes(path, most), path))


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path, limits.TOML_BYTES)
    if _ENDLESS_KEY.search(text):  # which would keep the parser busy for hours
        raise _too_deep(path)
    try:
        return dict(_parsed(text, tomllib.loads, _TOML_SLIPS, path))
    except tomllib.TOMLDecodeError as error:
        remedy = "Correct that line."
        if re.search(r"=\s*-?\d+,\d", text):
            remedy = "Write numbers with a decimal point, not a comma."
        if "\\" in text and re.search("escape|hex value", str(error), re.IGNORECASE):
            remedy = "Put a Windows path in single quotes, or write it with /."
        raise InputError(f"{path}: is not valid TOML: {error}. {_about_quotes(text) or remedy}") from None


def read_json(path: Path) -> Any:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        content = dict(pairs)
        if len(content) < len(pairs):
            ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
            raise InputError(f"{path}: gives {key} twice. Remove one.")
        return content

    text = read_text(path, limits.JSON_BYTES)
    try:
        return _parsed(text, partial(json.loads, object_pairs_hook=without_repeats), _JSON_SLIPS, path)
    except json.JSONDecodeError as error:
        remedy = _about_quotes(text) or "Correct it."
        raise InputError(f"{path}, line {error.lineno}: is not valid JSON ({error.msg}). {remedy}") from None


def _parsed(text: str, parse: Callable[[str], Any], slips: re.Pattern[str], path: Path) -> Any:
    try:
        try:
            content = parse(text)
        except _SYNTAX_ERRORS:
            content = parse(slips.sub(_mended, text))
    except (InputError, *_SYNTAX_ERRORS):
        raise
    except RecursionError:
        raise _too_deep(path) from None
    except ValueError:
        raise InputError(f"{path}: holds a number with thousands of digits. Shorten it.") from None
    level = [content]
    for _ in range(limits.NESTING + 1):
        nested = [part for part in level if isinstance(part, dict | list)]
        if not nested:
            return content
        level = [item for part in nested for item in (part.values() if isinstance(part, dict) else part)]
    raise _too_deep(path)


def _mended(slip: re.Match[str]) -> str:
    return slip[1] or (slip["truth"] or " ").lower()


def _about_quotes(text: str) -> str:
    return 'Use straight quotes (") in place of curly ones.' if re.search("[“”„‘’]", text) else ""


def _too_deep(path: Path) -> InputError:
    return InputError(
        f"{path}: is nested more than {limits.NESTING} deep, which is the limit. Use plain lists and tables."
    )


def unwritable(path: Path, error: OSError) -> InputError:
    return InputError(f"{path}: cannot be written ({error.strerror}). Choose another place, or make room.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft to write to, which takes the place of `path` only once it is complete."""
    try:
        if path.is_dir():
            raise InputError(f"{path}: is a folder. Name a file.")
        if path.exists() and not path.is_file():
            yield path  # a pipe or a device is written to, never replaced
            return
        target = Path(os.path.realpath(path))  # a link stays a link
        draft = target.with_name(f".{os.getpid()}.{target.name[-100:]}")
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise unwritable(path, error) from None
