"""Spaces as TOML files, and as the same structure in JSON for the store."""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

from pydantic import StrictBool, StrictFloat, StrictStr

from .. import limits
from ..constraints import read_constraints
from ..distributions import Distribution, DistributionKeys, RoadSample
from ..errors import InputError, unknown_name
from ..formula import Formula
from ..io.spelling import RESERVED_COLUMNS, ValueReader, column_key, named
from ..io.text import read_toml
from ..options import Options
from ..requirements import Requirement, measured
from ..source_files import SpaceSource
from ..space import Space
from ..variables import Categorical, Condition, Range, Variable, is_quantity, step_count, stepped
from .readers import SOURCE_KINDS, Reader, read_source
from .require import stated_requirements

_BUILT_IN = Path(__file__).parents[1] / "spaces"
_LARGEST_EXACT_INTEGER = 2**53


class _SpaceSection(Options):
    name: StrictStr | None = None
    distinct_by: list[StrictStr] | StrictStr | None = None
    target: list[StrictStr] | StrictStr | None = None
    gate: list[StrictStr] | StrictStr | None = None
    source: Any = None  # a file's name; once that is read, a SpaceSource
    sample: StrictStr | dict[str, Any] | None = None  # a table's name; once that is read, its rows
    constraints: list[StrictStr] | StrictStr = []  # noqa: RUF012
    variables: dict[str, Any] = {}  # noqa: RUF012
    requirements: dict[str, Any] = {}  # noqa: RUF012


class _VariableSection(DistributionKeys):
    values: list[Any] | None = None
    labels: list[StrictStr] = []  # noqa: RUF012
    ordered: StrictBool = False
    min: StrictFloat | None = None
    max: StrictFloat | None = None
    integer: StrictBool = False
    step: StrictFloat | None = None
    log: StrictBool = False
    when: dict[str, Any] = {}  # noqa: RUF012
    aliases: list[StrictStr] = []  # noqa: RUF012


class _IntervalSection(Options):
    min: StrictFloat | None = None
    max: StrictFloat | None = None


class _RequirementSection(Options):
    measure: StrictStr | None = None
    formula: StrictStr | None = None
    above: StrictFloat | None = None
    below: StrictFloat | None = None


def built_in_spaces() -> list[str]:
    return sorted(path.stem for path in _BUILT_IN.glob("*.toml"))


def load_space(source: str | Path, readers: Mapping[str, Reader] | None = None) -> Space:
    """A built-in space by its name; or by its path a space file, an OpenSCENARIO file or a Scenic program."""
    path = Path(source).expanduser()
    if isinstance(source, str) and source in built_in_spaces():
        path = _BUILT_IN / f"{source}.toml"
    elif not path.exists() and not path.suffix and len(path.parts) <= 1:
        raise unknown_name("space", str(source), built_in_spaces(), "--space")
    content = {"source": path.name} if path.suffix.lower() in SOURCE_KINDS else read_toml(path)
    section = _SpaceSection.parse(content, str(path))
    if isinstance(section.source, str):
        content = _with_source(section, path, readers or {})
    if isinstance(section.sample, str):
        content = {key: value for key, value in content.items() if named(key, ["sample"]) != "sample"}
    space = space_from_dict(content, str(path), path.stem.encode(errors="replace").decode())
    if isinstance(section.sample, str):
        from .road_sample import with_road_sample  # pandas is slow to import

        space = with_road_sample(space, path, section.sample, section.variables)
    read_constraints(_texts(section.constraints), space.variables, f"{path}, constraints")
    space.refuse_if_empty(str(path))
    return space


def _with_source(section: _SpaceSection, path: Path, readers: Mapping[str, Reader]) -> dict[str, Any]:
    """The space file's constraints join those of its source. All else that it states prevails."""
    places = {name: f"{path}, variable '{name}'" for name in section.variables}
    given = [
        _variable(name, _VariableSection.parse(section.variables[name], place), place)
        for name, place in places.items()
    ]
    read = read_source(path.parent / Path(section.source.replace("\\", "/")).expanduser(), given, readers)
    own = section.model_dump(exclude_defaults=True, exclude={"source"})
    if section.requirements:
        read |= {"target": None, "gate": None}
    return (read | own) | {
        "variables": read["variables"]
        | {named(n, read["variables"]): v for n, v in section.variables.items()},
        "constraints": [*read.get("constraints", ()), *_texts(section.constraints)],
    }


