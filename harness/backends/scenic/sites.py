"""The places where a program draws at random, each named after the words around it.

This reads the Python syntax tree that Scenic compiles a program to. There `ego = new Car with speed Range(5, 9)`
is `ego(new(Car, [With("speed", Range(5, 9))]))`.
"""

from __future__ import annotations

import ast
import copy
import re
from dataclasses import dataclass
from typing import Any, Iterator, Sequence

#: What a marked program calls, with a site's number and its distribution's class, in place of that class.
HOOK = "_hairpin_site"
_BOUNDS = ("low", "high")
_PARAMETERS = {
    **dict.fromkeys(("Range", "DiscreteRange", "VerifaiRange", "VerifaiDiscreteRange"), _BOUNDS),
    **dict.fromkeys(("Normal", "TruncatedNormal"), ("mean", "sd", *_BOUNDS)),
    **dict.fromkeys(("Uniform", "Options", "Discrete", "VerifaiOptions", "resample"), ("option",) * 99),
}
_STARRED_CALL = "callWithStarArgs"
_RUN_IN_A_SIMULATION = ("makeGenerator", "_setup", "_compose")
_REPEATING = (ast.While, ast.For, ast.comprehension, ast.ListComp, ast.GeneratorExp, ast.DictComp, ast.Lambda)
_HARMLESS_CALLS = ("globalParameters", "wrapStarredValue")
_SPECIFIERS = {"At": "position", "LeftSpec": "left", "RightSpec": "right", "OffsetBy": "offset"}


@dataclass
class Site:
    name: str
    file: str
    line: int
    factory: str
    #: The behaviour, monitor or scenario in which it draws while the simulation runs.
    owner: str | None
    is_in_a_loop: bool
    #: The call, where working it out would run none of the user's code.
    harmless_call: ast.expr | None


class Sites:
    def __init__(self) -> None:
        self.all: list[Site] = []
        self._paths: list[Sequence[Any]] = []
        self.names_used: set[str] = set()
        self._parameters: dict[str, Sequence[str]] = dict(_PARAMETERS)

    def learn(self, tree: ast.Module) -> None:
        """The parameters of what a file defines."""
        for node in ast.walk(tree):
            if isinstance(node, ast.FunctionDef):
                self._parameters.setdefault(node.name, [parameter.arg for parameter in node.args.args])
            elif isinstance(node, ast.ClassDef):
                for method in node.body:
                    if isinstance(method, ast.FunctionDef) and method.name in _RUN_IN_A_SIMULATION:
                        self._parameters[node.name] = [parameter.arg for parameter in method.args.args]

    def mark(self, tree: ast.Module, file: str) -> None:
        """Adds the tree's sites, and makes each call the hook."""
        self.names_used.update(node.id for node in ast.walk(tree) if isinstance(node, ast.Name))
        # Scenic gives a behaviour's methods the same nodes for their defaults.
        calls = {id(path[-1]): path for path in _paths(tree, ()) if _callee(path[-1]) in _PARAMETERS}
        first = len(self.all)
        self.all += [self._site(path, file) for path in calls.values()]
        self._paths += calls.values()
        for number, (*_, call) in enumerate(calls.values(), first):
            factory = call.args[0] if _is_starred(call) else call.func
            hooked = ast.Call(ast.Name(HOOK, ast.Load()), [ast.Constant(number), factory], [])
            if _is_starred(call):
                call.args[0] = hooked
            else:
                call.func = hooked
        ast.fix_missing_locations(tree)

    def name_all(self) -> None:
        """Once every file is read, since a name may come from a parameter in another."""
        for site, path in zip(self.all, self._paths):
            site.name = re.sub(r"\W+", "_", self._name(path, site.owner)).strip("_") or "value"

    def _site(self, path: Sequence[Any], file: str) -> Site:
        call, owner = path[-1], None
        for outer, method, part in zip(path, path[1:], path[2:]):
            if getattr(method, "name", "") in _RUN_IN_A_SIMULATION and part is not method.args:
                owner = outer.name
        inner = [node for node in ast.walk(call) if isinstance(node, ast.Call) and node is not call]
        is_harmless = all(_callee(node) in _HARMLESS_CALLS for node in inner)
        return Site(
            "",
            file,
            call.lineno,
            _callee(call),
            owner,
            any(isinstance(node, _REPEATING) for node in path),
            copy.deepcopy(call) if is_harmless else None,
        )

    def _name(self, path: Sequence[Any], owner: str | None) -> str:
        """What it is assigned to, and then which part of that it is."""
        parts: list[str] = []
        action = created = ""
        for depth in range(len(path) - 1, 0, -1):
            node, parent, callee = path[depth], path[depth - 1], _callee(path[depth - 1])
            if whole := _target(node, path[:depth]):
                return "_".join([whole, *parts])
            if isinstance(parent, ast.stmt):
                break
            arguments = list(getattr(parent, "args", ())) if callee else []
            arguments = arguments[1:] if _is_starred(parent) else arguments
            place = arguments.index(node) if node in arguments else None
            if callee == "new":
                created = created or getattr(arguments[0], "id", "object").lower()
            elif callee == "With":
                name = str(getattr(arguments[0], "value", ""))
                parts[:0] = [name] * (name != "behavior" or not parts)
            elif (
                callee
                and depth > 2
                and _callee(path[depth - 3]) == "new"
                and isinstance(path[depth - 2], ast.List)
            ):
                parts = [_SPECIFIERS.get(callee, _snake(callee)), *(p for p in parts if p != "dist")]
            elif isinstance(parent, ast.keyword) and parent.arg:
                parts.insert(0, parent.arg)
            elif callee == "Vector" and place is not None:
                parts.insert(0, "xyz"[place])
            elif (
                isinstance(parent, ast.Tuple)
                and len(parent.elts) in (2, 3)
                and _callee(path[depth - 2]) in _SPECIFIERS
            ):
                parts.insert(0, "xyz"[parent.elts.index(node)])
            elif isinstance(parent, ast.Dict) and node in parent.values:
                parts.insert(0, str(getattr(parent.keys[parent.values.index(node)], "value", "")))
            elif place is not None and place < len(self._parameters.get(callee, ())):
                parts.insert(0, self._parameters[callee][place])
            elif callee == "Modifier":
                action = "duration"
            elif callee[:1].isupper():
                action = action or _snake(re.sub("(Action|Behavior)$", "", callee))
        functions = [node.name for node in path if isinstance(node, ast.FunctionDef)]
        whole = created or owner or next(iter(functions), "")
        return "_".join([whole, *(parts or [action])]).strip("_") or _snake(_callee(path[-1]))


