"""Where a test's logs and recording are kept. Its scenario and seed are enough to find them again."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import count, takewhile
from pathlib import Path

from ...scenarios.io.text import unwritable
from ...scenarios.seeds import derive_seed

#: Within an output folder.
RUNS = "runs"
#: Within a try's folder. In spite of its ending, it is no text.
RECORDING = "recording.log"
_LOG_END_BYTES = 2**14


def _candidates(root: Path, scenario: Mapping[str, object], seed: int) -> Iterator[Path]:
    name = f"{seed}-{derive_seed(json.dumps(dict(scenario), sort_keys=True)):08x}"
    return (root / (name if number == 1 else f"{name}-try{number}") for number in count(1))


def next_folder(root: Path, scenario: Mapping[str, object], seed: int) -> Path:
    return next(folder for folder in _candidates(root, scenario, seed) if not folder.exists())


def new_folder(root: Path, scenario: Mapping[str, object], seed: int) -> Path:
    """Each try gets its own, so a retry neither overwrites nor reads what the try before left."""
    while True:
        folder = next_folder(root, scenario, seed)
        try:
            root.mkdir(parents=True, exist_ok=True)
            folder.mkdir()
        except OSError as error:
            if not folder.is_dir():  # or else another rig took it meanwhile
                raise unwritable(folder, error) from None
        else:
            return folder


def kept_folders(root: Path, scenario: Mapping[str, object], seed: int) -> list[Path]:
    return list(takewhile(Path.is_dir, _candidates(root, scenario, seed)))


def kept_folder(root: Path, scenario: Mapping[str, object], seed: int) -> Path | None:
    """The folder of the test's last try."""
    return [None, *kept_folders(root, scenario, seed)][-1]


def ends_of_logs(folder: Path) -> dict[str, str]:
    """The last whole lines of each log of a try, by the file's name."""
    ends = {}
    for path in sorted(set(folder.glob("*.log")) - {folder / RECORDING}):
        with suppress(OSError), path.open("rb") as file:
            was_cut = file.seek(max(path.stat().st_size - _LOG_END_BYTES, 0)) > 0
            text = file.read().decode(errors="replace")
            ends[path.name] = text.partition("\n")[2] if was_cut else text
    return ends
