"""`image:CONFIG.toml`: an image and its conditions are the scenario, and a wrong prediction is the violation."""

from contextlib import chdir
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field, StrictInt, StrictStr

from ....scenarios.errors import InputError, unknown_name
from ....scenarios.io.text import read_toml
from ....scenarios.options import Options
from ....scenarios.plugin import Backend, BackendSetup, Run
from ....scenarios.sources.toml import space_from_dict
from ....scenarios.space import Space
from ....scenarios.variables import Categorical, Scenario
from ....selectors.images.pool import UNLABELLED, Matrix
from .conditions import CONDITIONS, under
from .labels import Classes, read_class_names, read_labels
from .matching import Matcher
from .models import Model
from .pictures import png_bytes
from .sources import as_bytes, as_picture, from_bytes, open_images

_MEASURES = ("margin", "confidence", "predicted", "expected")
_SCANNED_AT_ONCE = 64
_LEAST_PROBABILITY = 1e-30


class _Settings(Options):
    images: StrictStr
    model: StrictStr
    labels: StrictStr | None = None
    classes: StrictStr | list[StrictStr] | None = None
    resize: StrictStr | StrictInt | None = None
    mean: float | list[float] | None = None
    std: float | list[float] | None = None
    #: The images to vary, by id or file name; or how many to draw.
    only: Annotated[list[StrictInt | StrictStr], Field(min_length=1)] | None = None
    count: Annotated[StrictInt, Field(ge=1, le=10_000)] = 30
    distinct_by: list[StrictStr] = ["image"]  # noqa: RUF012
    conditions: dict[str, float | tuple[float, float]] | None = None


class _Bench:
    """What a config file names, loaded. Its paths start from its own folder."""

    def __init__(self, path: Path, settings: _Settings) -> None:
        self.path, self.settings = path, settings
        self.ranges = self._ranges()
        with chdir(path.parent):
            self.images = open_images(Path(settings.images).expanduser().resolve())
            self.model = Model(settings.model, self.images, settings.resize, settings.mean, settings.std)
            self._matcher = Matcher(self.images)
            count = len(self.probabilities(self.picture(int(self.images.readable[0]))))
            names = read_class_names(settings.classes or list(map(str, range(count))))
            if len(names) != count:
                raise InputError(
                    f"{path}: names {len(names)} classes, but the model has {count}. Name each once."
                )
            self._labels = np.full(self.images.count, UNLABELLED)
            if settings.labels is not None:
                self._labels = read_labels(settings.labels, self._matcher, Classes(names)).classes

    def _ranges(self) -> dict[str, tuple[float, float]]:
        if self.settings.conditions is None:
            return {name: condition.usual for name, condition in CONDITIONS.items()}
        ranges: dict[str, tuple[float, float]] = {}
        for key, given in self.settings.conditions.items():
            for name in ("shift_x", "shift_y") if key == "shift" else (key,):
                if name not in CONDITIONS:
                    raise unknown_name("condition", key, [*CONDITIONS, "shift"], f"{self.path}, [conditions]")
                ranges[name] = given if isinstance(given, tuple) else (given, given)
                check_range(name, *ranges[name], f"{self.path}, [conditions]")
        return ranges

    def picture(self, image: int) -> Matrix:
        return self.images.read(np.array([image]), self.model.size, self.model.channels)[0]

    def probabilities(self, picture: Matrix) -> np.ndarray:
        return self.model.probabilities([self.model.scores(picture[np.newaxis])])[0]

    def expected(self, image: int) -> int:
        """The label; without one, what the model says of the plain image."""
        if self._labels[image] != UNLABELLED:
            return int(self._labels[image])
        return int(self.probabilities(self.picture(image)).argmax())

    def image(self, given: object) -> int:
        image = self._matcher.image(str(given), str(self.path))
        if image is None or image not in self.images.readable:
            raise InputError(
                f"{self.path}: {self.images.path} holds no readable image '{given}'. Name another."
            )
        return image

    def chosen_images(self) -> list[int]:
        """Those that the model gets wrong as they are would fail under any conditions, so none is drawn."""
        if self.settings.only is not None:
            return list(dict.fromkeys(map(self.image, self.settings.only)))
        ids = np.random.default_rng(0).permutation(self.images.readable)
        if self.settings.labels is None:
            return sorted(ids[: self.settings.count].tolist())
        ids, right = ids[self._labels[ids] != UNLABELLED], []
        for start in range(0, len(ids), _SCANNED_AT_ONCE):
            batch = ids[start : start + _SCANNED_AT_ONCE]
            scores = self.model.scores(self.images.read(batch, self.model.size, self.model.channels))
            right += batch[self.model.probabilities([scores]).argmax(axis=1) == self._labels[batch]].tolist()
            if len(right) >= self.settings.count:
                break
        if not right:
            raise InputError(
                f"{self.path}: the model gets no labelled image right. Check labels, mean and std."
            )
        return sorted(right[: self.settings.count])


