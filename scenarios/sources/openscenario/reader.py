"""A variation file and the scenario that it varies, as the content of a space file."""

import math
import os
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from itertools import compress
from pathlib import Path
from typing import Any

from ...errors import InputError, unknown_name
from ...expressions import Expression, as_column, quoted
from ...io.spelling import named
from ...source_files import SpaceSource
from ...variables import Categorical, Value, Variable, stepped
from .concrete import KIND
from .document import XoscFile
from .references import needed_files
from .template import Template, Terms
from .variation import Section, Variation


def read(path: Path, given: Sequence[Variable]) -> dict[str, Any]:
    """With `given` variables, the scenario itself will do in place of a variation file."""
    file = XoscFile.read(_in_real_folder(path))
    distribution = file.root.find("ParameterValueDistribution")
    if distribution is None and not given:
        raise InputError(
            f"{path}: is no variation file, as it has no ParameterValueDistribution. Name the file that varies it, "
            f'or write a space file with source = "{path.name}" and [variables] for its parameters.'
        )
    parts = (
        []
        if distribution is None
        else file.children(distribution, "ScenarioFile", "Deterministic", "Stochastic")
    )
    if parts and (len(parts) != 2 or [part.tag for part in parts].count("ScenarioFile") != 1):
        raise InputError(
            f"{file.place(parts[-1])}: give one ScenarioFile, and one Deterministic or Stochastic."
        )
    parts.sort(key=lambda part: part.tag != "ScenarioFile")
    template = _template(file, file.attribute(parts[0], "filepath")) if parts else Template(file)
    replaced = _replaced(template, given)
    variation = Variation(file, parts[1], template, replaced) if parts else None
    sections: dict[str, Section] = (variation.variables if variation else {}) | {
        name: {} for name in replaced
    }
    values = {name: replaced[name] if name in replaced else _values(sections[name]) for name in sections}
    constraints = _constraints(template, sections, values)
    for rows in variation.value_sets if variation else ():
        constraints += _value_set(rows, values, replaced)
    source = SpaceSource.of(KIND, file.path, [template.file.path, *needed_files(template, values)])
    details = {"template": template.file.path.relative_to(source.root).as_posix()}
    return {
        "variables": sections,
        "constraints": constraints,
        "source": source.model_copy(update={"details": details}),
    }


def _in_real_folder(path: Path) -> Path:
    """So that `..` in a path means the same to us as to the system."""
    return Path(os.path.realpath(path.parent)) / path.name


def _template(variation: XoscFile, written: str) -> Template:
    try:
        file = XoscFile.read(_in_real_folder(variation.path.parent / written.strip().replace("\\", "/")))
    except InputError as error:
        raise InputError(f"{variation.path.name}, ScenarioFile: {error}") from None
    if file.root.find("ParameterValueDistribution") is not None or file.root.find("Catalog") is not None:
        raise InputError(f"{variation.path}: its ScenarioFile, {file.path.name}, is no scenario. Name one.")
    return Template(file)


def _replaced(template: Template, given: Sequence[Variable]) -> dict[str, Sequence[Value]]:
    """The values of those that are parameters. Any other variable is for the backend alone."""
    replaced: dict[str, Sequence[Value]] = {}
    for variable in given:
        name, place = (
            named(variable.name, template.parameters),
            f"The space file, for {template.file.path.name}",
        )
        if parameter := template.parameters.get(name):
            replaced[name] = variable.values if isinstance(variable, Categorical) else ()
            ends = [variable.value(variable.low), variable.value(variable.high)]
            for value in replaced[name] or ends:
                parameter.typed(value, place)
            if parameter.is_whole and not all(
                isinstance(value, int | str) for value in replaced[name] or ends
            ):
                raise InputError(
                    f"{place}: {name} is a whole number. Give it whole values, or integer = true."
                )
        elif get_close_matches(name.casefold(), map(str.casefold, template.parameters), cutoff=0.8):
            raise unknown_name("parameter", name, template.parameters, place)
    return replaced


def _values(section: Section) -> Sequence[Value]:
    """None for a range without steps."""
    if "step" in section:
        return stepped("", section["min"], section["max"], section["step"], section["integer"]).values
    return list(section.get("values", ()))


def _constraints(
    template: Template, sections: dict[str, Section], values: dict[str, Sequence[Value]]
) -> list[str]:
    """One that bears on a single list of values shortens that list instead."""
    kept = []
    for parameter, text in list(Terms(template, dict(values)).constraints()):
        place = template.file.place(parameter.element)
        expression = Expression.parse(text, place)
        if not expression.names:
            if not expression.holds({}, 1)[0]:
                raise InputError(
                    f"{place}: {parameter.name} always breaks its constraints. Correct its value."
                )
        elif len(expression.names) == 1 and sections[name := expression.names[0]] and values[name]:
            valid = expression.holds({name: as_column(values[name])}, len(values[name]))
            if not valid.any():
                raise InputError(
                    f"{place}: no value of {name} meets {text:.300}. Loosen it, or vary it otherwise."
                )
            if not valid.all():
                values[name] = list(compress(values[name], valid))
                sections[name] = _narrowed(sections[name], values[name], valid.tolist())
        else:
            kept.append(text)
    return kept


def _narrowed(section: Section, values: Sequence[Value], valid: list[bool]) -> Section:
    if "step" in section and all(valid[valid.index(True) :][: len(values)]):
        return section | {"min": values[0], "max": values[-1]}
    weights = {"weights": list(compress(section["weights"], valid))} if "weights" in section else {}
    return {"values": list(values), "ordered": "step" in section or section.get("ordered", False)} | weights


def _value_set(
    rows: list[dict[str, Value]],
    values: Mapping[str, Sequence[Value]],
    replaced: Mapping[str, Sequence[Value]],
) -> list[str]:
    """The constraint that keeps its parameters together. One that the space file gives other values leaves the set."""
    listed = {name: {row[name] for row in rows} for name in rows[0]}
    names = [
        name
        for name in listed
        if len(listed[name]) > 1
        and (name not in replaced or (values[name] and listed[name] >= {*values[name]}))
    ]
    table = list(dict.fromkeys(tuple(row[name] for name in names) for row in rows))
    if len(table) == math.prod(len(listed[name]) for name in names):
        return []
    left = [set(values[name]) for name in names]
    table = [row for row in table if all(map(set.__contains__, left, row))]
    return [f"({', '.join(map(quoted, names))}) in {table!r}"]
