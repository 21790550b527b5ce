"""`replay --recording`: play a stored test in its simulator, without running it again."""

from contextlib import closing
from pathlib import Path

from ...scenarios.errors import InputError
from ..config import Config
from ..report.record import results_folder
from ..supervision.folders import RUNS, kept_folder
from .originals import find_original
from .setup import PathLike, choose_rig, choose_space


def show_recording(
    folder: PathLike, test: int | None, *, backend: str | None = None, config: PathLike | None = None
) -> Path:
    """Returns when the recording is over, with the folder of the test's logs."""
    results = results_folder(Path(folder).expanduser())
    if results is None:
        raise InputError(f"--recording: {folder} is not an output folder. Name one, and a test's number.")
    original = find_original(results, test)
    kept = kept_folder(results / RUNS, original.scenario, original.seed or 0)
    if kept is None:
        raise InputError(f"{original.place}: has no recording. Only carla and pylot make one.")
    rig = choose_rig(Config.load(config), backend, stored=original.rig).model_copy(update={"driver": None})
    original.refuse_its_server_in_use(rig)
    with closing(rig.open(choose_space(rig, original.space))) as opened:
        opened.show_recording(kept)
    return kept
