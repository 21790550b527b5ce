"""Compiles a program as it is written, and notes what it is made of: its draws, its names and its files."""

from __future__ import annotations

import ast
import builtins
import fcntl
import hashlib
import random
import sys
import warnings
from pathlib import Path
from typing import Any, Callable
from unittest import mock

import numpy as np
import scenic
from scenic.core import external_params
from scenic.domains.driving.roads import Network
from scenic.syntax import translator, veneer

from ....scenarios.errors import InputError
from ...plugins.user_code import OWN_FOLDERS, is_library
from .draws import SEARCHABLE, STAND_INS
from .sites import HOOK, Sites

_ABSTRACT_MODEL, _NEWTONIAN = "scenic.domains.driving.model", "scenic.simulators.newtonian.driving_model"
_SCENICS_OWN = str(Path(scenic.__file__).parent)
_NEEDS_2D = "3D maps not supported"


def seed_all(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002


class Compiled:
    """`task` has the `file`, a `cache` folder, and Scenic's own `params`, `model`, `scenario` and `mode_2d`."""

    def __init__(self, task: dict[str, Any]) -> None:
        self._task = task
        #: Is asked for each draw within a simulation: with the site's number, the class and its arguments.
        self.while_running: Callable[..., Any] | None = None
        self._earlier_modules = set(sys.modules)  # such as a sitecustomize
        self.maps: list[Path] = []
        sys.path.append(str(Path(__file__).with_name("models")))
        setattr(builtins, HOOK, self._hook)
        for module in (veneer, external_params):
            vars(module).update(STAND_INS)
        try:
            self.scenario = self._compile(bool(task["mode_2d"]))
        except RuntimeError as error:
            if task["mode_2d"] is not None or _NEEDS_2D not in str(error):
                raise
            self.scenario = self._compile(True)
        self.sites.name_all()

    @property
    def files(self) -> list[str]:
        modules = (
            getattr(module, "__dict__", {}).get("__file__")
            for name, module in list(sys.modules.items())
            if name not in self._earlier_modules
        )
        own = [file for file in modules if isinstance(file, str) and _is_users(file) and file.endswith(".py")]
        return [file for file in (*self.namespaces, *own, *map(str, self.maps)) if Path(file).is_file()]

    def _compile(self, mode_2d: bool) -> Any:
        self.sites = Sites()
        #: Each distribution that the user's files made, with the number of its site.
        self.made: list[tuple[int, Any]] = []
        self.namespaces: dict[str, dict[str, Any]] = {}
        translate, execute, load = translator.compileScenicAST, translator.executeCodeIn, Network.fromFile

        parse = translator.parse_string

        def parsing(text: str, *more: Any, **options: Any) -> Any:
            return parse(text.lstrip("\ufeff"), *more, **options)  # as some editors save it

        def translating(source: Any, *, filename: str, **options: Any) -> Any:
            tree, requirements = translate(source, filename=filename, **options)
            self.sites.learn(tree)
            if not self.namespaces or _is_users(filename):
                for node in ast.walk(tree):
                    if isinstance(node, ast.Constant) and node.value == _ABSTRACT_MODEL:
                        node.value = _NEWTONIAN
                self.sites.mark(tree, filename)
            return tree, requirements

        def executing(code: Any, namespace: dict[str, Any]) -> None:
            if not self.namespaces or _is_users(code.co_filename):
                self.namespaces[code.co_filename] = namespace
            execute(code, namespace)

        task, seen = (
            self._task,
            {"parse_string": parsing, "compileScenicAST": translating, "executeCodeIn": executing},
        )
        with mock.patch.multiple(translator, **seen), mock.patch.object(  # type: ignore[call-overload]
            Network, "fromFile", lambda path, *more, **options: self._network(load, path, *more, **options)
        ), warnings.catch_warnings():
            warnings.filterwarnings("ignore", 'the "carla" package')  # it is said again if it comes to a run
            warnings.filterwarnings("ignore", module="scenic.formats")  # hundreds, on CARLA's own maps
            seed_all(0)
            params = {"render": 0, **task["params"]}
            return scenic.scenarioFromFile(
                task["file"], params, task["model"], task["scenario"], mode2D=mode_2d
            )

    def _network(self, load: Callable[..., Any], written: Any, *more: Any, **options: Any) -> Any:
        """Scenic keeps a parsed map beside the map. A copy takes that out of the user's folder."""
        beside = Path(self._task["file"]).parent / written
        places = [p.with_suffix(p.suffix or ".xodr") for p in (Path(written), beside)]
        path = next((place for place in places if place.is_file()), None)
        if path is None or path.suffix != ".xodr":
            return load(path or written, *more, **options)
        self.maps.append(path.resolve())
        content = path.read_bytes()
        digest = hashlib.sha256(content + repr((scenic.__file__, sorted(options.items()))).encode())
        copy = Path(self._task["cache"], digest.hexdigest()[:24], path.name)
        copy.parent.mkdir(parents=True, exist_ok=True)
        with (copy.parent / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (whole := copy.parent / "whole").exists():  # a kill may have cut the parsed map short
                copy.write_bytes(content)
                options["useCache"] = False
            try:
                network = load(copy, *more, **options)
            except Exception as error:  # its parser refuses in many ways
                raise InputError(f"{path}: Scenic cannot read this map ({error!r:.200}).") from None
            whole.touch()
        return network

    def _hook(self, number: int, factory: Any) -> Any:
        def making(*arguments: Any, **keywords: Any) -> Any:
            if veneer.simulationInProgress() and self.while_running:
                return self.while_running(number, factory, arguments, keywords)
            made = factory(*arguments, **keywords)
            if isinstance(made, SEARCHABLE):
                self.made.append((number, made))
            return made

        vars(making)["_canUnpackDistributions"] = getattr(factory, "_canUnpackDistributions", False)
        return making


def _is_users(file: str) -> bool:
    return not is_library(file) and not file.startswith((_SCENICS_OWN, *OWN_FOLDERS))
