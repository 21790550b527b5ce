"""A variation file's distributions, as the variables of a space file."""

import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from ... import limits
from ...errors import InputError
from ...variables import Value, step_count, stepped
from .document import Element, XoscFile
from .template import Parameter, Template, Terms, is_computed

Section = dict[str, Any]

_SINGLE, _MULTIPLE = "DeterministicSingleParameterDistribution", "DeterministicMultiParameterDistribution"
_DETERMINISTIC = ("DistributionSet", "DistributionRange", "UserDefinedDistribution")
_STOCHASTIC = (
    *("ProbabilityDistributionSet", "NormalDistribution", "LogNormalDistribution", "UniformDistribution"),
    *("PoissonDistribution", "Histogram", "UserDefinedDistribution"),
)
#: A distribution without a range ends so many standard deviations from its middle.
_REACH = 5.0


def listing(values: Sequence[Value]) -> Section:
    different = list(dict.fromkeys(values))
    if any(isinstance(value, str | bool) for value in different):
        return {"values": different}
    return {"values": sorted(different), "ordered": True}


class Variation:
    """The parameters in `replaced` get their variable from elsewhere."""

    def __init__(
        self, file: XoscFile, definition: Element, template: Template, replaced: Collection[str]
    ) -> None:
        self._file, self._template, self._replaced = file, template, replaced
        self.variables: dict[str, Section] = {}
        #: Each as its rows, which all have the same parameters.
        self.value_sets: list[list[dict[str, Value]]] = []
        mentions = (
            element.get("parameterName") or element.get("parameterRef") for element in definition.iter()
        )
        varied = {name.strip().removeprefix("$") for name in mentions if name} | set(replaced)
        self._terms = Terms(template, dict.fromkeys(varied, ()))
        is_stochastic = definition.tag == "Stochastic"
        tags = ("StochasticDistribution",) if is_stochastic else (_SINGLE, _MULTIPLE)
        for element in file.children(definition, *tags):
            if element.tag == _MULTIPLE:
                self._add_value_sets(file.only_child(element, "ValueSetDistribution"))
                continue
            parameter = template.parameter(file.attribute(element, "parameterName"), file.place(element))
            kind = file.only_child(element, *(_STOCHASTIC if is_stochastic else _DETERMINISTIC))
            self._add(
                parameter.name, {} if parameter.name in replaced else self._section(parameter, kind), element
            )

    def _add(self, name: str, section: Section, element: Element) -> None:
        if name in self.variables:
            raise InputError(f"{self._file.place(element)}: varies {name} a second time. Remove one.")
        self.variables[name] = section

    def _add_value_sets(self, element: Element) -> None:
        file, rows = self._file, list[dict[str, Value]]()
        for value_set in file.children(element, "ParameterValueSet"):
            rows.append(row := {})
            for given in file.children(value_set, "ParameterAssignment"):
                parameter = self._template.parameter(file.attribute(given, "parameterRef"), file.place(given))
                if parameter.name in row:
                    raise InputError(f"{file.place(given)}: sets {parameter.name} a second time. Remove one.")
                row[parameter.name] = self._value(parameter, given)
        names = dict.fromkeys(name for row in rows for name in row)
        limits.check_count(len(rows) * len(names), limits.VALUES, "values", file.place(element), "Split it.")
        for name in names:
            parameter = self._template.parameters[name]
            for row in (row for row in rows if name not in row):
                row[name] = self._value(parameter, parameter.element, self._template.file)
            self._add(name, listing([row[name] for row in rows]), element)
        self.value_sets.append(rows)

    def _value(self, parameter: Parameter, element: Element, file: XoscFile | None = None) -> Value:
        file = file or self._file
        written, place = file.attribute(element, "value"), file.place(element)
        if is_computed(written) and not parameter.is_text:
            constant = self._terms.constant(written, place)
            return written if constant is None else parameter.typed(constant, place)
        return parameter.typed(written, place)

    def _number(self, element: Element, name: str, above: float = -math.inf) -> float:
        place = self._file.place(element)
        number = self._terms.constant(self._file.attribute(element, name), place)
        if number is None or not above < number < math.inf:
            raise InputError(
                f"{place}: {name} must be a fixed number{f' above {above:g}' * (above == 0)}. Correct it."
            )
        return float(number)

    def _ends(self, element: Element) -> tuple[float, float]:
        given = self._file.only_child(element, "Range")
        low, high = self._number(given, "lowerLimit"), self._number(given, "upperLimit")
        if low > high:
            raise InputError(f"{self._file.place(given)}: lowerLimit is above upperLimit. Swap them.")
        return low, high

    def _section(self, parameter: Parameter, element: Element) -> Section:
        file = self._file
        match element.tag:
            case "DistributionSet":
                return listing([self._value(parameter, one) for one in file.children(element, "Element")])
            case "DistributionRange":
                return self._steps(parameter, element)
            case "ProbabilityDistributionSet":
                weights: dict[Value, float] = {}
                for one in file.children(element, "Element"):
                    value = self._value(parameter, one)
                    weights[value] = weights.get(value, 0.0) + self._number(one, "weight")
                section = listing(list(weights))
                return section | {"weights": [weights[value] for value in section["values"]]}
            case "UserDefinedDistribution":
                raise InputError(
                    f"{file.place(element)}: only the tool that wrote it knows this UserDefinedDistribution. Give "
                    f'{parameter.name} its values in a space file with source = "{file.path.name}".'
                )
        if parameter.type in ("boolean", "dateTime"):
            raise InputError(
                f"{file.place(element)}: gives numbers, but {parameter.name} is a {parameter.type}."
            )
        (low, high), law = self._law(element)
        if element.tag != "Histogram" and (
            element.tag == "UniformDistribution" or element.find("Range") is not None
        ):
            low, high = self._ends(element)
        if parameter.is_whole or element.tag == "PoissonDistribution":
            low = max(low, 0) if parameter.type.startswith("unsigned") else low
            return {"min": math.ceil(low), "max": math.floor(high), "integer": True} | law
        return {"min": low, "max": high} | law

    def _steps(self, parameter: Parameter, element: Element) -> Section:
        (low, high), place = self._ends(element), self._file.place(element)
        step = self._number(element, "stepWidth", above=0) if low < high else 1.0
        limits.check_count(step_count(low, high, step), limits.VALUES, "values", place, "Take a larger step.")
        is_whole = parameter.type != "double" and low.is_integer() and step.is_integer()
        values = [parameter.typed(value, place) for value in stepped("", low, high, step, is_whole).values]
        if isinstance(values[0], str | bool):
            return {"values": values, "ordered": True}
        return {"min": values[0], "max": values[-1], "step": step, "integer": is_whole}

    def _law(self, element: Element) -> tuple[tuple[float, float], Section]:
        """Where it ends unless it has a range, and its keys."""
        if element.tag == "UniformDistribution":
            return (0, 0), {"distribution": "uniform"}
        if element.tag == "Histogram":
            bins = [
                (*self._ends(one), self._number(one, "weight")) for one in self._file.children(element, "Bin")
            ]
            if any(low == high for low, high, _ in bins):
                raise InputError(f"{self._file.place(element)}: has a bin of no width. Widen it.")
            edges = np.unique([end for low, high, _ in bins for end in (low, high)])
            weights = np.zeros(len(edges) - 1)
            for low, high, weight in bins:  # which may overlap, or leave gaps
                first, last = np.searchsorted(edges, [low, high])
                weights[first:last] += weight * np.diff(edges[first : last + 1]) / (high - low)
            law = {"distribution": "histogram", "edges": edges.tolist(), "weights": weights.tolist()}
            return (float(edges[0]), float(edges[-1])), law
        mean = self._number(element, "expectedValue", -math.inf if element.tag == "NormalDistribution" else 0)
        if element.tag == "PoissonDistribution":
            reach = _REACH * (math.sqrt(mean) + 1)
            return (max(mean - reach, 0), mean + reach), {"distribution": "poisson", "mean": mean}
        sd = math.sqrt(self._number(element, "variance", above=0))
        if element.tag == "NormalDistribution":
            return (mean - _REACH * sd, mean + _REACH * sd), {
                "distribution": "normal",
                "mean": mean,
                "sd": sd,
            }
        # The file describes the parameter, and a space its logarithm.
        sd = math.sqrt(2 * math.log(math.hypot(1, sd / mean)))
        mean = math.log(mean) - sd**2 / 2
        low, high = (math.exp(min(mean + side * _REACH * sd, 700)) for side in (-1, 1))
        return (low, high), {"distribution": "lognormal", "mean": mean, "sd": sd}
