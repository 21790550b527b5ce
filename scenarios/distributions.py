"""How often each value of a variable comes up on the road, and the rows that were seen there."""

import base64
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from pydantic import StrictFloat, StrictInt, StrictStr

from .errors import InputError, unknown_name
from .io.spelling import named
from .options import Options
from .variables import Categorical, Floats, Range, Variable

#: Each kind's keys in a space file.
KINDS: Mapping[str, tuple[str, ...]] = {
    "normal": ("mean", "sd"),
    "lognormal": ("mean", "sd"),  # of the natural logarithm
    "uniform": (),
    "exponential": ("mean",),
    "weibull": ("shape", "scale"),
    "gamma": ("shape", "scale"),
    "gumbel": ("mode", "scale"),
    "beta": ("alpha", "beta"),  # stretched from min to max
    "triangular": ("mode",),
    "poisson": ("mean",),
    "histogram": ("edges", "weights"),
    "weights": ("weights",),
}
_LEAST_INSIDE = 1e-9


class DistributionKeys(Options):
    """The keys of a variable that say how it is distributed."""

    distribution: StrictStr | None = None
    mean: StrictFloat | None = None
    sd: StrictFloat | None = None
    shape: StrictFloat | None = None
    scale: StrictFloat | None = None
    mode: StrictFloat | None = None
    alpha: StrictFloat | None = None
    beta: StrictFloat | None = None
    edges: list[StrictFloat] | None = None
    weights: list[StrictFloat] | None = None


_PARAMETERS = tuple(key for key in DistributionKeys.model_fields if key != "distribution")


