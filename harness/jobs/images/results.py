"""What the image commands return."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from ...backends.image.labels import NO_FAULT
from ...budget import counted

Grouping = Literal["clusters", "confusions"]


@dataclass(frozen=True)
class Faults:
    #: A row per labelled image: id, file, label, predicted, and fault (missing if right, -1 if in no cluster).
    table: pd.DataFrame
    grouping: Grouping
    unlabelled: int
    caution: str | None
    #: The Pareto front, for a selection made with deepgd.
    front: pd.DataFrame | None = None
    report: Path | None = None

    @property
    def mistakes(self) -> pd.DataFrame:
        return self.table[self.table["fault"].notna()]

    @property
    def faults(self) -> pd.DataFrame:
        """A row per fault, largest first: its size, its commonest confusion, and the ids of its images."""
        rows = []
        for fault, members in self.mistakes[self.mistakes["fault"] != NO_FAULT].groupby("fault"):
            confusions = members.value_counts(["label", "predicted"])
            rows.append(
                (fault, len(members), *confusions.index[0], confusions.iloc[0], members["id"].tolist())
            )
        return pd.DataFrame(rows, columns=["fault", "images", "label", "predicted", "so_confused", "ids"])

    @property
    def unclustered(self) -> int:
        return int((self.mistakes["fault"] == NO_FAULT).sum())

    @property
    def headline(self) -> str:
        text = (
            f"The model is wrong on {len(self.mistakes):,} of {counted(len(self.table), 'labelled image')}."
        )
        if len(self.mistakes):
            how = "by look and confusion" if self.grouping == "clusters" else "by the classes confused"
            text += f" Grouped {how}, that is {counted(len(self.faults), 'fault')}"
            text += f", and {counted(self.unclustered, 'image')} in no group." if self.unclustered else "."
        return text + (f" Not labelled yet: {self.unlabelled:,}." if self.unlabelled else "")

    def to_json(self) -> dict[str, Any]:
        return {
            "labelled": len(self.table),
            "unlabelled": self.unlabelled,
            "mispredictions": len(self.mistakes),
            "faults": len(self.faults),
            "unclustered": self.unclustered,
            "grouping": self.grouping,
            "groups": self.faults.to_dict("records"),
            "caution": self.caution,
            "report": self.report,
        }


@dataclass(frozen=True)
class SelectorComparison:
    #: A row per method, budget and repetition: faults, fdr, mispredictions, diversity, seconds.
    runs: pd.DataFrame
    #: A row per budget and method: means, the spread of fdr, and the overlap of the faults between repetitions.
    summary: pd.DataFrame
    #: Wilcoxon's signed-rank test for each two methods, on faults and on diversity.
    pairs: pd.DataFrame
    total_faults: int
    out: Path | None

    def to_json(self) -> dict[str, Any]:
        tables = {name: getattr(self, name).to_dict("records") for name in ("summary", "pairs", "runs")}
        return {"total_faults": self.total_faults, **tables, "out": self.out}
