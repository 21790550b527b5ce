"""The alternatives that the RBST paper lists, each beside the default, on real runs and on a planted cause."""

import json
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
from _common import HERE, compared, pylot_data
from scipy.stats import t as student
from subjects import planted_cause

SAMPLES = 200
VARIANTS: dict[str, dict[str, Any]] = {
    "default": {},
    **{name: {"discovery": name} for name in ("pc", "ges", "lingam")},
    "required": {},
    "experiments": {"experiments": 8},
    **{name: {"intervention": name} for name in ("uncertainty", "objective", "diversity", "adaptive")},
    **{name: {"effect": name} for name in ("ate", "att", "cate")},
    **{f"{name}-analytic": {"effect": name, "estimation": "analytic"} for name in ("ate", "att", "cate")},
    "hopeful": {"estimation": "analytic", "rank_by": "high"},
    "refute": {"refute": ["placebo", "subset"]},
}


def sessions_of(settings: dict[str, Any] | None, **options: Any) -> tuple[pd.DataFrame, float]:
    """Of `rbst` with these settings, or else of `random`: the sessions, and the processor's seconds per test."""
    with TemporaryDirectory() as folder:
        config = Path(folder, "variant.toml")
        lines = {"use": "random"} if settings is None else {"use": "rbst", "samples": SAMPLES, **settings}
        config.write_text(
            "[generators.variant]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in lines.items())
        )
        started = time.process_time()
        sessions = compared("variant", config=config, workers=1, **options).sessions
    return sessions.set_index("repetition"), (time.process_time() - started) / sessions["tests"].sum()


def compare_variants(known_causes: list[str], **options: Any) -> None:
    """A star marks a mean whose paired difference from the default has a 95% interval without zero."""
    variants = VARIANTS | {"required": {"required": known_causes}, "random": None}
    default: dict[str, pd.Series] = {}

    def row(name: str) -> list[str]:
        sessions, seconds = sessions_of(variants[name], **options)
        cells = [name]
        for metric in ("violations", "distinct"):
            gains = sessions[metric] - default.setdefault(metric, sessions[metric])
            differs = abs(gains.mean()) > student.ppf(0.975, len(gains) - 1) * gains.sem()
            cells.append(f"{sessions[metric].mean():.1f}{'*' * bool(differs)}")
        return [*cells, f"{1000 * seconds:.0f}"]

    print("\n| Variant | Violations | Distinct | Processor ms per test |\n| --- | --- | --- | --- |")
    for name in variants:
        print(f"| {' | '.join(row(name))} |", flush=True)


if __name__ == "__main__":
    # No variant is charged for an import.
    import causallearn.search.FCMBased.lingam
    import causallearn.search.ScoreBased.GES  # noqa: F401

    import hairpin.causal.discovery.refutation  # noqa: F401

    subjects = sys.argv[1:] or ["planted", "recorded"]
    if "planted" in subjects:
        compare_variants(
            sorted(planted_cause.CAUSES),
            backend=f"python:{HERE}/subjects/planted_cause.py:run",
            space=planted_cause.SPACE,
            tests=30,
            repetitions=10,
        )
    if "recorded" in subjects:
        data = pylot_data()
        compare_variants(
            [
                "vehicle_in_front",
                "vehicle_target_speed",
                "vehicle_in_front_two_wheeled",
                "road_type",
                "road_ID",
            ],
            backend=f"recorded:{data / 'runs.csv'}",
            prior=data / "prior.csv",
            budget="120m",
            repetitions=20,
        )
