"""From each variable's estimated effect to what can be said of it."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy.stats import false_discovery_control

from ...scenarios.space import Space
from ...scenarios.variables import Variable
from .dataset import MARGIN, VERDICT, Dataset, association, rounded, shortlisted
from .estimates import Effect, EffectModel, Estimate
from .relevance import Relevance

Finding = Literal["cause", "possible", "margin", "entangled", "bystander", "none"]

#: Stands for the worst and the safest value where the data show no direction.
NOT_KNOWN = "not known"
#: With fewer of a verdict, hardly any interval can leave zero out.
FEWEST_OF_A_VERDICT = 10

_FALSE_DISCOVERY_RATE = 0.05
_ASSOCIATION_LEVEL = 0.01
# An interval that reaches the second leaves the variable undecided. One that reaches the first is worth more runs.
_NOTABLE_EFFECT, _LARGE_EFFECT = 0.1, 0.25
_NARROW_INTERVAL, _WIDEST_WITH_A_SIZE = 0.3, 0.7
_CLEAR_Z, _SUPPORTING_Z = 3.0, 2.0
_CLEAR_LIKELIHOOD_Z, _OVERWHELMING_LIKELIHOOD_Z = 4.0, 9.0
# Bare verdicts can be fitted exactly, through the wrong variables too, and that inflates the likelihood.
_OVERWHELMING_FOR_BARE_VERDICTS = 20.0
# A model's bounds are widened by this factor, and then by this much.
_MODEL_ERROR_FACTOR, _MODEL_ERROR = 1.5, 0.05
# A model can fit a few flukes through any variable. It needs so many of each verdict, and must predict this well.
_FEWEST_TO_TRUST_A_MODEL, _LEAST_EXPLAINED = 5, 0.5
_MOST_VARIABLES_RECONSIDERED = 24
_FEW_SCENARIOS = 100
_TWIN_STRENGTH = 0.97
_CREDIT_FOR_PREDICTING = 1.0


@dataclass(frozen=True)
class Cause:
    """How much likelier a violation is at the variable's worst value than at its safest, all else as tested."""

    variable: str
    effect: float = 0.0  # the estimate; without `has_size`, only the interval's lower end
    low: float = 0.0
    high: float = 1.0
    finding: Finding = "none"
    p_value: float = 1.0
    margin_p_value: float = 1.0
    worst: str = NOT_KNOWN
    safest: str = NOT_KNOWN
    goes_with: tuple[str, ...] = ()

    @property
    def matters(self) -> bool:
        return self.finding not in ("bystander", "none")

    @property
    def is_shown(self) -> bool:
        """Whether it causes violations, or else one of those that it cannot be told from."""
        return self.finding == "cause" or (self.finding == "entangled" and self.effect > self.low)

    @property
    def has_size(self) -> bool:
        return self.is_shown and (self.finding == "entangled" or self.high - self.low <= _WIDEST_WITH_A_SIZE)

    @property
    def has_direction(self) -> bool:
        return self.worst != self.safest

    @property
    def undecided(self) -> bool:
        return not self.is_shown and self.high >= _LARGE_EFFECT

    @property
    def unsettled(self) -> bool:
        """Whether more runs would tell something worth knowing."""
        return self.high - self.low > (_NARROW_INTERVAL if self.finding == "cause" else _NOTABLE_EFFECT)

    def sized(self, estimate: float) -> "Cause":
        """With the estimate as its effect, if the interval and the finding support one."""
        cause = replace(self, effect=float(np.clip(estimate, self.low, self.high)))
        return cause if cause.has_size else replace(cause, effect=self.low)

    def directed(self, variable: Variable, codes: tuple[float, float] | None) -> "Cause":
        """With the worst and the safest of these codes, if there are any."""
        worst, safest = (_label(variable, code) for code in codes) if codes else (NOT_KNOWN, NOT_KNOWN)
        return self if worst == safest else replace(self, worst=worst, safest=safest)

    def interval(self) -> str:
        is_any = (self.effect, self.high) == (0, 1)
        return NOT_KNOWN if is_any else f"{percent(self.low)} to {percent(self.high)}"

    def describe(self) -> str:
        others = " and ".join(self.goes_with)
        return {
            "cause": "causes violations",
            "possible": "may cause violations",
            "margin": "moves the measure; not shown to cause violations",
            "entangled": f"cannot be told from {others}",
            "bystander": f"goes with {others}; no effect of its own shown",
            "none": "too few data to tell" if self.undecided else "no sign of an effect",
        }[self.finding]

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | ({} if self.has_direction else {"worst": None, "safest": None})


class _Judged(NamedTuple):
    cause: Cause
    strength: float  # of the evidence, as a normal deviate
    companions: tuple[int, ...]


