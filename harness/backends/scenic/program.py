"""A compiled program whose draws are variables. What is no variable follows the seed."""

from __future__ import annotations

import ast
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Iterable, Mapping

from scenic.core import distributions as scenic
from scenic.core.lazy_eval import needsSampling
from scenic.core.utils import DefaultIdentityDict
from scenic.syntax import veneer

from .compiling import Compiled, seed_all
from .draws import CHOICES, SEARCHABLE, Draw, draw_of, options_of, share_draw
from .sites import Site

#: The variable that tells scenes apart where all others are finite, and would soon be used up.
SCENE = "scene"
MODEL = "the model"
_SCENES = 100_000
_SURVEYS, _TRIALS = 200, 40
#: More than a search can try. If most of them are rejected, too, Scenic's own sampler does better.
_MANY_OPTIONS = 40


class RejectedError(Exception):
    """No scene has these values. The message says why."""


@dataclass
class Slot:
    """Where a variable's value goes: to a distribution, or to the first draw at a site while the simulation runs."""

    draw: Draw
    place: str
    dist: Any = None
    site: int | None = None


class Program:
    def __init__(self, compiled: Compiled, reserved: Iterable[str], wanted: Iterable[str]) -> None:
        """No variable gets a `reserved` name. Those `wanted` are variables even where they have many options."""
        self._compiled, self.scenario = compiled, compiled.scenario
        self._taken = {_key(name) for name in (*reserved, SCENE)}
        self.slots: dict[str, Slot] = {}
        #: Where the user's files draw something that is no variable.
        self.left_to_the_seed: list[str] = []
        #: What each share came to in the last test.
        self.outcomes: dict[str, float] = {}
        self._values: Mapping[str, Any] = {}
        self._waiting: dict[int | None, str] = {}
        #: The distributions that are variables, or have only one outcome.
        self._injected: set[int] = set()
        self._seeded: dict[int, bool] = {}
        # Sampling a scene leaves its values in the program's namespaces.
        self._namespaces = {file: dict(names) for file, names in compiled.namespaces.items()}
        self._find_static(set(wanted))
        self._find_dynamic()
        is_finite = all(
            "values" in s.draw.variable or "integer" in s.draw.variable for s in self.slots.values()
        )
        is_random = self.left_to_the_seed or any(map(self._is_seeded, self.scenario.dependencies))
        self._needs_scene = not self.slots or (is_finite and bool(is_random))
        self._take_over()

    @property
    def variables(self) -> dict[str, dict[str, Any]]:
        scene = {SCENE: {"min": 1, "max": _SCENES, "integer": True}} if self._needs_scene else {}
        return {**{name: slot.draw.variable for name, slot in self.slots.items()}, **scene}

    def scene(self, values: Mapping[str, Any], seed: int, tries: int) -> Any:
        """Raises `RejectedError`."""
        self._values, self.outcomes, self._rejection = values, {}, "a draw had nothing to choose from"
        self._waiting = {slot.site: name for name, slot in self.slots.items() if name in values}
        seed_all(values.get(SCENE, seed))
        try:
            scene, _ = self.scenario.generate(tries)
        except scenic.RejectionException:
            raise RejectedError(f"Scenic rejected {tries} scenes, the last for: {self._rejection}") from None
        if SCENE in values:
            seed_all(seed)
        return scene

    def _find_static(self, wanted: set[str]) -> None:
        compiled, used = self._compiled, _reachable(self.scenario.dependencies)
        found = [(compiled.sites.all[number], dist) for number, dist in compiled.made if id(dist) in used]
        known = {id(dist) for _, dist in found}
        found += [  # such as the weather of CARLA's model
            (Site(name, MODEL, 0, "", None, False, None), dist)
            for name, dist in self.scenario.params.items()
            if isinstance(dist, SEARCHABLE) and id(dist) not in known
        ]
        # Scenic samples what only requirements use in the order of a set, which differs between processes.
        self.scenario.dependencies = (*(dist for _, dist in found), *self.scenario.dependencies)
        surveyed, mostly_rejects = _survey([dist for _, dist in found]), None
        for site, dist in found:
            if draw := draw_of(dist, surveyed.get(id(dist), ())):
                name = self._free_name(site.name, draw)
                if len(draw.labels) > _MANY_OPTIONS and name not in wanted:
                    mostly_rejects = self._mostly_rejects() if mostly_rejects is None else mostly_rejects
                    if mostly_rejects:
                        self.left_to_the_seed.append(f"{name} ({_place(site)})")
                        continue
                self.slots[name] = Slot(draw, _place(site), dist)
            self._injected.add(id(dist))

    def _find_dynamic(self) -> None:
        compiled = self._compiled
        have_drawn = {number for number, _ in compiled.made}
        for number, site in enumerate(compiled.sites.all):
            is_run = (
                site.owner in compiled.sites.names_used
                or site.owner == type(self.scenario.dynamicScenario).__name__
            )
            if number in have_drawn or (site.owner and not is_run):
                continue
            if site.is_in_a_loop or not site.owner or site.factory == "resample":
                self.left_to_the_seed.append(f"{site.name} ({_place(site)})")
            elif draw := self._draw_ahead(site):
                self.slots[self._free_name(site.name, draw)] = Slot(draw, _place(site), site=number)

    def _draw_ahead(self, site: Site) -> Draw | None:
        """Of a site that has yet to draw. Its bounds are known if they are constants of the program."""
        if site.harmless_call is not None:
            params = veneer.ParameterTableProxy(self.scenario.params)
            names = {**self._namespaces[site.file], "globalParameters": lambda: params}
            with suppress(Exception):  # it names something that exists only in a simulation
                call = ast.fix_missing_locations(ast.Expression(site.harmless_call))
                dist = eval(compile(call, site.file, "eval"), names)
                if not isinstance(dist, scenic.UniformDistribution):
                    return draw_of(dist)
        return share_draw()

    def _free_name(self, name: str, draw: Draw) -> str:
        """A share also takes the name without its ending, for the measure that says what it came to."""
        endings = ("", "_share") if draw.form == "share" else ("",)
        free, number = name, 1
        while any(_key(free + ending) in self._taken for ending in endings):
            number += 1
            free = f"{name}_{number}"
        self._taken.update(_key(free + ending) for ending in endings)
        return free + endings[-1]

    def _mostly_rejects(self) -> bool:
        seed_all(0)
        try:
            self.scenario.generateBatch(_TRIALS // 2, _TRIALS)
        except scenic.RejectionException:
            return True
        return False

    def _take_over(self) -> None:
        for name, slot in self.slots.items():
            if slot.dist is not None:
                slot.dist.sampleGiven = partial(self._static_draw, name, slot.dist.sampleGiven)
        for _, dist in self._compiled.made:
            if isinstance(dist, scenic.UniformDistribution) and not self._has_seeded_input(dist):
                dist.selector.sampleGiven = partial(_for_good, dist.selector.sampleGiven)
        self._compiled.while_running = self._dynamic_draw
        settled = {r.violationMsg for r in self.scenario.userRequirements if self._is_settled(r)}
        check = self.scenario.checker.checkRequirements

        def checking(sample: Any) -> Any:
            if (rejection := check(sample)) is not None:
                self._rejection = str(rejection)
                if self._rejection in settled:
                    raise RejectedError(f"Scenic rejected the scene: {rejection}")
            return rejection

        self.scenario.checker.checkRequirements = checking

    def _static_draw(self, name: str, original: Any, sampled: Any) -> Any:
        if name not in self._values:
            return original(sampled)
        dist = self.slots[name].dist
        draw = partial(self._drawn, name, dist)
        return draw(sampled) if self._has_seeded_input(dist) else _for_good(draw, sampled)

    def _dynamic_draw(self, number: int, factory: Any, arguments: Any, keywords: Any) -> Any:
        if number not in self._waiting:
            return factory(*arguments, **keywords)
        if factory is scenic.Uniform:
            factory, arguments = scenic.Options, [arguments]
        if not (
            isinstance(factory, type) and issubclass(factory, SEARCHABLE)
        ):  # the program's own, by that name
            return factory(*arguments, **keywords)
        dist: Any = object.__new__(factory)  # its own __new__ would draw at once
        dist.__init__(*arguments, **keywords)
        return self._drawn(self._waiting.pop(number), dist, DefaultIdentityDict())

    def _drawn(self, name: str, dist: Any, sampled: Any) -> Any:
        draw = self.slots[name].draw
        value = draw.drawn(self._values[name], dist, sampled)
        if draw.form == "share" and isinstance(value, (int, float)):
            self.outcomes[name[: -len("_share")]] = value
        return value

    def _is_settled(self, requirement: Any) -> bool:
        """Whether the variables alone decide it, so that no second scene need be tried."""
        closures = [atom.closure for atom in requirement.proposition.atomics()]
        names = {name for closure in closures for name in closure.__code__.co_names}
        # Any function, such as `distance to`, may look at the ego.
        things = [closures[0].__globals__.get(name) for name in names - {"globalParameters", "min", "max"}]
        if any(callable(thing) and not isinstance(thing, scenic.Distribution) for thing in things):
            return False
        if any(closure.__closure__ or "code" in repr(closure.__code__.co_consts) for closure in closures):
            return False
        named = [
            known.get(name) for known in (self.scenario.params, *self._namespaces.values()) for name in names
        ]
        inputs = [node for node in requirement.dependencies if node is not self.scenario.egoObject]
        return not any(map(self._is_seeded, [*inputs, *named]))

    def _is_seeded(self, node: Any) -> bool:
        """Whether the seed has a say in its value."""
        if not isinstance(node, scenic.Samplable) or not needsSampling(node):
            return False
        if id(node) not in self._seeded:
            if isinstance(node, scenic.Distribution):
                is_random = id(node) not in self._injected and not node._deterministic
            else:
                is_random = needsSampling(scale := vars(node).get("mutationScale", 0)) or bool(scale)
            self._seeded[id(node)] = is_random or self._has_seeded_input(node)
        return self._seeded[id(node)]

    def _has_seeded_input(self, node: Any) -> bool:
        own = vars(node)
        is_chosen = isinstance(node, CHOICES) and id(node) in self._injected
        ignored = own.get("index", own.get("selector")) if is_chosen else own.get("color")
        return any(self._is_seeded(part) for part in node._conditioned._dependencies if part is not ignored)


def _for_good(draw: Any, sampled: Any) -> Any:
    try:
        return draw(sampled)
    except scenic.RejectionException as rejection:
        raise RejectedError(f"Scenic rejected the scene: {rejection}") from None


def _survey(dists: Iterable[Any]) -> dict[int, list[list[Any]]]:
    """The options of each choice that depends on other draws, in many scenes."""
    choices = [dist for dist in dists if isinstance(dist, scenic.UniformDistribution)]
    surveyed: dict[int, list[list[Any]]] = {id(dist): [] for dist in choices}
    seed_all(0)
    for _ in range(_SURVEYS):
        sampled = DefaultIdentityDict()
        for dist in choices:
            with suppress(scenic.RejectionException):
                if dist not in sampled:
                    sampled[dist] = dist.sample(sampled)
                surveyed[id(dist)].append(options_of(dist, sampled))
    return surveyed


def _reachable(roots: Iterable[Any]) -> set[int]:
    found, waiting = set(), list(roots)
    while waiting:
        if isinstance(node := waiting.pop(), scenic.Samplable) and id(node) not in found:
            found.add(id(node))
            waiting += node._conditioned._dependencies
    return found


def _place(site: Site) -> str:
    return f"{Path(site.file).name}, line {site.line}" if site.line else site.file


def _key(name: str) -> str:
    """Names that a table could not tell apart have one key."""
    return re.sub(r"[ _-]+", "_", name.casefold())
