"""`image:CONFIG.toml`: an image and its conditions are the scenario, and a wrong prediction is the violation."""

import re
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field, StrictBool, StrictInt, StrictStr

from ....scenarios.errors import BackendUnusableError, HairpinError, InputError, unknown_name
from ....scenarios.io.text import read_toml
from ....scenarios.options import Options
from ....scenarios.plugin import Backend, BackendSetup, Run
from ....scenarios.sources.toml import space_from_dict
from ....scenarios.space import Space
from ....scenarios.variables import Categorical, Scenario, Variable
from ....selectors.images.pool import UNLABELLED, Ids, Matrix
from .conditions import CONDITIONS, under
from .labels import Classes, Labels, check_class_order, read_class_names, read_labels
from .matching import Matcher
from .models import LIKELY_CAUSE, Model, warn_of_one_class
from .pictures import png_bytes
from .sources import as_bytes, as_picture, from_bytes, open_images
from .stated import STATED_NAMES, IdKind, LabelKind, Meaning, Order, Stated

_MEASURES = ("margin", "confidence", "predicted", "expected")
_SCANNED_AT_ONCE = 64
_MOST_SCANNED_FOR_A_SECOND_CLASS = 2048
_LEAST_PROBABILITY = 1e-30


class _Settings(Options):
    images: StrictStr
    model: StrictStr
    labels: StrictStr | None = None
    classes: StrictStr | list[StrictStr] | None = None
    resize: StrictStr | StrictInt | None = None
    mean: float | list[float] | None = None
    std: float | list[float] | None = None
    bits: StrictInt | None = None
    pixel_range: tuple[float, float] | None = None
    order: Order | None = None
    ids: IdKind | None = None
    labels_are: LabelKind | None = None
    label_column: StrictStr | None = None
    outputs: Meaning | None = None
    model_output: StrictStr | StrictInt | None = None
    trust_model: StrictBool = False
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
            stated = Stated(**{name: getattr(settings, name) for name in STATED_NAMES})
            self.images = open_images(Path(settings.images).expanduser().resolve(), stated)
            self.model = Model(settings.model, self.images, settings.resize, settings.mean, settings.std)
            self._matcher, count = Matcher(self.images), self.model.class_count
            names = read_class_names(settings.classes or list(map(str, range(count))))
            if len(names) != count:
                raise InputError(
                    f"{path}: names {len(names)} classes, but the model has {count}. Name each once."
                )
            labels = Labels(np.full(self.images.count, UNLABELLED))
            if settings.labels is not None:
                labels = read_labels(settings.labels, self._matcher, Classes(names, bool(settings.classes)))
        self._labels, self._predicted = labels.classes, np.full(self.images.count, UNLABELLED)
        self._shuffled = np.random.default_rng(0).permutation(self.images.readable)
        #: Why the model cannot be tested, if it cannot.
        self._blindness = self._find_blindness(names)
        self.predicted(self._shuffled[self._labels[self._shuffled] != UNLABELLED][:_SCANNED_AT_ONCE])
        check_class_order(settings.labels, labels, self._predicted, count)

    def _find_blindness(self, names: Sequence[str]) -> str | None:
        """Conditions would not change its answer either, so every test would pass."""
        tried = self._shuffled[:_MOST_SCANNED_FOR_A_SECOND_CLASS]
        for end in range(_SCANNED_AT_ONCE, len(tried) + _SCANNED_AT_ONCE, _SCANNED_AT_ONCE):
            if len(set(self.predicted(tried[:end]).tolist())) > 1:
                return self._near_blindness(tried[:end], names)
        answer = int(self._predicted[tried[0]])
        if not self.model.is_constant and (len(tried) == 1 or (self._labels[tried] == answer).all()):
            return None
        unlabelled = not self.model.is_constant and set(self._labels[tried]) <= {UNLABELLED, answer}
        return (
            f"{self.path}: the model gives the class '{names[answer]}' to every unchanged image "
            f"({len(tried):,} were tried), so it cannot be tested. {LIKELY_CAUSE} "
            "For a model that takes pixels from 0 to 255, std is 0.00392157."
            + " If all the images do show that class, say so with labels."
            * unlabelled
        )

    def _near_blindness(self, tried: Ids, names: Sequence[str]) -> str | None:
        """Only images that it gets right are drawn, so a few other answers would not keep the tests from passing."""
        predicted, labels = self._predicted[tried], self._labels[tried]
        answer, known = int(np.bincount(predicted).argmax()), labels[labels != UNLABELLED]
        if not warn_of_one_class(predicted, names) or 2 * (known == answer).sum() >= len(known):
            return None
        return (
            f"{self.path}: the model gives the class '{names[answer]}' to nearly every unchanged image, though "
            f"most have another label, so it cannot be tested. {LIKELY_CAUSE}"
        )

    def check_sight(self) -> None:
        if self._blindness:
            raise BackendUnusableError(self._blindness.replace("--", ""))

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
        return self.model.read(self.images, np.array([image]))[0]

    def predicted(self, ids: Ids) -> Ids:
        """For the unchanged images."""
        new = ids[self._predicted[ids] == UNLABELLED]
        for place, batch in self.model.batches(self.images, new, "Running the model") if len(new) else ():
            self._predicted[new[place]] = self.model.probabilities(batch).argmax(axis=1)
        return self._predicted[ids]

    def expected(self, image: int) -> int:
        """The label; without one, what the model says of the plain image."""
        label = self._labels[image]
        return int(self.predicted(np.array([image]))[0] if label == UNLABELLED else label)

    def find(self, given: Sequence[object]) -> list[int]:
        """The images that these ids or file names mean."""
        are_names = self.images.names is not None and all(isinstance(one, str) for one in given)
        are_names &= set(given) <= set(self.images.names or ())
        found = self._matcher.all(self.path, [(0, str(one)) for one in given], are_names)
        readable = set(self.images.readable.tolist())
        for one, image in zip(given, found, strict=True):
            if image not in readable:
                raise InputError(
                    f"{self.path}: {self.images.path} holds no readable image '{one}'. Name another."
                )
        return [image for image in found if image is not None]

    def chosen_images(self) -> list[int]:
        """Those that the model gets wrong as they are would fail under any conditions, so none is drawn."""
        if self.settings.only is not None:
            return list(dict.fromkeys(self.find(self.settings.only)))
        if self.settings.labels is None:
            return sorted(self._shuffled[: self.settings.count].tolist())
        ids, right = self._shuffled[self._labels[self._shuffled] != UNLABELLED], []
        for start in range(0, len(ids), _SCANNED_AT_ONCE):
            batch = ids[start : start + _SCANNED_AT_ONCE]
            right += batch[self.predicted(batch) == self._labels[batch]].tolist()
            if len(right) >= self.settings.count:
                break
        if not right:
            self.check_sight()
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


