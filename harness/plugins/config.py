"""Named variants of generators and backends, from the config file."""

from collections.abc import Collection
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, JsonValue

from ...scenarios.errors import InputError, unknown_name
from ...scenarios.io.spelling import named
from ...scenarios.io.text import read_toml
from ...scenarios.options import Options
from .registry import BACKENDS, GENERATORS, Registry, backend_class, generator_class


class Choice(BaseModel):
    """A generator or backend with its settings. `name` is what the user calls it; `use` is what it is."""

    model_config = ConfigDict(frozen=True)

    name: str
    use: str
    options: dict[str, Any] = {}

    @property
    def kind(self) -> str:
        """`use` without its argument."""
        return self.use.partition(":")[0]


class _Sections(Options):
    generators: dict[str, dict[str, JsonValue]] = {}  # noqa: RUF012
    backends: dict[str, dict[str, JsonValue]] = {}  # noqa: RUF012
    selectors: dict[str, dict[str, JsonValue]] = {}  # noqa: RUF012
    ray: dict[str, JsonValue] = {}  # noqa: RUF012


class Config:
    def __init__(self, sections: _Sections, place: str) -> None:
        self._sections, self._place = sections, place

    @classmethod
    def load(cls, path: str | Path | None) -> Self:
        content = {} if path is None else read_toml(Path(path).expanduser())
        return cls(_Sections.parse(content, str(path)), str(path))

    def defines(self, name: str) -> bool:
        return name in self._sections.generators or name in self._sections.backends

    def generator(self, name: str) -> Choice:
        choice, place = self._choose(name, GENERATORS, self._sections.generators)
        _check_options(generator_class(choice.use), choice, place)
        return choice

    def rehearsal(self, generator: str) -> str | None:
        """The backend that this variant rehearses on, whatever --rehearse says."""
        backend = _spelt_out(self._sections.generators.get(generator, {})).get("rehearse")
        return backend if isinstance(backend, str) else None

    def selector(self, name: str, built_in: Collection[str]) -> tuple[Choice, str]:
        """A way to select images, and its place for messages."""
        variants = self._sections.selectors
        options = _spelt_out(variants.get(name, {}))
        place = f"{self._place}, [selectors.{name}]" if name in variants else "--method"
        use = named(str(options.pop("use", name)), built_in)
        if use not in built_in:
            raise unknown_name("method", use, [*built_in, *sorted(variants.keys() - {name})], place)
        return Choice(name=name, use=use, options=options), place

    def ray(self) -> tuple[dict[str, Any], str]:
        """The section on a cluster's workers, and its place for messages."""
        return dict(self._sections.ray), f"{self._place}, [ray]"

    def backend(self, name: str) -> Choice:
        choice, place = self._choose(name, BACKENDS, self._sections.backends)
        _check_options(backend_class(choice.use)[0], choice, place)
        return choice

    def _choose(
        self, name: str, registry: Registry, variants: dict[str, dict[str, Any]]
    ) -> tuple[Choice, str]:
        options = _spelt_out(variants.get(name, {}))
        place = f"{self._place}, [{registry.kind}s.{name}]" if name in variants else f"--{registry.kind}"
        use = options.pop("use", name)
        if registry is GENERATORS and not isinstance(options.pop("rehearse", ""), str):
            raise InputError(f'{place}: rehearse is not the name of a backend. Write rehearse = "sim".')
        if not isinstance(use, str):
            raise InputError(f'{place}: use = {use!r} is not a name. Write use = "{registry.names()[0]}".')
        base, colon, argument = use.strip().partition(":")
        if base not in registry.built_in and base not in registry.plug_ins():
            base = named(base, [*registry.built_in, "python"])
        use = base + colon + argument
        if base != "python" and base not in registry.built_in and base not in registry.plug_ins():
            if name in variants and use == name:
                raise InputError(f'{place}: does not say what it is. Add a line use = "NAME".')
            raise unknown_name(registry.kind, base, [*registry.names(), *variants.keys() - {name}], place)
        return Choice(name=name, use=use, options=options), place


def _spelt_out(section: dict[str, Any]) -> dict[str, Any]:
    return {named(key, ("use", "rehearse")): value for key, value in section.items()}


def _check_options(found: Any, choice: Choice, place: str) -> None:
    if isinstance(settings := getattr(found, "Options", None), type) and issubclass(settings, Options):
        settings.parse(choice.options, place)
