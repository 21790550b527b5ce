"""Reading text files as people save them, and writing files whole or not at all."""

import math
import os
import re
import tomllib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import rapidjson
from charset_normalizer import from_bytes

from .. import limits
from ..errors import InputError, missing_file

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
# Nearly any bytes pass for cp1252. These are UTF-8 beside a stray byte, another alphabet, or no text.
_NOT_WESTERN = re.compile(rb"[\xc2-\xde][\x80-\xbf]|[\xe0-\xf4][\x80-\xbf]{2}|[\x80-\xff]{4}|\0")
_FENCE = re.compile(r"^```\w* *(?=\r?$)", re.MULTILINE)  # around text that was copied from Markdown
_KEY_PART = r"""[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+\."""
_ENDLESS_KEY = re.compile(rf"(?:^|[\[{{,])(?:{_KEY_PART}){{{limits.NESTING}}}", re.MULTILINE)
#: What a line that the parser refused may hold, and what to do about it.
_REMEDIES = {
    "[“”„‘’]": 'Use straight quotes (") in place of curly ones.',
    "\u00a0": "Type a plain space in place of the no-break space.",
    r"\b(True|TRUE|False|FALSE)\b": "Write true and false in small letters.",
    r"[=:]\s*-?\d+,\d": "Write numbers with a decimal point, not a comma.",
    r"\w:?\\\w": "Write a Windows path with /, or in TOML put it in single quotes.",
    r"^\s*#": "In JSON, a comment starts with //.",
}


def cache_folder() -> Path:
    from platformdirs import user_cache_path  # few commands need it

    return Path(os.environ.get("HAIRPIN_CACHE") or user_cache_path("hairpin"))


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
    """Text from UTF-8, cp1252, or UTF-16 or UTF-32 with a byte order mark. Line endings stay as they are."""
    # A table is no prose, and how much it looks like a language must not outweigh being valid UTF-8.
    found = from_bytes(
        data, steps=1, chunk_size=1, threshold=math.inf, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    ).best()
    if found is None or "\0" in str(found)[:4]:
        raise InputError(f"{path}: is not a text file in an encoding that can be told. Save it as UTF-8.")
    if found.encoding == "cp1252" and _NOT_WESTERN.search(data):
        line = data.decode(errors="replace").partition("\ufffd")[0].count("\n") + 1
        raise InputError(
            f"{path}, line {line}: is not UTF-8, nor is the file Western Windows text. "
            "Check the special characters in that line, and save the file as UTF-8."
        )
    text = str(found).lstrip("\ufeff").rstrip("\x1a")
    return _FENCE.sub("", text) if text[:100].lstrip().startswith("```") else text


def read_text(path: Path, most: int = limits.TABLE_BYTES) -> str:
    """With every line ending as \\n."""
    return re.sub(r"\r\r?\n|\r", "\n", decode(read_bytes(path, most), path))


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path, limits.TOML_BYTES)
    if _ENDLESS_KEY.search(text):  # which would keep the parser busy for hours
        raise _too_deep(path)
    try:
        return dict(_within_limits(tomllib.loads, text, path))
    except tomllib.TOMLDecodeError as error:
        cause, _, place = str(error).rpartition(" (at ")
        line = int(found[0]) if (found := re.search(r"\d+", place)) else text.rstrip().count("\n") + 1
        raise _invalid(path, line, "TOML", cause, text.split("\n")[line - 1]) from None


def read_json(path: Path) -> Any:
    return parse_json(read_text(path, limits.JSON_BYTES), path)


def parse_json(text: str, path: Path, first_line: int = 1) -> Any:
    """Comments and trailing commas are allowed. A repeated key is not."""
    try:
        return _within_limits(_JSON_DECODER, text, path)
    except KeyError as repeated:
        raise InputError(f"{path}: gives {repeated.args[0]} twice. Remove one.") from None
    except rapidjson.JSONDecodeError as error:
        place, _, cause = str(error).partition(": ")
        above = text.encode()[: int(place.split()[-1])].count(b"\n")
        raise _invalid(path, first_line + above, "JSON", cause, text.split("\n")[above]) from None


class _WithoutRepeats(rapidjson.Decoder):
    def start_object(self) -> list[tuple[str, Any]]:
        return []

    def end_object(self, pairs: Any) -> dict[str, Any]:
        if len(content := dict(pairs)) < len(pairs):
            raise KeyError(Counter(key for key, _ in pairs).most_common(1)[0][0])
        return content


_JSON_DECODER = _WithoutRepeats(parse_mode=rapidjson.PM_COMMENTS | rapidjson.PM_TRAILING_COMMAS)


def _within_limits(parse: Callable[[str], Any], text: str, path: Path) -> Any:
    try:
        content = parse(text)
    except (tomllib.TOMLDecodeError, rapidjson.JSONDecodeError):
        raise
    except RecursionError:
        raise _too_deep(path) from None
    except ValueError:
        raise InputError(f"{path}: holds a number with thousands of digits. Shorten it.") from None
    level = [content]
    for _ in range(limits.NESTING + 1):
        if not (nested := [part for part in level if isinstance(part, (dict, list))]):
            return content
        level = [item for part in nested for item in (part.values() if isinstance(part, dict) else part)]
    raise _too_deep(path)


def _invalid(path: Path, line: int, format: str, cause: str, written: str) -> InputError:
    remedy = next((remedy for slip, remedy in _REMEDIES.items() if re.search(slip, written)), "Correct it.")
    return InputError(f"{path}, line {line}: is not valid {format} ({cause.rstrip('.')}). {remedy}")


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
