"""Sending the user's files to a worker on another machine, and pointing its plan at the copies."""

import os
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from ....scenarios.errors import InputError
from ....scenarios.limits import MB, size_text
from ...plugins.config import Choice
from ...plugins.user_files import UserFile, files_of, located
from ..plan import Plan, Rig

MOST_BYTES = 100 * MB


class Parcel(Struct):
    contents: dict[str, bytes]  # by absolute path
    programs: list[str]  # those that may be executed
    named: dict[str, str]  # the absolute path of each file that the user named by one, or from ~
    homes: dict[str, str]  # each rig's folder, as it is on the sender's machine


def pack(plan: Plan) -> Parcel:
    files = [file for file in _wanted(plan) if file.travels]
    paths = sorted({file.path for file in files})
    try:
        if sum(path.stat().st_size for path in paths) > MOST_BYTES:
            largest = max(paths, key=lambda path: path.stat().st_size)
            raise InputError(
                f"--ray: the files for the workers are over the limit of {size_text(MOST_BYTES)}, {largest} "
                "the largest. Put it on every node, and give its absolute path."
            )
        contents = {str(path): path.read_bytes() for path in paths}
    except OSError as error:
        raise InputError(
            f"--ray: {error.filename} cannot be read ({error.strerror}). Check your rights."
        ) from None
    named = {file.written: str(file.path) for file in files if file.written and not file.is_relative}
    programs = [path for path in contents if os.access(path, os.X_OK)]
    return Parcel(contents, programs, named, {rig.directory: rig.home for rig in plan.all_rigs})


def unpack(plan: Plan, parcel: Parcel, root: Path) -> Plan:
    """The sender's folders are mirrored under `root`, so relative paths and imports work as they did."""

    def mirrored(path: str) -> Path:
        return root.joinpath(*Path(path).parts[1:])

    for path, content in parcel.contents.items():
        copy = mirrored(path)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(content)
        copy.chmod(0o700 if path in parcel.programs else 0o600)

    def renamed(use: str) -> str:
        kind, _, argument = use.partition(":")
        source, colon, name = argument.rpartition(":") if kind == "python" else (argument, "", "")
        if kind == "command" or source not in parcel.named:
            return use
        return f"{kind}:{mirrored(parcel.named[source])}{colon}{name}"

    def moved_choice(choice: Choice) -> Choice:
        return choice.model_copy(update={"use": renamed(choice.use)})

    def moved(rig: Rig) -> Rig:
        (directory := mirrored(parcel.homes[rig.directory])).mkdir(parents=True, exist_ok=True)
        changes = {"backend": moved_choice(rig.backend), "driver": rig.driver and renamed(rig.driver)}
        return rig.model_copy(update=changes | {"directory": str(directory)})

    return plan.with_rigs(moved).model_copy(update={"generators": tuple(map(moved_choice, plan.generators))})


def _wanted(plan: Plan) -> Iterator[UserFile]:
    for rig in plan.all_rigs:
        yield from rig.files()
    for choice in plan.generators:
        yield from files_of(choice.use, choice.options, plan.rig.home)
    for written in plan.ray.files:
        path = located(written, plan.rig.home)
        if not path.exists():
            raise InputError(f"--config, [ray] files: there is no {path}. Name a file or a folder.")
        for member in sorted(path.rglob("*")) if path.is_dir() else [path]:
            if member.is_file() and "__pycache__" not in member.parts:
                yield UserFile(member)