def shown_causes(causes: Sequence[Cause]) -> list[list[Cause]]:
    """Each cause by itself, and then each group of variables of which the tests show only that one is a cause."""
    groups: list[set[str]] = []
    for cause in causes:
        if cause.finding == "entangled":
            names = {cause.variable, *cause.goes_with}
            joined = names.union(*(group for group in groups if group & names))
            groups = [*(group for group in groups if not group & names), joined]
    members = ([cause for cause in causes if cause.variable in group] for group in groups)
    return [[cause] for cause in causes if cause.finding == "cause"] + [
        group
        for group in members
        if any(cause.is_shown for cause in group) and all(cause.finding != "cause" for cause in group)
    ]


def either(group: Iterable[Cause]) -> str:
    return " or ".join(sorted(cause.variable for cause in group))


def ranked(causes: Iterable[Cause]) -> list[Cause]:
    """Strongest first. Equals keep their order."""
    return sorted(causes, key=lambda cause: (not cause.is_shown, -cause.effect, not cause.matters))


def percent(effect: float) -> str:
    """With two digits at least: where violations are rare, so are the effects small."""
    return f"{100 * effect:+.0f}%" if abs(effect) >= 0.0995 else f"{100 * effect:+.2g}%" if effect else "0"


def find_causes(space: Space, data: Dataset, seed: int, every_variable: bool = True) -> list[Cause]:
    """Strongest first. Without `every_variable`, only those that help to predict the outcome, which is quicker."""
    columns, data = shortlisted(space, data, seed)
    model = EffectModel(space, data, columns, seed)
    effects = [model.effect(column) for column in (model.varied if every_variable else model.predictors)]
    if not effects:
        return []
    clear = [_discoveries(effects, outcome, len(model.varied)) for outcome in (VERDICT, MARGIN)]
    judged = {
        effect.column: _judge(space, model, effect, on_verdict, on_margin)
        for effect, on_verdict, on_margin in zip(effects, *clear, strict=True)
    }
    judged = {column: _allowing_for_the_unseen(model, data, column, own) for column, own in judged.items()}
    judged |= dict(_second_opinions(space, model, data, judged))
    causes = {column: judged[column].cause for column in sorted(judged, key=lambda c: -judged[c].strength)}
    return ranked(
        cause if cause.matters else _explained_away(column, causes, model, data)
        for column, cause in causes.items()
    )


def _discoveries(effects: Sequence[Effect], outcome: int, variables: int) -> list[bool]:
    p_values = [effect.estimates[outcome].p_value for effect in effects]
    adjusted = false_discovery_control(p_values + [1.0] * (variables - len(effects)))
    return [bool(p_value <= _FALSE_DISCOVERY_RATE) for p_value in adjusted[: len(effects)]]


def _judge(space: Space, model: EffectModel, effect: Effect, on_verdict: bool, on_margin: bool) -> _Judged:
    verdict, margin = estimates = effect.estimates
    predicts = effect.column in model.predictors
    finding: Finding = "none"
    if copies := model.copies(effect.column):  # whatever seems to tell them apart is the forests' error
        verdict = replace(verdict, low=0.0)
    elif verdict.low > 0:
        finding = "cause" if on_verdict or on_margin else "possible" if predicts else "none"
    elif on_margin:
        finding = "margin"
    rivals = [c for c in effect.companions if c in copies or _are_rivals(model, effect.column, c)]
    if rivals and finding != "cause":
        # Perhaps the tests show that this or a companion matters, and not which.
        jointly = model.effect(effect.column, rivals).estimates
        if max(estimate.z for estimate in jointly) >= _CLEAR_Z:
            estimates, finding = jointly, "entangled" if finding == "none" else finding
    shown = estimates[VERDICT] if finding == "entangled" else verdict
    # The worst value cannot be safer than the safest: an estimate below zero is chance, and lowers no upper end.
    high = max(verdict.high - min(verdict.value, 0.0), estimates[VERDICT].high)
    cause = Cause(
        space.names[effect.column],
        low=max(verdict.low, 0.0),
        high=min(high, 1.0),
        finding=finding,
        p_value=verdict.p_value,
        margin_p_value=margin.p_value,
        goes_with=tuple(space.names[column] for column in rivals) if finding == "entangled" else (),
    ).sized(shown.value if shown.low > 0 else 0.0)
    cause = cause.directed(space.variables[effect.column], _direction(cause, *estimates))
    strength = max(estimate.z for estimate in estimates) + _CREDIT_FOR_PREDICTING * predicts
    return _Judged(cause, strength, effect.companions)


def _direction(cause: Cause, verdict: Estimate, margin: Estimate) -> tuple[float, float] | None:
    """There is none where the worse value depends on other variables."""
    # Only where all verdicts agree, for else the margin's worst value would be taken for the verdict's.
    if cause.finding == "margin" and margin.direction_z >= _CLEAR_Z and not verdict.z:
        return margin.worst, margin.safest
    is_clear = max(verdict.direction_z, margin.direction_z) >= _CLEAR_Z
    if cause.is_shown and is_clear and verdict.direction_z >= _SUPPORTING_Z:
        return verdict.worst, verdict.safest
    return None