def _texts(given: list[str] | str) -> list[str]:
    return [given] if isinstance(given, str) else given


def requiring(space: Space, texts: Iterable[str]) -> Space:
    """With further targets, as `--require` states them."""
    added = {name: section for text in texts for name, section in stated_requirements(text)}
    if varied := [section["measure"] for section in added.values() if section.get("measure") in space.names]:
        raise InputError(
            f"--require: {varied[0]} is a variable of the space, not a measure. Name one that the backend returns, "
            "or limit the scenarios with `constraints` in the space file."
        )
    content = space_to_dict(space)
    content |= {"requirements": content["requirements"] | added, "target": [*space.target, *added]}
    return replace(space_from_dict(content, "--require"), pool=space.pool) if added else space


def space_from_dict(content: Mapping[str, Any], place: str, default_name: str = "space") -> Space:
    section = _SpaceSection.parse(content, place)
    if not section.variables:
        raise InputError(f"{place}: [variables] is empty. Add one, such as gap_m = {{ min = 5, max = 60 }}.")
    limits.check_count(
        len(section.variables), limits.VARIABLES, "variables", place, "Keep those that matter."
    )
    limits.check_count(
        len(section.requirements), limits.REQUIREMENTS, "requirements", place, "Keep those that matter."
    )
    requirements = tuple(
        _requirement(name, given, f"{place}, requirement '{name}'")
        for name, given in section.requirements.items()
    )
    variables = _variables(section.variables, place)
    names = section.variables.keys()
    distinct_by = _as_list(section.distinct_by, names)
    if not distinct_by:
        raise InputError(f"{place}: distinct_by is empty. Name a variable, or leave it out to use all.")
    texts = _texts(section.constraints)
    limits.check_count(len(texts), limits.CONSTRAINTS, "constraints", place, "Keep those that matter.")
    space = Space(
        section.name or default_name,
        variables,
        requirements,
        (),
        tuple(dict.fromkeys(distinct_by)),
        constraints=read_constraints(texts, variables, f"{place}, constraints", typed=False),
        source=_source(section.source, f"{place}, source"),
        distributions=_distributions(variables, section.variables, place),
        road_sample=None
        if section.sample is None
        else RoadSample.from_dict(section.sample, f"{place}, sample"),
    )
    for name in distinct_by:
        space.column(name, f"{place}, distinct_by")
    aliases = [alias for variable in variables for alias in variable.aliases]
    worked_out = [
        name for r in requirements if r.formula for name in (r.measure, r.vacuity) if name is not None
    ]
    given = dict.fromkeys(requirement.measure for requirement in measured(requirements))
    _check_column_names([*names, *aliases, *given, *worked_out], place)
    if not requirements:  # they may yet come from --require
        return space
    gate = (
        space.targeting(_as_list(section.gate, section.requirements), f"{place}, gate").target
        if section.gate
        else ()
    )
    space = space.targeting(_as_list(section.target, section.requirements), f"{place}, target")
    return replace(space, gate=tuple(name for name in gate if name not in space.target))


def _source(given: Any, place: str) -> SpaceSource | None:
    return given if given is None or isinstance(given, SpaceSource) else SpaceSource.parse(given, place)


def space_to_dict(space: Space) -> dict[str, Any]:
    """The inverse of `space_from_dict`. A pool belongs to its backend and is left out."""
    return {
        "name": space.name,
        "distinct_by": list(space.distinct_by),
        "target": list(space.target),
        "gate": list(space.gate),
        "variables": {variable.name: _variable_to_dict(variable, space) for variable in space.variables},
        "requirements": {
            r.name: {"formula": r.formula.text}
            if r.formula
            else {"measure": r.measure, "above" if r.above else "below": r.threshold}
            for r in space.requirements
        },
        **({"constraints": [c.text for c in space.constraints]} if space.constraints else {}),
        **({"source": space.source.model_dump()} if space.source else {}),
        **({"sample": space.road_sample.to_dict()} if space.road_sample else {}),
    }


def _distributions(
    variables: Iterable[Variable], given: Mapping[str, Any], place: str
) -> tuple[Distribution, ...]:
    places = {variable: f"{place}, variable '{variable.name}'" for variable in variables}
    found = (Distribution.of(v, _VariableSection.parse(given[v.name], at), at) for v, at in places.items())
    return tuple(filter(None, found))


