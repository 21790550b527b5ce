"""From each variable's estimated effect to what can be said of it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

import numpy as np
from scipy.stats import false_discovery_control

from ...scenarios.space import Space
from ...scenarios.variables import Variable
from .dataset import MARGIN, VERDICT, Dataset, association, rounded, shortlisted
from .estimates import Effect, EffectModel, Estimate
from .relevance import Relevance

Finding = Literal["cause", "possible", "margin", "entangled", "bystander", "none"]

_FALSE_DISCOVERY_RATE = 0.05
_ASSOCIATION_LEVEL = 0.01
# An interval that reaches this far leaves the variable undecided.
_LARGE_EFFECT = 0.25
_CLEAR_Z, _CLEAR_LIKELIHOOD_Z = 3.0, 4.0
_MOST_VARIABLES_RECONSIDERED = 24
_TWIN_STRENGTH = 0.97
# An estimate counts for nothing up to the first of these strengths of evidence, and in full from the second.
_NO_CREDIT_Z, _FULL_CREDIT_Z = 2.0, 4.0
_CREDIT_FOR_PREDICTING = 1.0


@dataclass(frozen=True)
class Cause:
    """How much likelier a violation is at the variable's worst value than at its safest, all else as tested."""

    variable: str
    effect: float  # the estimate, shrunk towards zero where the evidence is thin
    low: float
    high: float
    finding: Finding
    p_value: float
    margin_p_value: float
    worst: str
    safest: str
    goes_with: tuple[str, ...] = ()

    @property
    def matters(self) -> bool:
        return self.finding not in ("bystander", "none")

    @property
    def undecided(self) -> bool:
        return self.finding != "cause" and self.high >= _LARGE_EFFECT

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
        return asdict(self)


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
    judged |= dict(_second_opinions(space, model, data, judged))
    ranked = sorted(
        judged,
        key=lambda column: (
            -judged[column][0].effect,
            judged[column][0].finding != "cause",
            -judged[column][1],
        ),
    )
    causes = {column: judged[column][0] for column in ranked}
    return [
        cause if cause.matters else _explained_away(column, causes, model, data)
        for column, cause in causes.items()
    ]


def _discoveries(effects: Sequence[Effect], outcome: int, variables: int) -> list[bool]:
    p_values = [effect.estimates[outcome].p_value for effect in effects]
    adjusted = false_discovery_control(p_values + [1.0] * (variables - len(effects)))
    return [bool(p_value <= _FALSE_DISCOVERY_RATE) for p_value in adjusted[: len(effects)]]


def _judge(
    space: Space, model: EffectModel, effect: Effect, on_verdict: bool, on_margin: bool
) -> tuple[Cause, float]:
    """The cause, and the strength of the evidence for it."""
    verdict, margin = effect.estimates
    predicts = effect.column in model.predictors
    finding: Finding = "none"
    if verdict.low > 0:
        finding = "cause" if on_verdict or on_margin else "possible" if predicts else "none"
    elif on_margin:
        finding = "margin"
    shown, strength, rivals = verdict, max(verdict.z, margin.z), []
    if finding != "cause":
        rivals = [other for other in effect.companions if _are_rivals(model, effect.column, other)]
    if rivals:
        # Perhaps the tests show that this or a companion matters, and not which.
        jointly = model.effect(effect.column, rivals).estimates
        if (joint_strength := max(estimate.z for estimate in jointly)) >= _CLEAR_Z:
            shown, strength = jointly[VERDICT], joint_strength
            finding = "entangled" if finding == "none" else finding
    strength += _CREDIT_FOR_PREDICTING * predicts
    low, high = _interval(verdict, shown)
    variable = space.variables[effect.column]
    oriented = shown if shown.low > 0 or shown.z >= margin.z else margin
    cause = Cause(
        variable.name,
        float(np.clip(max(shown.value, 0.0) * _credit(strength), low, high)),
        low,
        high,
        finding,
        verdict.p_value,
        margin.p_value,
        _label(variable, oriented.worst),
        _label(variable, oriented.safest),
        tuple(space.names[column] for column in rivals) if finding == "entangled" else (),
    )
    return cause, strength


def _credit(strength: float) -> float:
    return min(max((strength - _NO_CREDIT_Z) / (_FULL_CREDIT_Z - _NO_CREDIT_Z), 0.0), 1.0)


def _second_opinions(
    space: Space, model: EffectModel, data: Dataset, judged: Mapping[int, tuple[Cause, float]]
) -> Iterator[tuple[int, tuple[Cause, float]]]:
    """A model's estimate for each variable that is undecided, as one is that a search has hardly varied."""
    if not any(cause.undecided for cause, _ in judged.values()) or np.ptp(data.outcomes[:, MARGIN]) == 0:
        return
    columns = sorted(judged, key=lambda column: -judged[column][1])[:_MOST_VARIABLES_RECONSIDERED]
    relevance = Relevance(space, replace(data, points=model.points), columns)
    # What only a model suggests never ranks above what the tests show.
    shown = [cause.effect for cause, _ in judged.values() if cause.finding == "cause"]
    ceiling = min(shown, default=1.0) * bool(data.failing.any())
    for column, (cause, strength) in judged.items():
        needed, variable = relevance.strengths.get(column, 0.0), space.variables[column]
        if not needed and cause.finding == "none":
            yield column, (replace(cause, effect=max(cause.low, 0.0)), strength)
        # Where the tests have ruled out a large effect, a model that overfits must not bring it back.
        elif needed and (cause.undecided or cause.finding == "margin"):
            rise, worst, safest = relevance.effect(column, model.levels[column].codes)
            effect = max(cause.effect, min(rise * _credit(needed - 0.5), ceiling, cause.high))
            if cause.finding == "none" and needed >= _CLEAR_LIKELIHOOD_Z:
                cause = replace(cause, worst=_label(variable, worst), safest=_label(variable, safest))
                cause = replace(cause, finding="possible" if ceiling else "margin")
            yield column, (replace(cause, effect=effect), max(strength, needed))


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


def _interval(estimate: Estimate, shown: Estimate) -> tuple[float, float]:
    """The worst value cannot be safer than the safest: an estimate below zero is chance, and lowers no upper end."""
    high = max(estimate.high - min(estimate.value, 0.0), shown.value)
    return estimate.low, min(high, 1.0)


def _explained_away(column: int, causes: dict[int, Cause], model: EffectModel, data: Dataset) -> Cause:
    """A variable without an effect of its own may still go with violations, through one that has."""
    cause, levels = causes[column], model.coarse[column]
    if twins := tuple(other.variable for other in causes.values() if cause.variable in other.goes_with):
        return replace(cause, finding="entangled", goes_with=twins)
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
