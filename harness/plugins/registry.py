"""Generators, backends and drivers by name: built in, plug-ins, or the user's own. Each loads when used."""

from dataclasses import dataclass
from importlib import import_module
from importlib.metadata import entry_points
from typing import Any, NamedTuple

from ...scenarios.errors import InputError, unknown_name
from ...scenarios.plugin import Backend
from .user_code import describe_failure, load_object, names_a_class


class BuiltIn(NamedTuple):
    home: str  # empty for what is only listed
    about: str
    argument: str = ""


@dataclass(frozen=True)
class Registry:
    kind: str
    built_in: dict[str, BuiltIn]

    def plug_ins(self) -> dict[str, Any]:
        """A built-in's name cannot be taken over."""
        points = entry_points(group=f"hairpin.{self.kind}s")
        return {point.name: point for point in points if point.name not in self.built_in}

    def names(self) -> list[str]:
        return list(self.built_in | self.plug_ins())

    def load(self, name: str) -> Any:
        if name in self.built_in:
            module, _, attribute = self.built_in[name].home.partition(":")
            return getattr(import_module(f"hairpin.{module}"), attribute)
        if name not in (plug_ins := self.plug_ins()):
            raise unknown_name(self.kind, name, self.names())
        try:
            return plug_ins[name].load()
        except Exception as error:
            cause = describe_failure(error)
            raise InputError(
                f"The {self.kind} plug-in '{name}' failed to load: {cause}. Reinstall it."
            ) from None


GENERATORS = Registry(
    "generator",
    {
        "scout": BuiltIn(
            "selectors.scout.generator:Scout", "seeks the most new distinct failures per second"
        ),
        "random": BuiltIn("selectors.random_choice:RandomChoice", "random scenarios, without repeats"),
        "cover": BuiltIn(
            "selectors.cover.generator:Cover", "tries every pair of bins in few tests, and ends"
        ),
        "art": BuiltIn("selectors.art:Art", "adaptive random testing: spreads the tests out"),
        "art-mirror": BuiltIn("selectors.art:ArtMirror", "random tests, each with its mirror images"),
        "art-filter": BuiltIn("selectors.art:ArtFilter", "keeps the few farthest of many random tests"),
        "dmart": BuiltIn("selectors.art:Dmart", "mirrored tests, run farthest first"),
        "mdart": BuiltIn("selectors.art:Mdart", "tests ordered farthest first, each with its mirror images"),
        "rbst": BuiltIn(
            "selectors.rbst.generator:Rbst", "intervenes on a causal model that it learns as it goes"
        ),
        "rbst-paper": BuiltIn("selectors.rbst.paper:RbstPaper", "RBST as published: a slow baseline"),
        "surrogate-ga": BuiltIn(
            "selectors.genetic.surrogate_ga:SurrogateGa", "a genetic algorithm on a neural surrogate"
        ),
        "failure-pursuit": BuiltIn(
            "selectors.genetic.failure_pursuit:FailurePursuit", "breeds many failures of every kind"
        ),
        "deepgd": BuiltIn(
            "selectors.genetic.deepgd:DeepGd", "batches that are diverse, and that a surrogate is unsure of"
        ),
    },
)

STOP_RULES = Registry("stop rule", {"dry": BuiltIn("causal.modes.dry_spell:DrySpell", "no new mode comes")})

BACKENDS = Registry(
    "backend",
    {
        "sim": BuiltIn("harness.backends.sim:SimBackend", "the built-in simulator"),
        "recorded": BuiltIn("harness.backends.recorded:RecordedBackend", "earlier runs, as a pool", ":TABLE"),
        "python": BuiltIn("harness.backends.function:FunctionBackend", "your own function", ":FILE:FUNCTION"),
        "command": BuiltIn(
            "harness.backends.command:CommandBackend", "any program: JSON in, JSON out", ":'PROGRAM ARGS'"
        ),
        "scenic": BuiltIn(
            "harness.backends.scenic.backend:ScenicBackend",
            "a Scenic program, in its own simulator",
            "[:MODEL]",
        ),
        "highway": BuiltIn("harness.backends.highway:HighwayBackend", "highway-env"),
        "carla": BuiltIn(
            "harness.backends.carla.backend:CarlaBackend", "a CARLA 0.9.16 server", "://HOST:PORT"
        ),
        "pylot": BuiltIn(
            "harness.backends.carla.pylot:PylotBackend", "Pylot and CARLA, in Pylot's container"
        ),
        "image": BuiltIn(
            "harness.backends.image.backend:ImageBackend",
            "an image model under changed conditions",
            ":CONFIG.toml",
        ),
    },
)

#: A built-in driver is part of its backend. A plug-in is a function or class, as after `python:`.
DRIVERS = Registry(
    "driver",
    {
        "pylot": BuiltIn("", "on sim: brakes by distance alone, like Pylot's planner"),
        "careful": BuiltIn("", "on sim: keeps to a speed from which it can stop"),
        "autopilot": BuiltIn("", "on carla: CARLA's Traffic Manager"),
        "python": BuiltIn("", "on sim and carla: your own function", ":FILE:FUNCTION"),
        "command": BuiltIn("", "on carla: your whole stack", ":'PROGRAM ARGS'"),
    },
)


def generator_class(use: str) -> Any:
    if not use.startswith("python:"):
        return GENERATORS.load(use)
    found = load_object(use.removeprefix("python:"), "class")
    for method in ("ask", "tell"):
        if not callable(getattr(found, method, None)):
            raise InputError(f"{use}: has no method '{method}'. Derive it from hairpin.scenarios.Generator.")
    return found


def backend_class(use: str) -> tuple[Any, str]:
    """The class, and the argument that follows its name."""
    name, _, argument = use.partition(":")
    if name == "python" and names_a_class(argument):
        found = load_object(argument, "class")
        if not issubclass(found, Backend):
            raise InputError(f"{use}: is a class, but no backend. Derive it from hairpin.scenarios.Backend.")
        return found, ""
    return BACKENDS.load(name), argument


def declared_by(use: str) -> type[Backend]:
    """A built-in's class, for what it declares. Of anybody else's nothing is assumed, as loading it runs their code."""
    name, _, argument = use.partition(":")
    is_ours = name in BACKENDS.built_in and not (name == "python" and names_a_class(argument))
    return BACKENDS.load(name) if is_ours else Backend
