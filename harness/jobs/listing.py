"""`list`: the generators, backends, drivers and spaces that can be named."""

import math

import pandas as pd

from ...scenarios.sources.toml import built_in_spaces, load_space
from ..budget import counted
from ..plugins.registry import BACKENDS, DRIVERS, GENERATORS


def list_available() -> pd.DataFrame:
    """Columns `kind`, `name` and `about`. No generator, backend or plug-in is loaded for this."""
    rows = []
    for registry in (GENERATORS, BACKENDS, DRIVERS):
        rows += [
            (registry.kind, name + entry.argument, entry.about) for name, entry in registry.built_in.items()
        ]
        rows += [
            (registry.kind, name, f"plug-in: {point.value}") for name, point in registry.plug_ins().items()
        ]
        if registry is GENERATORS:
            rows.append((registry.kind, "python:FILE:CLASS", "your own generator"))
    for name in built_in_spaces():
        space = load_space(name)
        size = counted(int(space.size), "scenario") if math.isfinite(space.size) else "continuous"
        requirements = ", ".join(requirement.name for requirement in space.requirements)
        rows.append(
            ("space", name, f"{counted(len(space.names), 'variable')}, {size}; requirements: {requirements}")
        )
    return pd.DataFrame(rows, columns=["kind", "name", "about"])