def check_range(name: str, low: float, high: float, place: str) -> None:
    least, most = CONDITIONS[name].possible
    if not least <= low <= high <= most:
        raise InputError(
            f"{place}: {name} runs from {low:g} to {high:g}. Keep it from {least:g} to {most:g}, low first."
        )


def _bench(argument: str) -> _Bench:
    if not argument:
        raise InputError("--backend image: names no config file. Write image:CONFIG.toml.")
    path = Path(argument).expanduser().resolve()
    settings = _Settings.parse(read_toml(path), str(path))
    named = [settings.images, settings.labels or "", *settings.model.split(":"), settings.model]
    files = [file for name in named if name and (file := path.parent / Path(name).expanduser()).exists()]
    return _loaded(path, settings.model_dump_json(), tuple(file.stat().st_mtime_ns for file in files))


@lru_cache(maxsize=1)
def _loaded(path: Path, settings: str, stamps: tuple[int, ...]) -> _Bench:
    """Every session of a comparison opens the backend again, and loading a model is slow."""
    return _Bench(path, _Settings.model_validate_json(settings))


class ImageBackend(Backend):
    """`margin` is the log of how much likelier the expected class is than its strongest rival."""

    title = "an image model"
    gives_traces = False
    clock = "wall"

    @classmethod
    def default_space(cls, argument: str) -> Space:
        bench = _bench(argument)
        ids = bench.chosen_images()
        # By file name, a stored test still means the same image after others were added to the folder.
        values = ids if bench.images.names is None else [bench.images.name(image) for image in ids]
        conditions = {name: {"min": low, "max": high} for name, (low, high) in bench.ranges.items()}
        content = {
            "name": bench.path.stem,
            "distinct_by": bench.settings.distinct_by,
            "variables": {"image": {"values": values}, **conditions},
            "requirements": {"same_class": {"measure": "margin", "above": 0.0}},
        }
        return space_from_dict(content, str(bench.path))

    def __init__(self, setup: BackendSetup) -> None:
        super().__init__(setup)
        self._bench = _bench(setup.argument)
        self._plain = lru_cache(maxsize=256)(self._load)
        place = f"The space '{setup.space.name}', for the image backend"
        setup.space.column("image", place)
        for variable in setup.space.variables:
            values = (
                variable.values
                if isinstance(variable, Categorical)
                else map(variable.value, (variable.low, variable.high))
            )
            for value in values:
                if variable.name == "image":
                    self._bench.image(value)
                elif variable.name not in CONDITIONS or isinstance(value, str):
                    raise unknown_name("condition", variable.name, CONDITIONS, place)
                else:
                    check_range(variable.name, value, value, place)
        for requirement in setup.space.targets:
            if requirement.measure not in _MEASURES:
                raise unknown_name("measure", requirement.measure, _MEASURES, place)

    def _load(self, given: object) -> tuple[Matrix, int]:
        image = self._bench.image(given)
        return self._bench.picture(image), self._bench.expected(image)

    def _changed(self, scenario: Scenario, seed: int) -> Matrix:
        conditions = {name: float(value) for name, value in scenario.items() if name != "image"}
        # In 8 bits, as a camera gives it, so that the picture that `replay` writes is the very input.
        return from_bytes(as_bytes(under(self._plain(scenario["image"])[0], conditions, seed)))

    def run(self, scenario: Scenario, seed: int) -> Run:
        expected = self._plain(scenario["image"])[1]
        try:
            probabilities = self._bench.probabilities(self._changed(scenario, seed))
        except InputError as error:
            return Run(error=str(error))
        logs = np.log(np.maximum(probabilities, _LEAST_PROBABILITY))
        margin = logs[expected] - np.delete(logs, expected).max()
        values = margin, probabilities.max(), probabilities.argmax(), expected
        return Run(dict(zip(_MEASURES, map(float, values), strict=True)))

    def run_traced(self, scenario: Scenario, seed: int) -> Run:
        pictures = {
            "input.png": self._changed(scenario, seed),
            "original.png": self._plain(scenario["image"])[0],
        }
        files = {name: png_bytes(as_picture(picture)) for name, picture in pictures.items()}
        return replace(self.run(scenario, seed), files=files)