def _as_list(given: list[str] | str | None, known: Collection[str]) -> list[str]:
    """By default, all that are known."""
    if given is None:
        return list(known)
    if isinstance(given, str):
        given = [given] if given in known else [part.strip() for part in given.split(",")]
    return [named(name, known) for name in given]


def _check_column_names(names: Iterable[str], place: str) -> None:
    """Variables and measures become a table's columns, where letter case and spacing don't count."""
    owners = {column_key(name): f"Hairpin's own column '{name}'" for name in RESERVED_COLUMNS}
    for name in names:
        key = column_key(name)
        if not key:
            raise InputError(f"{place}: a variable or measure has an empty name. Give it one.")
        if key in owners:
            raise InputError(f"{place}: in a table, '{name}' would clash with {owners[key]}. Rename it.")
        owners[key] = f"'{name}'"


def _requirement(name: str, given: Any, place: str) -> Requirement:
    section = _RequirementSection.parse(given, place)
    if section.formula is not None and section.model_fields_set == {"formula"}:
        return Requirement(name, name, 0.0, above=True, formula=Formula.parse(section.formula, place))
    if section.measure is None or section.formula is not None:
        cause = "'measure' is missing" if section.formula is None else "has more than a 'formula'"
        raise InputError(
            f"{place}: {cause}. Give either a 'measure' with 'above' or 'below', or a 'formula' alone."
        )
    if section.above is not None and section.below is None:
        return Requirement(name, section.measure, section.above, above=True)
    if section.below is not None and section.above is None:
        return Requirement(name, section.measure, section.below, above=False)
    raise InputError(f"{place}: give either 'above' or 'below'. For both, write two requirements.")


def _variables(given: Mapping[str, Any], place: str) -> tuple[Variable, ...]:
    places = {name: f"{place}, variable '{name}'" for name in given}
    sections = {name: _VariableSection.parse(given[name], places[name]) for name in given}
    plain = {name: _variable(name, section, places[name]) for name, section in sections.items()}
    variables = []
    for name, section in sections.items():
        where, when = f"{places[name]}, when", {}
        for written, allowed in section.when.items():
            parent = named(written, plain)
            if parent not in plain:
                raise unknown_name("variable", parent, plain, where)
            if parent in when:
                raise InputError(f"{where}: names {parent} twice. Remove one.")
            when[parent] = _condition(plain[parent], allowed, where)
        variables.append(replace(plain[name], when=tuple(when.values())))
    try:
        TopologicalSorter({v.name: [condition.variable for condition in v.when] for v in variables}).prepare()
    except CycleError as error:
        circle = " → ".join(error.args[1])
        raise InputError(f"{place}: the 'when' conditions go in a circle ({circle}). Remove one.") from None
    return tuple(variables)


def _variable(name: str, section: _VariableSection, place: str) -> Variable:
    keys = section.model_fields_set
    if section.values is not None and not keys & {"min", "max", "integer", "step", "log"}:
        return _categorical(name, section.values, section, place)
    if section.min is None or section.max is None or keys & {"values", "labels", "ordered"}:
        raise InputError(
            f"{place}: give either 'values' (with 'labels' or 'ordered' if you like), "
            "or both 'min' and 'max' (with 'integer', 'step' or 'log' if you like)."
        )
    if section.min > section.max:
        raise InputError(f"{place}: min {section.min:g} is above max {section.max:g}. Swap them.")
    if section.integer and not (section.min.is_integer() and section.max.is_integer()):
        raise InputError(f"{place}: an integer variable needs whole numbers for min and max.")
    span = section.max - section.min
    if math.isinf(span) or (
        section.integer and max(-section.min, section.max, span) >= _LARGEST_EXACT_INTEGER
    ):
        raise InputError(f"{place}: the range is too wide to compute with. Narrow it.")
    if section.log and (section.min <= 0 or section.step is not None):
        raise InputError(f"{place}: 'log' needs a min above 0, and takes no 'step'.")
    if section.step is not None:
        variable = _stepped(name, section.min, section.max, section.step, section.integer, place)
        return replace(variable, aliases=tuple(section.aliases))
    log = section.log and span > 0
    return Range(name, section.min, section.max, section.integer, aliases=tuple(section.aliases), log=log)


