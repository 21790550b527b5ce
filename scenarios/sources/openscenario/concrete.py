"""The scenario of one test: the template with that test's values, fit to be played from another folder."""

import os
from collections.abc import Iterable
from copy import deepcopy
from pathlib import Path
from xml.etree.ElementTree import SubElement, indent

from ...source_files import SpaceSource
from ...variables import Scenario
from .document import Element, XoscFile
from .references import located, path_attributes
from .template import Template, as_written

KIND = "openscenario"


class ConcreteScenarios:
    """`root` is a folder that holds the source's files."""

    def __init__(self, source: SpaceSource, root: Path) -> None:
        name = source.details["template"]
        self._template = Template(XoscFile(source.content(name), root.absolute() / name))

    def scenario(self, values: Scenario, folder: Path | None = None) -> bytes:
        """Its paths are relative to `folder`, or else absolute. What it computes is left to the player."""
        file = self._template.file
        root = deepcopy(file.root)
        for element in root.iterfind("ParameterDeclarations/ParameterDeclaration"):
            if (name := element.attrib["name"].removeprefix("$")) in values:
                element.set("value", as_written(values[name]))
        listed = {name: [value] for name, value in values.items()}
        for element, name in path_attributes(root):
            for text in self._template.texts(element.attrib[name], listed):
                if path := located(text, file.path.parent):
                    element.set(name, _from(folder, path))
        return file.written(root)

    def variation(self, scenarios: Iterable[Scenario], folder: Path, description: str) -> bytes:
        """A variation file for `folder`, with one value set for each different scenario."""
        file, root = self._template.file, Element("OpenSCENARIO")
        header = deepcopy(file.root.find("FileHeader"))
        if header is None:
            header = Element("FileHeader", revMajor="1", date="1970-01-01T00:00:00", author="")
        if header.get("revMinor", "0") == "0":  # which had no variations
            header.set("revMinor", "1")
        header.set("description", description)
        root.append(header)
        sets = SubElement(root, "ParameterValueDistribution")
        SubElement(sets, "ScenarioFile", filepath=_from(folder, file.path))
        for tag in ("Deterministic", "DeterministicMultiParameterDistribution", "ValueSetDistribution"):
            sets = SubElement(sets, tag)
        declared = self._template.parameters
        for row in dict.fromkeys(tuple(item for item in s.items() if item[0] in declared) for s in scenarios):
            value_set = SubElement(sets, "ParameterValueSet")
            for name, value in row:
                SubElement(value_set, "ParameterAssignment", parameterRef=name, value=as_written(value))
        indent(root)
        return file.written(root)


def _from(folder: Path | None, path: Path) -> str:
    return (path if folder is None else Path(os.path.relpath(path, folder))).as_posix()
