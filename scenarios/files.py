"""Reading text files as people save them, and writing files whole or not at all."""

import codecs
import os
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .errors import InputError, suggestion

_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def missing_file(path: Path) -> InputError:
    alike = f"*{path.suffix}" if path.suffix else "*"
    neighbours = sorted(file.name for file in path.parent.glob(alike)) if path.parent.is_dir() else []
    advice = suggestion(path.name, neighbours) if neighbours else ""
    return InputError(f"{path}: no such file. {advice if 'Did you' in advice else 'Check the path.'}")


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        raise missing_file(path) from None
    except IsADirectoryError:
        raise InputError(f"{path}: is a folder. Name a file.") from None
    except OSError as error:
        raise InputError(
            f"{path}: cannot be read ({error.strerror}). Check the path and its rights."
        ) from None


def decode(data: bytes, path: Path) -> str:
    """Text from UTF-8, UTF-16, UTF-32 or the Windows code page, with every line ending as \\n."""
    for encoding in _likely_encodings(data):
        try:
            text = data.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\0" not in text:
            text = text.lstrip("\ufeff").rstrip("\x1a")
            return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    raise InputError(f"{path}: is not a text file. Save it as UTF-8 text.")


def _likely_encodings(data: bytes) -> list[str]:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if data.startswith(mark):
            return [encoding]
    start = data[:200]
    if start.count(0) > len(start) / 4:
        return ["utf-16-le" if start[1::2].count(0) > start[::2].count(0) else "utf-16-be"]
    return ["utf-8", "cp1252"]


def read_text(path: Path) -> str:
    return decode(read_bytes(path), path)


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        try:
            return tomllib.loads(text)
        except tomllib.TOMLDecodeError:
            return tomllib.loads(text.replace("\u00a0", " "))  # as pasted from a web page
    except tomllib.TOMLDecodeError as error:
        curly = any(quote in text for quote in "“”‘’")
        remedy = 'Use straight quotes (") in place of curly ones.' if curly else "Correct that line."
        raise InputError(f"{path}: is not valid TOML: {error}. {remedy}") from None
    except RecursionError:
        raise InputError(f"{path}: is nested too deeply. Use plain lists and tables.") from None


def unwritable(path: Path, error: OSError) -> InputError:
    return InputError(f"{path}: cannot be written ({error.strerror}). Choose another place, or make room.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft to write to, which takes the place of `path` only once it is complete."""
    if path.is_dir():
        raise InputError(f"{path}: is a folder. Name a file.")
    draft = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise unwritable(path, error) from None
