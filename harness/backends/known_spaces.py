"""Whether a user's space asks only for what a backend with a space of its own can stage and measure."""

import math
from collections.abc import Collection

from ...scenarios.errors import InputError, suggestion
from ...scenarios.requirements import measured
from ...scenarios.space import Space
from ...scenarios.variables import Categorical


def check_within(space: Space, own: Space, backend: str, measures: Collection[str] = ()) -> None:
    """The space may leave variables out and narrow the others."""
    place = f"The space '{space.name}'"
    for variable in space.variables:
        if variable.name not in own.names:
            raise InputError(
                f"{place} has the variable '{variable.name}', which {backend} does not know. "
                f"Remove it, or use another --backend. {suggestion(variable.name, own.names)}"
            )
        known = own.variables[own.column(variable.name)]
        ends = (variable.value(variable.low), variable.value(variable.high))
        values = variable.values if isinstance(variable, Categorical) else ends
        if variable.size > known.size or any(math.isnan(known.code(value)) for value in values):
            raise InputError(
                f"{place}: {variable.name} is {variable.describe()}, but {backend} takes {known.describe()}. "
                "Narrow it."
            )
    given = [*own.measures, *measures]
    for requirement in measured(space.requirements):
        if requirement.measure not in given:
            raise InputError(
                f"{place}: {requirement.name} needs the measure '{requirement.measure}', which {backend} "
                f"does not give. {suggestion(requirement.measure, given)}"
            )