@contextmanager
def _flags_as_keys(path: Path) -> Iterator[None]:
    """The readers' messages name flags, for which a config file has keys."""
    try:
        yield
    except HairpinError as error:
        flags = dict.fromkeys(re.findall(r"--([a-z-]+)", str(error).partition(": ")[2]))
        keys = [key for flag in flags if (key := flag.replace("-", "_")) in _Settings.model_fields]
        if keys == ["trust_model"]:
            error.add_note(f"In {path.name}, write: trust_model = true")
        elif keys:
            error.add_note(f"In {path.name}, these flags are keys: {', '.join(f'{key} = …' for key in keys)}")
        raise


def _bench(argument: str) -> _Bench:
    if not argument:
        raise InputError("--backend image: names no config file. Write image:CONFIG.toml.")
    path = Path(argument).expanduser().resolve()
    settings = _Settings.parse(read_toml(path), str(path))
    named = [settings.images, settings.labels or "", *settings.model.split(":"), settings.model]
    files = [file for name in named if name and (file := path.parent / Path(name).expanduser()).exists()]
    with _flags_as_keys(path):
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
        with _flags_as_keys(bench.path):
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
        self._bench.check_sight()
        self._images: dict[object, int] = {}
        self._plain = lru_cache(maxsize=256)(self._load)
        place = f"The space '{setup.space.name}', for the image backend"
        setup.space.column("image", place)
        for variable in setup.space.variables:
            if variable.name == "image":
                with _flags_as_keys(self._bench.path):
                    self._find_images(variable)
                continue
            values = (
                variable.values
                if isinstance(variable, Categorical)
                else map(variable.value, (variable.low, variable.high))
            )
            for value in values:
                if variable.name not in CONDITIONS or isinstance(value, str):
                    raise unknown_name("condition", variable.name, CONDITIONS, place)
                check_range(variable.name, value, value, place)
        for requirement in setup.space.targets:
            if requirement.measure not in _MEASURES:
                raise unknown_name("measure", requirement.measure, _MEASURES, place)

    def _find_images(self, variable: Variable) -> None:
        """All at once, so that every id is read in the same way."""
        if isinstance(variable, Categorical):
            values = list(variable.values)
        else:
            values = list(range(int(variable.low), int(variable.high) + 1)[: self._bench.images.count + 1])
        self._images = dict(zip(values, self._bench.find(values), strict=True))

    def _load(self, given: object) -> tuple[Matrix, int]:
        image = self._images[given] if given in self._images else self._bench.find([given])[0]
        return self._bench.picture(image), self._bench.expected(image)

    def _changed(self, scenario: Scenario, seed: int) -> Matrix:
        conditions = {name: float(value) for name, value in scenario.items() if name != "image"}
        # In 8 bits, as a camera gives it, so that the picture that `replay` writes is the very input.
        return from_bytes(as_bytes(under(self._plain(scenario["image"])[0], conditions, seed)))

    def run(self, scenario: Scenario, seed: int) -> Run:
        expected = self._plain(scenario["image"])[1]
        try:
            probabilities = self._bench.model.probabilities(self._changed(scenario, seed)[np.newaxis])[0]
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
