"""The tests of an OpenSCENARIO space as the user's own scenario, in a folder that can be passed on whole."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from ....scenarios.io.text import replacing
from ....scenarios.source_files import SpaceSource
from ....scenarios.sources.openscenario.concrete import ConcreteScenarios
from ...results.record import Record
from ..writing import guarded_folder
from .entries import entries, xml_text

VARIATION = "variation.xosc"


def write_concrete_scenarios(
    record: Record,
    source: SpaceSource,
    files: Sequence[Path],
    folder: Path,
    listed: bool,
    job: Sequence[object],
) -> None:
    """One of `files` for each test, and if `listed` a variation file of them all. What they name is copied too."""
    copies = {f"source/{name}": name for name in source.digests}
    names = [*copies, *(file.name for file in files), *[VARIATION] * listed]
    with guarded_folder(folder, names, *job):
        for copy, name in copies.items():  # first, so that no scenario is ever without them
            with replacing(folder / copy) as draft:
                if name in source.copies:
                    draft.write_bytes(source.content(name))
                else:
                    shutil.copyfile(source.original(name), draft)
        concrete = ConcreteScenarios(source, folder / "source")
        scenarios = [entry.scenario for entry in entries(record)]
        for file, scenario in zip(files, scenarios, strict=True):
            with replacing(file) as draft:
                draft.write_bytes(concrete.scenario(scenario, folder))
        if listed:
            with replacing(folder / VARIATION) as draft:
                draft.write_bytes(
                    concrete.variation(scenarios, folder, xml_text(f"Failures of {record.space.name}"))
                )