def _target(node: Any, above: Sequence[Any]) -> str:
    """The name that the node's value is given, if its parent gives it one."""
    parent, grandparent = above[-1], above[-2] if len(above) > 1 else None
    if _callee(parent) == "ego":
        return "ego"
    if isinstance(parent, ast.arguments):
        named = [*zip(parent.args[::-1], parent.defaults[::-1]), *zip(parent.kwonlyargs, parent.kw_defaults)]
        owner = above[-3].name if isinstance(above[-3], ast.ClassDef) else getattr(grandparent, "name", "")
        return next((f"{owner}_{parameter.arg}" for parameter, default in named if default is node), "")
    if isinstance(parent, ast.Dict) and node in parent.values:
        key = str(getattr(parent.keys[parent.values.index(node)], "value", ""))
        if _callee(grandparent) == "param":
            return key
        if _assigned(grandparent) == "_scenic_properties":
            return f"{above[-3].name}_{key}"
    if isinstance(parent, ast.Tuple) and isinstance(grandparent, ast.Assign):
        targets = getattr(grandparent.targets[0], "elts", ())
        if len(targets) == len(parent.elts):
            return _word(targets[parent.elts.index(node)])
    return _assigned(parent)


def _assigned(node: ast.AST | None) -> str:
    if not isinstance(node, (ast.Assign, ast.AnnAssign, ast.AugAssign)):
        return ""
    name = _word(node.targets[0] if isinstance(node, ast.Assign) else node.target)
    return "" if name.startswith("_Scenic") else name


def _word(target: ast.AST) -> str:
    if isinstance(target, ast.Subscript):
        return _word(target.value)
    return getattr(target, "id", None) or getattr(target, "attr", "")


def _paths(node: ast.AST, above: tuple[Any, ...]) -> Iterator[tuple[Any, ...]]:
    path = (*above, node)
    yield path
    for child in ast.iter_child_nodes(node):
        yield from _paths(child, path)


def _is_starred(node: ast.AST | None) -> bool:
    return isinstance(node, ast.Call) and getattr(node.func, "id", "") == _STARRED_CALL


def _callee(node: ast.AST | None) -> str:
    if not isinstance(node, ast.Call):
        return ""
    called = node.args[0] if _is_starred(node) else node.func
    if isinstance(called, ast.Call) and _callee(called) == HOOK:
        called = called.args[1]
    return getattr(called, "id", "")


def _snake(name: str) -> str:
    return re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower()
