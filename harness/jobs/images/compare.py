"""`hairpin images compare`: selectors side by side, on images whose labels are all known."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from ....scenarios.errors import InputError
from ....selectors.images.diversity import geometric_diversity
from ....selectors.images.pool import UNLABELLED, Ids
from ...backends.image.labels import NO_FAULT, Labels
from ...budget import whole_number
from ...output.writing import REPORT_NAME, write_csv
from ...results.statistics import LEVEL, holm
from ...store.store import holds_results
from ..setup import Names, names
from .faults import group
from .methods import Round, Turn, choose_contenders, take_turns
from .page import write_comparison_page
from .results import SelectorComparison
from .saving import TABLES, guarded_tables, job, provenance
from .subject import ImageInputs, PathLike, Subject

DEFAULT_METHODS = "scout,gini,maxp,ats,random"
_METRICS = ("faults", "fdr", "mispredictions", "diversity", "seconds")


def compare_selectors(
    inputs: ImageInputs,
    labels: PathLike,
    budget: int | str | Sequence[int],
    *,
    methods: Names = DEFAULT_METHODS,
    repetitions: int = 10,
    exclude: PathLike | None = None,
    seed: int = 0,
    config: PathLike | None = None,
    out: PathLike | None = None,
) -> SelectorComparison:
    """The labels score the selections; no selector sees them. A column `fault` beside them gives the faults."""
    contenders, budgets = choose_contenders(methods, config), _budgets(budget)
    whole_number(repetitions, "--repetitions", 1)
    whole_number(seed, "--seed", 0, 2**31 - 1)
    flags: dict[str, Any] = {
        "labels": labels,
        "budget": budgets,
        "methods": names(methods),
        "repetitions": repetitions,
    }
    flags = asdict(inputs) | flags | {"exclude": exclude, "config": config, "seed": seed}
    with guarded_tables(out, job("compare", *flags.values()), REPORT_NAME) as folder:
        if folder is not None and holds_results(folder):
            raise InputError(
                f"--out {folder}: holds other results, whose report would be lost. Name another folder."
            )
        subject = Subject(inputs)
        round_ = Round.of(subject, exclude)
        truth = subject.all_labels(labels, round_.open_rows)
        subject.features()  # which the diversity needs, whatever the methods
        chosen = list(take_turns(contenders, round_, budgets, repetitions, seed))
        result = _scored(chosen, round_, truth, seed, folder)
        if folder is not None:
            for name in TABLES:
                write_csv(getattr(result, name), folder / f"{name}.csv")
            write_comparison_page(result, folder / REPORT_NAME, provenance(["compare"], flags))
    return result


def _scored(
    chosen: list[Turn], round_: Round, truth: Labels, seed: int, folder: Path | None
) -> SelectorComparison:
    subject = round_.subject
    faults = _faults(subject, truth, seed)
    total = len(set(faults[round_.open_rows].tolist()) - {NO_FAULT})
    found = [set(faults[turn.rows].tolist()) - {NO_FAULT} for turn in chosen]

    runs = pd.DataFrame(chosen).drop(columns="rows")
    runs["faults"] = list(map(len, found))
    runs["fdr"] = runs["faults"] / np.minimum(runs["budget"], total or math.nan)
    runs["mispredictions"] = [(truth.classes != subject.predicted)[turn.rows].sum() for turn in chosen]
    runs["diversity"] = geometric_diversity(subject.features(), [turn.rows for turn in chosen])
    cells = runs.groupby(["budget", "method"], sort=False)
    summary = cells[list(_METRICS)].mean().join(cells["fdr"].agg(fdr_min="min", fdr_max="max", fdr_sd="std"))
    summary["overlap"] = cells["faults"].agg(lambda own: _overlap([found[row] for row in own.index]))
    return SelectorComparison(
        runs, summary.reset_index(), paired_tests(runs, ("faults", "diversity")), total, folder
    )


def _budgets(given: int | str | Sequence[int]) -> list[int]:
    parts = names(given) if isinstance(given, str) else np.atleast_1d(given).tolist()
    if not parts or not all(str(part).isdecimal() for part in parts):
        raise InputError(f"--budget {given}: must be a number of images, or several such as 100,300,500.")
    return sorted({whole_number(int(part), "--budget", 1) for part in parts})


def _faults(subject: Subject, truth: Labels, seed: int) -> Ids:
    wrong = (truth.classes != UNLABELLED) & (truth.classes != subject.predicted)
    if truth.faults is not None:
        if (stray := int(((truth.faults != NO_FAULT) & ~wrong).sum())) > 0.01 * wrong.sum():
            raise InputError(
                f"--labels: gives a fault to {stray:,} images that the model gets right. "
                "Use the faults of this very model, or remove the column 'fault'."
            )
        return np.where(wrong, truth.faults, NO_FAULT)
    faults = np.full(len(wrong), NO_FAULT)
    mistakes = subject.ids[wrong], truth.classes[wrong], subject.predicted[wrong]
    faults[wrong], _ = group(subject.matcher, *mistakes, subject.inputs.features, seed)
    return faults


def _overlap(found: list[set[int]]) -> float:
    """The mean Jaccard index of the faults that two repetitions find."""
    shares = [len(a & b) / len(a | b) if a | b else 1.0 for a, b in combinations(found, 2)]
    return float(np.mean(shares)) if shares else math.nan


def paired_tests(runs: pd.DataFrame, metrics: Sequence[str]) -> pd.DataFrame:
    """Paired by budget and repetition, with Holm's correction within each metric.

    Two methods that draw no random numbers give one pair for each budget, however often they are repeated.
    """
    rows = []
    for metric in metrics:
        scores = runs.pivot(index=["budget", "repetition"], columns="method", values=metric).dropna()
        tests = []
        for a, b in combinations(scores.mean().sort_values(ascending=False, kind="stable").index, 2):
            both = scores[[a, b]]
            varies = both.groupby("budget").transform("nunique").max(axis=1).to_numpy() > 1
            differences = (both[a] - both[b])[varies | (both.index.get_level_values("repetition") == 0)]
            p = stats.wilcoxon(differences).pvalue if len(differences) > 1 and differences.any() else 1.0
            tests.append((float(p), a, b, float((both[a] - both[b]).mean()), len(differences)))
        tests.sort()
        for (p, *facts), corrected in zip(tests, holm([test[0] for test in tests]).tolist(), strict=True):
            rows.append((metric, *facts, p, corrected, corrected < LEVEL))
    return pd.DataFrame(rows, columns=["metric", "a", "b", "difference", "n", "p", "p_holm", "significant"])