@dataclass(frozen=True)
class Distribution:
    """Of one variable, cut off at its ends. A variable that moves in steps takes the nearest of its values."""

    variable: str
    kind: str
    parameters: Mapping[str, Any] = field(hash=False)

    @classmethod
    def of(cls, variable: Variable, keys: DistributionKeys, place: str) -> Self | None:
        """None where the keys give none."""
        given = {key: value for key in _PARAMETERS if (value := getattr(keys, key)) is not None}
        if keys.distribution is None and not given:
            return None
        if keys.distribution is None and given.keys() - {"weights"}:
            raise InputError(
                f"{place}: gives '{next(iter(given))}' but no distribution. Add one, such as "
                'distribution = "normal".'
            )
        written = (keys.distribution or "weights").replace("-", "")
        if (kind := named(written, KINDS)) not in KINDS:
            raise unknown_name("distribution", written, KINDS, place)
        if given.keys() != set(KINDS[kind]):
            wanted = " and ".join(f"'{key}'" for key in KINDS[kind]) or "no further key"
            raise InputError(f"{place}: the distribution '{kind}' takes {wanted}. Give exactly that.")
        distribution = cls(variable.name, kind, given)
        if problem := distribution._misfit(variable) or distribution._missed_range(variable):
            raise InputError(f"{place}: {problem}")
        return distribution if variable.size > 1 else None

    def to_dict(self) -> dict[str, Any]:
        return {"distribution": self.kind, **self.parameters}

    def describe(self, variable: Variable) -> str:
        if self.kind == "weights":
            shares = self.shares(variable)
            parts = [
                f"{variable.label(variable.value(variable.low + at))} {100 * share:.3g}%"
                for at, share in enumerate(shares[:12])
            ]
            return ", ".join(parts) + (", …" if len(shares) > 12 else "")
        if self.kind == "histogram":
            return f"a histogram of {len(self.parameters['weights'])} bins"
        numbers = ", ".join(f"{key} {value:g}" for key, value in self.parameters.items())
        numbers += " of the logarithm" * (self.kind == "lognormal")
        low, high = _ends(variable)
        return f"{self.kind}{f' ({numbers})' if numbers else ''} from {low:g} to {high:g}"

    def quantiles(self, variable: Variable) -> Callable[[Floats], Floats]:
        """The rising function that turns even numbers from 0 to 1 into the variable's codes."""
        if self.kind == "weights" or isinstance(variable, Categorical):
            shares = self.shares(variable)
            possible, running = np.flatnonzero(shares), np.cumsum(shares[shares > 0])[:-1]
            return lambda unit: np.asarray(
                variable.low + possible[np.searchsorted(running, unit, side="right")]
            )
        law, (start, end) = self._law(variable), self._cuts(variable)
        # Far out on the right, only the survival function has any digits left.
        share, inverse = (law.sf, law.isf) if law.cdf(start) > 0.5 else (law.cdf, law.ppf)
        first, last = float(share(start)), float(share(end))

        def codes(unit: Floats) -> Floats:
            numbers = inverse(first + np.clip(unit, 1e-15, 1 - 1e-15) * (last - first))
            return np.asarray(
                np.clip(numbers.round() if variable.integer else numbers, variable.low, variable.high)
            )

        return codes

    def density(self, variable: Variable, codes: Floats) -> Floats:
        """In proportion to each code's probability; along a range, to its density on the range's own scale."""
        if self.kind == "weights" or isinstance(variable, Categorical):
            return np.asarray(self.shares(variable)[(codes - variable.low).astype(np.intp)])
        law = self._law(variable)
        if variable.integer:
            return np.asarray(law.sf(codes - 0.5) - law.sf(codes + 0.5))
        found = np.nan_to_num(law.pdf(codes), posinf=0.0)
        return np.asarray(found * codes if getattr(variable, "log", False) else found)

    def shares(self, variable: Variable) -> Floats:
        """Of each value of a variable that lists them."""
        masses = self._masses(variable)
        return np.asarray(masses / masses.sum())

    def _masses(self, variable: Variable) -> Floats:
        if self.kind == "weights":
            weights = np.array(self.parameters["weights"], dtype=float)
            return np.asarray(weights / weights.max())
        assert isinstance(variable, Categorical)
        numbers, law = np.array(variable.values, dtype=float), self._law(variable)
        if self.kind == "poisson":
            return np.asarray(law.pmf(numbers))
        rising = np.sort(numbers)
        start, end = self._cuts(variable)
        borders = np.r_[start, (rising[1:] + rising[:-1]) / 2, end]
        below = law.cdf(borders)
        masses = np.where(below[:-1] > 0.5, -np.diff(law.sf(borders)), np.diff(below))
        return np.asarray(masses[np.searchsorted(rising, numbers)])

    def _cuts(self, variable: Variable) -> tuple[float, float]:
        """The numbers that round to a value of the variable."""
        if isinstance(variable, Range):
            return variable.low - 0.5 * variable.integer, variable.high + 0.5 * variable.integer
        rising = np.sort(np.array(variable.values, dtype=float))
        return float(1.5 * rising[0] - 0.5 * rising[1]), float(1.5 * rising[-1] - 0.5 * rising[-2])

    def _law(self, variable: Variable) -> Any:
        from scipy import stats

        given, (low, high) = self.parameters, _ends(variable)
        match self.kind:
            case "normal":
                return stats.norm(given["mean"], given["sd"])
            case "lognormal":
                return stats.lognorm(given["sd"], scale=math.exp(min(given["mean"], 700.0)))
            case "exponential":
                return stats.expon(scale=given["mean"])
            case "weibull":
                return stats.weibull_min(given["shape"], scale=given["scale"])
            case "gamma":
                return stats.gamma(given["shape"], scale=given["scale"])
            case "gumbel":
                return stats.gumbel_r(given["mode"], given["scale"])
            case "beta":
                return stats.beta(given["alpha"], given["beta"], low, high - low)
            case "triangular":
                return stats.triang((given["mode"] - low) / (high - low), low, high - low)
            case "poisson":
                return stats.poisson(given["mean"])
            case "histogram":
                weights = np.array(given["weights"])
                return stats.rv_histogram((weights / weights.max(), np.array(given["edges"])), density=False)
        start, end = self._cuts(variable)
        return stats.uniform(start, end - start)

    def _misfit(self, variable: Variable) -> str | None:
        given = self.parameters
        for key in ("sd", "shape", "scale", "alpha", "beta", *["mean"] * (KINDS[self.kind] == ("mean",))):
            if given.get(key, 1.0) <= 0:
                return f"{key} is {given[key]:g}. It must be above 0."
        if "weights" in given and (min(given["weights"], default=0) < 0 or not any(given["weights"])):
            return "no weight may be negative, and one must be above 0."
        if self.kind == "weights":
            if math.isinf(variable.size):
                return (
                    "'weights' go with 'values'. For a range, add distribution = \"histogram\" and 'edges'."
                )
            if len(given["weights"]) != variable.size:
                return f"{variable.size} values but {len(given['weights'])} weights. Give one each."
            return None
        if isinstance(variable, Categorical) and any(isinstance(v, str | bool) for v in variable.values):
            return (
                f"the distribution '{self.kind}' is for numbers. Give 'weights' instead, one for each value."
            )
        if self.kind == "poisson" and isinstance(variable, Range) and not variable.integer:
            return "the distribution 'poisson' gives whole numbers. Add integer = true."
        if self.kind == "histogram" and (
            len(given["edges"]) != len(given["weights"]) + 1 or (np.diff(given["edges"]) <= 0).any()
        ):
            return "a histogram's 'edges' must rise, and be one more than its 'weights'."
        low, high = _ends(variable)
        if self.kind == "triangular" and not low <= given["mode"] <= high:
            return f"mode {given['mode']:g} lies outside {low:g} to {high:g}. Move it inside."
        return None

    def _missed_range(self, variable: Variable) -> str | None:
        if self.kind == "weights" or variable.size == 1:
            return None
        law, (start, end), (low, high) = self._law(variable), self._cuts(variable), _ends(variable)
        with np.errstate(all="ignore"):
            inside = max(law.cdf(end) - law.cdf(start), law.sf(start) - law.sf(end))
            if isinstance(variable, Categorical):
                inside = self._masses(variable).sum()
        if self.kind == "lognormal" and law.median() > high and low <= self.parameters["mean"] <= high:
            return (
                "a lognormal's mean and sd are those of the natural logarithm, and these put most of it above "
                f"{high:g}. For a median of {self.parameters['mean']:g}, write mean = "
                f"{math.log(max(self.parameters['mean'], 1e-300)):.3g}."
            )
        if not inside >= _LEAST_INSIDE:
            return f"almost none of this distribution lies between {low:g} and {high:g}. Check its units."
        return None


