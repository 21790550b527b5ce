"""The scenario file that a space was read from, and the files that it needs. They are stored with the space."""

import base64
import hashlib
import os
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path, PurePath
from typing import Any, Self

from pydantic import field_validator

from . import limits
from .errors import InputError
from .io.text import read_bytes
from .options import Options


class SpaceSource(Options):
    kind: str  # "openscenario" or "scenic"
    root: str  # the folder that held all of its files
    file: str  # the one that the user named; like all others, relative to `root`
    digests: dict[str, str]
    copies: dict[str, str]  # packed; of as many files as the limit allows
    details: dict[str, Any] = {}  # noqa: RUF012 (whatever its reader will need again, as JSON)

    @field_validator("digests", "copies")
    @classmethod
    def _within_root(cls, files: dict[str, str]) -> dict[str, str]:
        if any(PurePath(name).is_absolute() or ".." in PurePath(name).parts for name in files):
            raise ValueError("names a file outside its folder")
        return files

    @classmethod
    def of(cls, kind: str, file: Path, others: Iterable[Path] = (), **details: Any) -> Self:
        """`others` must exist. Where not all can be copied, the first ones are."""
        paths = list(dict.fromkeys(Path(os.path.normpath(path.absolute())) for path in (file, *others)))
        root, room = Path(os.path.commonpath([path.parent for path in paths])), limits.SOURCE_COPY_BYTES
        names = {path.relative_to(root).as_posix(): path for path in paths}
        copies = {}
        for name, path in names.items():
            if (size := path.stat().st_size) <= room:
                copies[name], room = base64.b64encode(zlib.compress(read_bytes(path))).decode(), room - size
        digests = {name: _digest(path) or "" for name, path in names.items()}
        return cls(
            kind=kind, root=str(root), file=next(iter(names)), digests=digests, copies=copies, details=details
        )

    def __eq__(self, other: object) -> bool:
        """Wherever it lies."""
        return isinstance(other, SpaceSource) and (self.file, self.digests) == (other.file, other.digests)

    def __hash__(self) -> int:
        return hash(self.file)

    @property
    def path(self) -> Path:
        return Path(self.root, self.file)

    def changed(self) -> list[str]:
        """The files that are gone, or no longer what they were."""
        return [name for name, digest in self.digests.items() if _digest(Path(self.root, name)) != digest]

    def content(self, name: str) -> bytes:
        """What a file held when the space was read."""
        if name in self.copies:
            with suppress(ValueError, zlib.error):
                packed = base64.b64decode(self.copies[name])
                return zlib.decompressobj().decompress(packed, limits.SOURCE_COPY_BYTES)
        return read_bytes(self.original(name))

    def restored(self, scratch: Path) -> Path:
        """A folder with every file as it was: `root` itself where nothing has changed, or else `scratch`."""
        if not self.changed():
            return Path(self.root)
        for name in self.digests:
            (path := scratch / name).parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
            if name in self.copies:
                path.write_bytes(self.content(name))
            else:
                path.symlink_to(self.original(name))
        return scratch

    def original(self, name: str) -> Path:
        """The file itself, which must be unchanged."""
        if _digest(path := Path(self.root, name)) != self.digests.get(name):
            raise InputError(
                f"{path}: has changed or is gone, and was too large to be stored with the space. "
                "Put it back as it was, or start anew."
            )
        return path


def _digest(path: Path) -> str | None:
    with suppress(OSError, ValueError):
        if path.is_file():
            with path.open("rb") as content:
                return hashlib.file_digest(content, "sha256").hexdigest()
    return None
