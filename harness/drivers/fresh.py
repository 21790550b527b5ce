"""A driver's code as it was just after its import, for every run: no test may depend on those before it.

Importing may be slow, so the driver's modules run again only where a run has changed something in them.
"""

from __future__ import annotations

import gc
import hashlib
import importlib
import importlib.util
import pickle
import random
import sys
import threading
from contextlib import contextmanager
from functools import lru_cache
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import (
    CellType,
    CodeType,
    FunctionType,
    GetSetDescriptorType,
    MappingProxyType,
    MemberDescriptorType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, Iterator

from ..plugins.user_code import OWN_FOLDERS, Whereabouts, is_library, load_object, source_of

# Another interpreter may lack it.
_NUMPY = importlib.import_module("numpy") if importlib.util.find_spec("numpy") else None
_ONE_AT_A_TIME = threading.RLock()  # sys.modules and the random generators are the whole process's
_BOOKKEEPING = {"__builtins__", "__loader__", "__spec__", "__warningregistry__", "__slotnames__", "_abc_impl"}
_WRAPPERS = (CellType, MappingProxyType, property, staticmethod, classmethod, type(lru_cache(None)(int)))


class FreshCode:
    """The driver's modules are its own file or package, and what it imports that is no installed library.

    They are in `sys.modules` only while it runs. It is their importer too, so an edit cannot reach a session halfway.
    """

    def __init__(self, reference: str, source: Whereabouts) -> None:
        self._source, self._attribute = source, reference.rpartition(":")[2]
        self._modules: dict[str, ModuleType] = {}
        self._code: dict[str, tuple[CodeType, ModuleSpec]] = {}
        self._foreign, self._last_seen = {"__main__"}, (0, "")
        with self._apart(), seeded(0):
            self._found = load_object(reference, "function")
        self._pristine = self._state()

    @contextmanager
    def pristine(self) -> Iterator[Any]:
        """The function or class, to be used within the block."""
        with _ONE_AT_A_TIME:
            if self._pristine is None or self._state() != self._pristine:
                self._modules, self._pristine = {}, None
                with self._apart(), seeded(0):
                    self._found = getattr(importlib.import_module(self._source.module), self._attribute)
                self._pristine = self._state()
            with self._apart():
                yield self._found

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name not in self._code:
            return None
        first = self._code[name][1]
        return importlib.util.spec_from_file_location(
            name,
            first.origin,
            loader=self,  # type: ignore[arg-type]
            submodule_search_locations=first.submodule_search_locations,
        )

    def create_module(self, spec: ModuleSpec) -> None:
        """Python's own will do."""

    def exec_module(self, module: ModuleType) -> None:
        exec(self._code[module.__name__][0], vars(module))

    @contextmanager
    def _apart(self) -> Iterator[None]:
        folder = str(self._source.folder)
        with _ONE_AT_A_TIME:
            others, lacks_folder = self._take_own(imported_by_it=False), folder not in sys.path
            sys.modules.update(self._modules)
            sys.meta_path.insert(0, self)
            sys.path += [folder] * lacks_folder
            try:
                yield
            finally:
                sys.meta_path.remove(self)
                if lacks_folder and folder in sys.path:
                    sys.path.remove(folder)
                self._modules = self._take_own(imported_by_it=True)
                sys.modules.update(others)
        for name, module in self._modules.items():
            if name not in self._code and (spec := module.__spec__) and spec.origin:
                self._code[name] = compile(Path(spec.origin).read_bytes(), spec.origin, "exec"), spec

    def _take_own(self, imported_by_it: bool) -> dict[str, ModuleType]:
        own = {name: sys.modules.pop(name) for name in self._code if name in sys.modules}
        if self._last_seen != (
            len(sys.modules),
            next(reversed(sys.modules)),
        ):  # a search is slow beside a run
            for name in sys.modules.keys() - self._foreign:
                if self._is_own(name, imported_by_it):
                    own[name] = sys.modules.pop(name)
                else:
                    self._foreign.add(name)
            self._last_seen = len(sys.modules), next(reversed(sys.modules))
        return own

    def _is_own(self, name: str, imported_by_it: bool) -> bool:
        known = getattr(sys.modules[name], "__dict__", {})
        # A folder without __init__.py has no file, but holds its modules all the same.
        place = known.get("__file__") or next(iter(known.get("__path__") or ()), "")
        if not place or place.startswith(OWN_FOLDERS) or place.endswith((".so", ".pyc")):
            return False
        package = name.partition(".")[0]
        if package == self._source.module.partition(".")[0]:
            return True
        if is_library(place):
            return False
        is_neighbour = place.startswith(str(self._source.folder / package))
        return is_neighbour or (imported_by_it and not _has_compiled_part(package))

    def _state(self) -> bytes | None:
        """A digest of all that the modules hold, or None where something in them cannot be looked into."""
        digest = hashlib.sha256()
        try:
            _StateWriter(digest, self._modules).dump([self._modules[name] for name in sorted(self._modules)])
        except Exception:  # pickle refuses in many ways
            return None
        return digest.digest()


class _StateWriter(pickle.Pickler):
    """Pickle names code where it meets some. This looks into the driver's own. Nothing is ever unpickled."""

    def __init__(self, digest: Any, own: dict[str, ModuleType]) -> None:
        super().__init__(SimpleNamespace(write=digest.update), protocol=5)
        self._own = own

    def reducer_override(self, thing: Any) -> Any:
        held: Any = None
        if isinstance(thing, (ModuleType, type)):
            if (thing.__name__ if isinstance(thing, ModuleType) else thing.__module__) in self._own:
                held = {name: value for name, value in vars(thing).items() if name not in _BOOKKEEPING}
            elif thing is int:
                return NotImplemented
        elif isinstance(thing, FunctionType):
            if thing.__module__ in self._own:
                held = vars(thing), thing.__defaults__, thing.__kwdefaults__, thing.__closure__
        elif isinstance(thing, _WRAPPERS):
            held = [part for part in gc.get_referents(thing) if type(part) is not object]
        elif not isinstance(thing, (GetSetDescriptorType, MemberDescriptorType)):
            return NotImplemented
        return int, (id(thing),), held


def _has_compiled_part(package: str) -> bool:
    """Such as a library that is installed from its sources. It would not stand a second import."""
    parts = (module for name, module in list(sys.modules.items()) if name.startswith(f"{package}."))
    return any(str(getattr(part, "__dict__", {}).get("__file__")).endswith(".so") for part in parts)


def fresh_code(reference: str) -> FreshCode:
    """One for each version of a file, so that it is imported and compiled once, however many backends it drives."""
    return _fresh_code(reference, source_of(reference, "function"))


_fresh_code = lru_cache(None)(FreshCode)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Python's and NumPy's global random generators start from the seed, and are put back afterwards."""
    before = random.getstate(), _NUMPY and _NUMPY.random.get_state()
    random.seed(seed)
    if _NUMPY:
        _NUMPY.random.seed(seed)
    try:
        yield
    finally:
        random.setstate(before[0])
        if _NUMPY:
            _NUMPY.random.set_state(before[1])


def as_array(numbers: list[Any]) -> Any:
    return _NUMPY.array(numbers) if _NUMPY else numbers
