"""A profile: the simulator's parameters, and the TOML file that holds them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from ...scenarios.errors import InputError, unknown_name
from ...scenarios.io.text import read_toml
from ...scenarios.variables import Floats
from .parameters import ROUTE, ROUTE_NAMES, SECTIONS, SHARED, Parameter, usual_route

SHIPPED = Path(__file__).with_name("pylot.toml")


@dataclass(frozen=True)
class Profile:
    """`shared` holds the parameters of all routes, and `routes` each route's own, by its name."""

    shared: Mapping[str, float]
    routes: Mapping[str, Mapping[str, float]]

    @cached_property
    def route_columns(self) -> dict[str, Floats]:
        """Each route parameter, indexed by route number."""
        return {key: np.array([self.routes[name][key] for name in ROUTE_NAMES], dtype=float) for key in ROUTE}

    def changed(self, **shared: float) -> Self:
        return replace(self, shared={**self.shared, **_checked(shared, SHARED, "profile")})

    def to_toml(self, heading: str = "") -> str:
        lines = [f"# {line}" for line in heading.splitlines()]
        for section, parameters in SECTIONS.items():
            lines += ["", f"[{section}]"]
            lines += [f"{_setting(p.name, self.shared[p.name]):<32}# {p.meaning}" for p in parameters]
        lines += ["", "# Each route has:", *(f"#   {p.name:<28}{p.meaning}" for p in ROUTE.values())]
        for name in ROUTE_NAMES:
            lines += ["", f"[routes.{name}]", *(_setting(key, self.routes[name][key]) for key in ROUTE)]
        return "\n".join(lines).lstrip() + "\n"


def rounded(value: float) -> float:
    """To the four digits that a profile's file keeps."""
    return float(f"{value:.4g}")


def uncalibrated_profile() -> Profile:
    shared = {name: float(parameter.usual) for name, parameter in SHARED.items()}
    return Profile(shared, {name: usual_route(name) for name in ROUTE_NAMES})


@cache
def shipped_profile() -> Profile:
    return _read(SHIPPED, uncalibrated_profile())


def load_profile(path: str | Path | None = None) -> Profile:
    """The shipped profile, with whatever the file at `path` sets in its place."""
    return shipped_profile() if path is None else _read(Path(path).expanduser(), shipped_profile())


def _read(path: Path, base: Profile) -> Profile:
    shared, routes = dict(base.shared), dict(base.routes)
    content = read_toml(path)
    if not content:
        raise InputError(f"{path}: sets no parameter. Write one with hairpin calibrate, or use plain sim.")
    for section, given in content.items():
        if section in SECTIONS:
            shared |= _checked(given, {p.name: p for p in SECTIONS[section]}, f"{path}, [{section}]")
        elif section == "routes":
            for name, own in _table(given, f"{path}, [routes]").items():
                if name not in routes:
                    raise unknown_name("route", name, ROUTE_NAMES, f"{path}, [routes]")
                routes[name] = {**routes[name], **_checked(own, ROUTE, f"{path}, [routes.{name}]")}
        else:
            raise _misplaced(section, str(path)) or unknown_name(
                "section", section, [*SECTIONS, "routes"], str(path)
            )
    if shared["time_limit_s"] <= shared["startup_s"]:
        raise InputError(f"{path}, [rig]: time_limit_s leaves no time after startup_s. Raise it.")
    return Profile(shared, routes)


def _table(given: Any, place: str) -> Mapping[str, Any]:
    if not isinstance(given, Mapping):
        raise InputError(
            f"{place}: expected a section of settings, found {given!r}. Put its name in brackets."
        )
    return given


def _checked(given: Any, known: Mapping[str, Parameter], place: str) -> dict[str, float]:
    for name, value in _table(given, place).items():
        if name not in known:
            raise _misplaced(name, place) or unknown_name("parameter", name, known, place)
        low, high = known[name].low, known[name].high
        if isinstance(value, bool) or not isinstance(value, int | float) or not low <= value <= high:
            raise InputError(f"{place}: {name} is {value!r}. It must be a number from {low:g} to {high:g}.")
        if name == "lanes" and value not in (1, 2):
            raise InputError(f"{place}: lanes is {value!r}. It must be 1 or 2.")
    return {name: float(value) for name, value in given.items()}


def _misplaced(name: str, place: str) -> InputError | None:
    homes = {p.name: section for section, parameters in SECTIONS.items() for p in parameters}
    home = homes.get(name, "routes.NAME" if name in ROUTE else None)
    return InputError(f"{place}: {name} belongs under [{home}]. Move it there.") if home else None


def _setting(name: str, value: float) -> str:
    return f"{name} = {value:.10g}"