def _ends(variable: Variable) -> tuple[float, float]:
    if isinstance(variable, Range):
        return variable.low, variable.high
    numbers = [float(value) for value in variable.values]
    return min(numbers), max(numbers)


class _PackedSample(Options):
    file: StrictStr
    variables: list[StrictStr]
    codes: StrictStr
    left_out: StrictInt = 0


@dataclass(frozen=True)
class RoadSample:
    """Rows seen on the road, each as likely as the next. They need not have every variable."""

    file: str
    variables: tuple[str, ...]
    packed: bytes = field(repr=False)
    #: How many rows lay outside the space.
    left_out: int = 0

    @classmethod
    def of(cls, file: str, variables: tuple[str, ...], codes: Floats, left_out: int = 0) -> Self:
        return cls(file, variables, codes.astype("<f8").tobytes(), left_out)

    @classmethod
    def from_dict(cls, content: Mapping[str, Any] | str, place: str) -> Self:
        if isinstance(content, str):
            raise InputError(f"{place}: only a space file can name a table. Write the space to one.")
        section = _PackedSample.parse(content, place)
        try:
            sample = cls(
                section.file, tuple(section.variables), base64.b64decode(section.codes), section.left_out
            )
            sample.codes[0]
        except (ValueError, IndexError):
            raise InputError(
                f'{place}: is damaged. Name a table instead, as in sample = "drives.csv".'
            ) from None
        return sample

    def to_dict(self) -> dict[str, Any]:
        """With the rows themselves, so that results outlast the file."""
        codes = base64.b64encode(self.packed).decode()
        return {
            "file": self.file,
            "variables": list(self.variables),
            "codes": codes,
            "left_out": self.left_out,
        }

    @property
    def codes(self) -> Floats:
        """One row for each seen, and one column for each of `variables`."""
        return np.frombuffer(self.packed, "<f8").reshape(-1, len(self.variables))
