"""JUnit XML: a suite for each session, in which violations fail and errors are errors."""

from collections.abc import Mapping
from itertools import islice
from pathlib import Path
from xml.sax.saxutils import escape, quoteattr

import numpy as np
import pandas as pd

from ....scenarios.io.text import replacing
from ....scenarios.variables import Categorical, Value, Variable
from ...results.record import Record
from ..provenance import command
from .entries import ExportedTest, entries, only, origin, xml_text


def write_junit(record: Record, path: Path) -> None:
    """Written piece by piece, as a tree of a million cases would not fit in memory."""
    sessions = pd.MultiIndex.from_frame(record.sessions[["generator", "repetition"]])
    homes = sessions.get_indexer(pd.MultiIndex.from_frame(record.tests[["generator", "repetition"]]))
    record = only(record, np.argsort(homes, kind="stable"))
    statuses = record.tests["status"].to_numpy(object)
    durations = record.tests["duration_s"].to_numpy(float)
    cases, end = entries(record), 0
    properties = "".join(
        f"<property{_attributes({'name': name, 'value': value})}/>"
        for name, value in {"space": record.space.name, **origin(record)}.items()
        if value is not None
    )
    with replacing(path) as draft, draft.open("w", encoding="utf-8") as file:
        file.write('<?xml version="1.0" encoding="utf-8"?>\n')
        file.write(f"<testsuites{_attributes({'name': 'hairpin', **_totals(statuses, durations)})}>\n")
        for session, count in zip(sessions, np.bincount(homes, minlength=len(sessions)), strict=True):
            own, end = slice(end, end + count), end + count
            suite = {"name": "{}, repetition {}".format(*session), **_totals(statuses[own], durations[own])}
            file.write(f"  <testsuite{_attributes(suite | {'skipped': 0})}>\n")
            file.write(f"    <properties>{properties}</properties>\n")
            file.writelines(_case(entry, record) for entry in islice(cases, count))
            file.write("  </testsuite>\n")
        file.write("</testsuites>\n")


def _totals(statuses: np.ndarray, durations: np.ndarray) -> dict[str, object]:
    return {
        "tests": len(statuses),
        "failures": (statuses == "violation").sum(),
        "errors": (statuses == "error").sum(),
        "time": f"{np.nansum(durations):.3f}",
    }


def _case(entry: ExportedTest, record: Record) -> str:
    space = record.space
    lines = [f"{v.name} = {_with_label(entry.scenario[v.name], v)}" for v in space.variables]
    lines += ["", *(f"{name} = {value}" for name, value in entry.measures.items())]
    if record.plan is not None:
        lines += ["", command("replay", record.source, entry.test)]
    # CI services show a failure's text beside its message, and a pass's output on request.
    tag, verdict = "system-out", {}
    if entry.status == "violation":
        broken = ", ".join(space.broken(entry.measures))
        tag, verdict = "failure", {"message": "; ".join(entry.breaches(space)), "type": broken}
    elif entry.status == "error":
        tag, verdict = "error", {"message": entry.error or "", "type": "error"}
    text = escape(xml_text("\n".join(lines)), {"\r": "&#13;"})
    case = {
        "classname": f"{space.name}.{entry.generator}",
        "name": f"test {entry.test}",
        "time": f"{entry.duration_s or 0:.3f}",
    }
    return f"    <testcase{_attributes(case)}><{tag}{_attributes(verdict)}>{text}</{tag}></testcase>\n"


def _with_label(value: Value, variable: Variable) -> str:
    labelled = isinstance(variable, Categorical) and variable.label(value) != str(value)
    return f"{value} ({variable.label(value)})" if labelled else str(value)


def _attributes(values: Mapping[str, object]) -> str:
    return "".join(f" {name}={quoteattr(xml_text(value))}" for name, value in values.items())
