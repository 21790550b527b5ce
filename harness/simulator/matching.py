"""Which scene a space means, and its scenarios as that scene's numbers."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from ...scenarios.errors import InputError, suggestion
from ...scenarios.requirements import measured
from ...scenarios.space import Space
from ...scenarios.variables import Categorical, Floats, Range, Variable
from .driving import Driving
from .encounters import Crossing, CutIn, LeadBraking
from .scene import OneOf, Quantity, Scene

SCENES: tuple[Scene, ...] = (Driving(), LeadBraking(), CutIn(), Crossing())


def scene_for(space: Space) -> Scene:
    """The scene that knows the space's variables. Refuses a space that it could not honour in full."""
    place = f"The space '{space.name}'"
    known = [len(scene.variables.keys() & set(space.names)) for scene in SCENES]
    likeliest = [scene for scene, count in zip(SCENES, known, strict=True) if count == max(known)]
    likeliest = [scene for scene in likeliest if scene.name == space.name] or likeliest
    scene = likeliest[0]
    for variable in space.variables:
        if variable.name not in scene.variables:
            names = dict.fromkeys(name for candidate in likeliest for name in candidate.variables)
            within = f" in its {scene.name} scene" if len(likeliest) == 1 else ""
            raise InputError(
                f"{place} has the variable '{variable.name}', which sim does not know{within}. "
                f"Remove it, or use another --backend. {suggestion(variable.name, names)}"
            )
    if len(likeliest) > 1:
        choices = " or ".join(f'name = "{candidate.name}"' for candidate in likeliest)
        raise InputError(f"{place} fits several of sim's scenes. Say which in its file: {choices}.")
    for variable in space.variables:
        _check_values(variable, scene.variables[variable.name], place)
    for requirement in measured(space.requirements):
        if requirement.measure not in scene.measures_for(space):
            nearest = suggestion(requirement.measure, (*scene.measures, *scene.on_request))
            raise InputError(
                f"{place}: {requirement.name} needs the measure '{requirement.measure}', which sim does not "
                f"give in its {scene.name} scene. {nearest}"
            )
    return scene


def _check_values(variable: Variable, known: Quantity | OneOf, place: str) -> None:
    if isinstance(variable, Categorical):
        values = list(variable.values)
    elif isinstance(known, OneOf) and math.isinf(variable.size):
        raise InputError(
            f"{place}: {variable.name} is continuous, but sim takes {known.describe()}. List them."
        )
    else:
        values = [variable.value(variable.low), variable.value(variable.high)]
    for value in values:
        if math.isnan(known.number(value)):
            raise InputError(
                f"{place}: {variable.name} can be {value!r}, but sim takes {known.describe()}. Narrow it."
            )


def columns_of_points(scene: Scene, space: Space, points: Floats) -> dict[str, Floats]:
    columns = _defaults(scene, len(points))
    for variable, codes in zip(space.variables, points.T, strict=True):
        if isinstance(variable, Range):
            columns[variable.name] = codes
        else:
            numbers = np.array(
                [scene.variables[variable.name].number(v) for v in variable.values], dtype=float
            )
            columns[variable.name] = numbers[codes.astype(np.intp)]
    return columns


def columns_of_scenarios(
    scene: Scene, scenarios: Sequence[Mapping[str, object]]
) -> tuple[dict[str, Floats], dict[int, str]]:
    """The columns, and why each scenario that cannot be staged cannot. Those get the defaults."""
    columns, refusals = _defaults(scene, len(scenarios)), {}
    for row, scenario in enumerate(scenarios):
        for name, value in scenario.items():
            known = scene.variables.get(name)
            if known is None:
                refusals[row] = (
                    f"sim does not know the variable '{name}'. {suggestion(name, scene.variables)}"
                )
            elif math.isnan(number := known.number(value)):
                refusals[row] = f"{name} is {value!r}, but sim takes {known.describe()}."
            else:
                columns[name][row] = number
    return columns, refusals


def _defaults(scene: Scene, count: int) -> dict[str, Floats]:
    return {name: np.full(count, known.default, dtype=float) for name, known in scene.variables.items()}
