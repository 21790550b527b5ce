"""What the user may state about the inputs, where the files themselves leave it open."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Literal, get_args

from ....scenarios.errors import InputError, unknown_name
from ...budget import whole_number

Order = Literal["text", "folders", "natural"]
IdKind = Literal["places", "names"]
LabelKind = Literal["names", "numbers"]
Meaning = Literal["probabilities", "percent", "logits", "log-probabilities"]

_CHOICES = {"order": Order, "ids": IdKind, "labels_are": LabelKind, "outputs": Meaning}


@dataclass(frozen=True, kw_only=True)
class Stated:
    """Each field is a flag, and a key of the backend's config. None is needed until a refusal names it."""

    bits: int | None = None
    pixel_range: str | Sequence[float] | None = None
    order: Order | None = None
    ids: IdKind | None = None
    labels_are: LabelKind | None = None
    label_column: str | None = None
    outputs: Meaning | None = None
    model_output: str | int | None = None
    trust_model: bool = False

    def __post_init__(self) -> None:
        for name, kind in _CHOICES.items():
            if (given := getattr(self, name)) not in (None, *get_args(kind)):
                raise unknown_name("value", str(given), get_args(kind), f"--{name.replace('_', '-')}")
        if self.bits is not None and self.pixel_range is not None:
            raise InputError("--bits and --pixel-range both say what white is. Give one of them.")
        self.levels()

    def levels(self) -> tuple[float, float] | None:
        """The values of black and white."""
        if self.bits is not None:
            return 0.0, 2.0 ** whole_number(self.bits, "--bits", 1, 32) - 1
        if (given := self.pixel_range) is None:
            return None
        try:
            black, white = map(float, given.split(",") if isinstance(given, str) else given)
        except (TypeError, ValueError):
            black = white = math.nan
        if not -math.inf < black < white < math.inf:
            raise InputError(f"--pixel-range {given}: must give black and then white, such as 0,16.")
        return black, white


NOTHING_STATED = Stated()
STATED_NAMES = tuple(field.name for field in fields(Stated))