def _allowing_for_the_unseen(model: EffectModel, data: Dataset, column: int, judged: _Judged) -> _Judged:
    """An estimate counts only the effect that the forests have learnt, so its upper end is raised."""
    # What they cannot predict may be noise. With few tests it may as well be this variable, acting with others.
    high = judged.cause.high + model.prediction_error() * min(_FEW_SCENARIOS / len(data.points), 1.0)
    verdicts = data.outcomes[:, VERDICT]
    rarer = min(verdicts > 0, verdicts < 1, key=np.count_nonzero)
    if rarer.sum() < FEWEST_OF_A_VERDICT:
        # So few cannot show where more lie (the rule of three). All might lie at one of the variable's levels.
        share = float((data.weights[rarer].sum() + 3) / data.weights.sum())
        high = max(high, share * len(model.levels[column].codes))
    return judged._replace(cause=replace(judged.cause, high=min(high, 1.0)).sized(judged.cause.effect))


def _second_opinions(
    space: Space, model: EffectModel, data: Dataset, judged: Mapping[int, _Judged]
) -> Iterator[tuple[int, _Judged]]:
    """The estimates see a variable only where the search varied it. A model speaks for the other tests too."""
    if not any(own.cause.unsettled for own in judged.values()) or np.ptp(data.outcomes[:, MARGIN]) == 0:
        return
    columns = sorted(judged, key=lambda column: -judged[column].strength)[:_MOST_VARIABLES_RECONSIDERED]
    relevance = Relevance(space, replace(data, points=model.points), columns)
    has_margins = len(np.unique(data.outcomes[:, MARGIN])) > 2
    overwhelming = _OVERWHELMING_LIKELIHOOD_Z if has_margins else _OVERWHELMING_FOR_BARE_VERDICTS
    fits = relevance.explained >= _LEAST_EXPLAINED
    is_trusted = fits and min(data.failing.sum(), (~data.failing).sum()) >= _FEWEST_TO_TRUST_A_MODEL
    for column, needed in relevance.strengths.items():
        (cause, strength, companions), predicted = judged[column], relevance.prediction(column)
        factor = _MODEL_ERROR_FACTOR if cause.finding != "cause" and needed >= _CLEAR_LIKELIHOOD_Z else 1.0
        high = min(predicted.effect * factor, predicted.high) + _MODEL_ERROR * (
            predicted.effect > _MODEL_ERROR
        )
        cause = replace(cause, high=min(max(cause.high, high), 1.0)).sized(cause.effect)
        low = predicted.low / _MODEL_ERROR_FACTOR - _MODEL_ERROR
        if needed >= overwhelming and low > 0 and is_trusted and column in model.predictors:
            copies = model.copies(column)
            rivals = [c for c in companions if c in copies or relevance.lead(column, c) < _CLEAR_LIKELIHOOD_Z]
            if not rivals or cause.finding == "cause":
                high = min(cause.high, predicted.high * _MODEL_ERROR_FACTOR + _MODEL_ERROR)
                low = max(low, min(cause.low, predicted.effect))
                cause = replace(cause, finding="cause", low=low, high=high, goes_with=())
            else:
                names = dict.fromkeys([*cause.goes_with, *(space.names[rival] for rival in rivals)])
                cause = replace(cause, finding="entangled", goes_with=tuple(names))
            is_narrow = not judged[column].cause.unsettled and cause.finding == judged[column].cause.finding
            cause = cause.sized(cause.effect if is_narrow else predicted.effect)
            cause = cause.directed(space.variables[column], predicted.direction)
        elif fits and needed >= _CLEAR_LIKELIHOOD_Z and cause.finding == "none" and cause.undecided:
            cause = replace(cause, finding="possible" if data.failing.any() else "margin")
        yield column, _Judged(cause, max(strength, needed), companions)


def _are_rivals(model: EffectModel, column: int, other: int) -> bool:
    """Whether `other` may have made way for this one among the predictors, or is all but a copy of it."""
    if column in model.predictors and other not in model.predictors:
        return True
    twins = association(model.coarse[column], model.coarse[other])[0] >= _TWIN_STRENGTH
    return twins and bool({column, other} & {*model.predictors})


def _label(variable: Variable, code: float) -> str:
    if variable.size == math.inf:
        return f"about {rounded(variable, code, 2):g}"
    return variable.label(variable.value(code))


def _explained_away(column: int, causes: dict[int, Cause], model: EffectModel, data: Dataset) -> Cause:
    """A variable without an effect of its own may still go with violations, through one that has."""
    cause, levels = causes[column], model.coarse[column]
    if twins := tuple(other.variable for other in causes.values() if cause.variable in other.goes_with):
        reach = max(other.high for other in causes.values() if other.variable in twins)
        return replace(cause, finding="entangled", goes_with=twins, high=max(cause.high, reach))
    if (
        column in model.predictors
        or association(levels, data.failing.astype(np.intp))[1] > _ASSOCIATION_LEVEL
    ):
        return cause
    ties = [
        (*association(levels, model.coarse[c]), other.variable)
        for c, other in causes.items()
        if other.matters
    ]
    ties = [tie for tie in ties if tie[1] <= _ASSOCIATION_LEVEL]
    return replace(cause, finding="bystander", goes_with=(max(ties)[2],)) if ties else cause
