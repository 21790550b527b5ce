"""An OpenSCENARIO file as a tree that knows its lines, and keeps its comments."""

from pathlib import Path
from typing import Self
from xml.etree import ElementTree
from xml.parsers import expat

from ... import limits
from ...errors import InputError
from ...io.text import decode, read_bytes

Element = ElementTree.Element


class XoscFile:
    def __init__(self, data: bytes, path: Path) -> None:
        self.path = path
        self._lines: dict[Element, int] = {}
        self._opening: list[str] = []  # comments above the root, where a licence stands
        self.root = self._parsed(decode(data, path))
        if self.root.tag != "OpenSCENARIO":
            raise InputError(
                f"{path}: holds <{self.root.tag}>, not <OpenSCENARIO>. Name an OpenSCENARIO 1.x file."
            )

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls(read_bytes(path, limits.XML_BYTES), path)

    def _parsed(self, text: str) -> Element:
        builder, parser = ElementTree.TreeBuilder(insert_comments=True), expat.ParserCreate()
        skipped, depth = text[: len(text) - len(text.lstrip())].count("\n"), 0

        def start(tag: str, attributes: dict[str, str]) -> None:
            nonlocal depth
            limits.check_count(depth := depth + 1, limits.NESTING, "levels", self.path, "Check the file.")
            self._lines[builder.start(tag, attributes)] = parser.CurrentLineNumber + skipped

        def end(tag: str) -> None:
            nonlocal depth
            depth -= 1
            builder.end(tag)

        def doctype(name: str, system: str | None, public: str | None, has_subset: bool) -> None:
            if system or public or has_subset:
                raise InputError(
                    f"{self.path}: has a DOCTYPE, whose entities and references are never expanded. "
                    "Remove it, and write the values out."
                )

        parser.StartElementHandler, parser.EndElementHandler = start, end
        parser.CharacterDataHandler, parser.StartDoctypeDeclHandler = builder.data, doctype
        parser.CommentHandler = lambda said: builder.comment(said) if depth else self._opening.append(said)
        try:
            parser.Parse(text.lstrip(), True)
        except expat.ExpatError as error:
            raise InputError(
                f"{self.path}, line {error.lineno + skipped}: is not valid XML ({expat.ErrorString(error.code)}). "
                "Correct it. Only OpenSCENARIO 1.x is XML; 2.x cannot be read."
            ) from None
        return builder.close()

    def place(self, element: Element) -> str:
        return f"{self.path}, line {self._lines[element]}"

    def attribute(self, element: Element, name: str) -> str:
        if name not in element.attrib:
            raise InputError(f"{self.place(element)}: <{element.tag}> lacks '{name}'. Add it.")
        return element.attrib[name]

    def children(self, element: Element, *tags: str) -> list[Element]:
        """All of them. One of another kind is refused, since a misspelt one would silently go untested."""
        found = [child for child in element if isinstance(child.tag, str)]
        for child in found:
            if child.tag not in tags:
                raise InputError(
                    f"{self.place(child)}: <{child.tag}> cannot stand here. Use {' or '.join(tags)}."
                )
        if not found:
            raise InputError(f"{self.place(element)}: <{element.tag}> is empty. Add {' or '.join(tags)}.")
        return found

    def only_child(self, element: Element, *tags: str) -> Element:
        first, *others = self.children(element, *tags)
        if others:
            raise InputError(
                f"{self.place(others[0])}: <{element.tag}> takes one element only. Remove this one."
            )
        return first

    def written(self, root: Element) -> bytes:
        """Another tree, under this file's opening comments."""
        lines = ['<?xml version="1.0" encoding="utf-8"?>', *(f"<!--{said}-->" for said in self._opening)]
        return "\n".join([*lines, ElementTree.tostring(root, "unicode"), ""]).encode()
