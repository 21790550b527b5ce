"""The picture of a calibration: recorded runs against their simulations."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import auc, roc_curve

from ...scenarios.variables import Floats
from ..simulator.agreement import Agreement
from ..simulator.recordings import DISTANCE
from .figures import colour, styled

_PASSED, _COLLIDED = colour(0), colour(3)


def draw_agreement(agreement: Agreement, title: str) -> Figure:
    with styled():
        figure = Figure(figsize=(9, 7.4), layout="constrained")
        figure.suptitle(title)
        (rates, ranking), (distances, durations) = figure.subplots(2, 2)
        _rates(rates, agreement)
        _ranking(ranking, agreement)
        _against_real(
            distances, agreement, DISTANCE, agreement.real.has_lead, "Least distance to the lead (m)"
        )
        _against_real(
            durations, agreement, "duration_s", agreement.real.measured["duration_s"] > 0, "Duration (s)"
        )
        return figure


def _rates(axes: Axes, agreement: Agreement) -> None:
    axes.set(
        title="Collisions behind a lead vehicle", xlabel="Target speed (km/h)", ylabel="Share of runs (%)"
    )
    rates = agreement.collision_rates()
    if rates.empty:
        return _nothing(axes, "No run has a lead vehicle")
    for position, (lead, own) in enumerate(rates.groupby("lead")):
        shade = colour(position + 1)
        axes.plot(
            own["speed_kmh"], 100 * own["real"], "o-", color=shade, label=f"{lead}, real", clip_on=False
        )
        simulated = 100 * own["simulated"]
        axes.plot(
            own["speed_kmh"], simulated, "s--", color=shade, mfc="white", label=f"{lead}, sim", clip_on=False
        )
    axes.set(ylim=(0, 100), xticks=rates["speed_kmh"].unique())
    axes.legend(frameon=False, loc="upper left")
    return None


def _ranking(axes: Axes, agreement: Agreement) -> None:
    axes.set(
        title="Ranking real collisions",
        xlabel="Share of passes flagged",
        ylabel="Share of collisions flagged",
    )
    collided = agreement.real.collided
    if collided.all() or not collided.any():
        return _nothing(axes, "Needs both collisions and passes")
    requirement = next(r for r in agreement.space.requirements if r.measure == DISTANCE)
    rivals = {"sim": agreement.risk(requirement), "is there a lead vehicle?": agreement.real.has_lead}
    for (name, risk), shade in zip(rivals.items(), (_PASSED, "#888888"), strict=True):
        false_alarms, hits, _ = roc_curve(collided, risk)
        axes.plot(false_alarms, hits, color=shade, label=f"{name} (AUC {auc(false_alarms, hits):.2f})")
    axes.legend(frameon=False, loc="lower right")
    return None


def _against_real(axes: Axes, agreement: Agreement, measure: str, shown: np.ndarray, title: str) -> None:
    axes.set(title=title, xlabel="Real", ylabel="Simulated, median over seeds")
    if not shown.any():
        return _nothing(axes, "Not recorded")
    real: Floats = agreement.real.measured[measure][shown]
    simulated, collided = (
        np.median(agreement.simulated[measure][shown], axis=1),
        agreement.real.collided[shown],
    )
    axes.axline((real.min(), real.min()), slope=1, color="#bbbbbb", linewidth=1, zorder=0)
    for chosen, shade, marker, name in (
        (~collided, _PASSED, "o", "passed"),
        (collided, _COLLIDED, "x", "collided"),
    ):
        axes.scatter(
            real[chosen],
            simulated[chosen],
            s=14,
            c=shade,
            marker=marker,
            alpha=0.55,
            label=f"real run {name}",
        )
    axes.legend(frameon=False, loc="upper left")
    return None


def _nothing(axes: Axes, reason: str) -> None:
    axes.text(0.5, 0.5, reason, ha="center", va="center", color="#555555", transform=axes.transAxes)
    axes.set(xticks=[], yticks=[])