def _stepped(name: str, low: float, high: float, step: float, integer: bool, place: str) -> Categorical:
    if step <= 0 or (integer and not step.is_integer()):
        raise InputError(f"{place}: 'step' must be above 0, and for an integer variable a whole number.")
    limits.check_count(step_count(low, high, step), limits.VALUES, "values", place, "Take a larger step.")
    variable = stepped(name, low, high, step, integer)
    if len(set(variable.values)) < variable.size:
        raise InputError(f"{place}: the step is too small to compute with. Take a larger one.")
    return variable


def _categorical(name: str, values: list[Any], section: _VariableSection, place: str) -> Categorical:
    if not values:
        raise InputError(f"{place}: 'values' is empty. List at least one.")
    limits.check_count(len(values), limits.VALUES, "values", place, "For numbers, use 'min' and 'max'.")
    for value in values:
        if isinstance(value, int) and abs(value) >= _LARGEST_EXACT_INTEGER:
            raise InputError(
                f"{place}: the value {value!r:.40} is too large to compute with. Put it in quotes."
            )
        if not isinstance(value, str | int | float) or (
            isinstance(value, float) and not math.isfinite(value)
        ):
            raise InputError(f"{place}: the value {value!r} is not a finite number, a string, true or false.")
    for key, items in (("values", values), ("labels", section.labels)):
        if len(set(items)) < len(items) or len(set(map(str, items))) < len(items):
            raise InputError(f"{place}: '{key}' lists something twice. Remove the repeat.")
    if section.labels and len(section.labels) != len(values):
        raise InputError(f"{place}: {len(values)} values but {len(section.labels)} labels. Give one each.")
    return Categorical(
        name, tuple(values), tuple(section.labels), section.ordered, aliases=tuple(section.aliases)
    )


def _condition(parent: Variable, allowed: Any, place: str) -> Condition:
    if isinstance(allowed, Mapping) and isinstance(parent, Range):
        interval = _IntervalSection.parse(allowed, place)
        low = parent.low if interval.min is None else max(interval.min, parent.low)
        high = parent.high if interval.max is None else min(interval.max, parent.high)
        if low > high:
            raise InputError(f"{place}: can never hold, as {parent.name} is {parent.describe()}.")
        return Condition(parent.name, ((low, high),))
    if isinstance(allowed, Mapping) and isinstance(parent, Categorical) and is_quantity(parent):
        interval = _IntervalSection.parse(allowed, place)
        low, high = (
            e if e is not None else d for e, d in ((interval.min, -math.inf), (interval.max, math.inf))
        )
        allowed = [value for value in parent.values if low <= float(value) <= high] or allowed
    if math.isinf(parent.size):
        raise InputError(
            f"{place}: {parent.name} is continuous. Write {parent.name} = {{ min = …, max = … }}."
        )
    values = allowed if isinstance(allowed, list) else [allowed]
    read = ValueReader(parent)
    codes = [parent.code(read(value) if isinstance(value, str) else value) for value in values]
    if not codes or any(math.isnan(code) for code in codes):
        raise InputError(f"{place}: {parent.name} = {allowed!r}, but it is {parent.describe()}.")
    return Condition(parent.name, tuple((code, code) for code in codes))


def _variable_to_dict(variable: Variable, space: Space) -> dict[str, Any]:
    content: dict[str, Any]
    if isinstance(variable, Range):
        content = {"min": variable.low, "max": variable.high, "integer": variable.integer}
        content |= {"log": True} if variable.log else {}
    elif variable.step is not None:
        first, last = variable.values[0], variable.values[-1]
        content = {"min": first, "max": last, "step": variable.step, "integer": isinstance(first, int)}
    else:
        content = {
            "values": list(variable.values),
            "labels": list(variable.labels),
            "ordered": variable.ordered,
        }
    when: dict[str, Any] = {}
    for condition in variable.when:
        parent = space.variables[space.column(condition.variable)]
        low, high = condition.intervals[0]
        if low < high or math.isinf(parent.size):
            when[parent.name] = {"min": low, "max": high}
        else:
            when[parent.name] = [parent.value(code) for code, _ in condition.intervals]
    for distribution in space.distributions:
        if distribution.variable == variable.name and variable.size > 1:
            content |= distribution.to_dict()
    return content | {"when": when, "aliases": list(variable.aliases)}
