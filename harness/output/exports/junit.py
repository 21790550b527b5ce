"""JUnit XML that is green only where the gate is: a suite for each session, and a case for each run."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from xml.sax.saxutils import escape, quoteattr

import numpy as np
from numpy.typing import NDArray

from ....scenarios.io.text import replacing
from ....scenarios.requirements import vacuous_in
from ....scenarios.variables import Categorical, Value, Variable
from ...budget import counted
from ...results.gate import GREEN, VIOLATED, Gate
from ...results.record import Record
from ...results.regression import roles_in_gate
from ..provenance import command
from .entries import ExportedTest, entries, only, origin, xml_text

# GitLab ignores a file of 30 MB. Past the first size cases lose their text, and past the second they are only counted.
_BYTES_WITH_TEXT, _MOST_BYTES = 20_000_000, 28_000_000
_LONGEST_MESSAGE = 2000
_LONGEST_S = 1e9  # readers keep times as whole milliseconds
_KINDS = {"failure": "failing", "error": "spoilt", "skipped": "skipped", "flaky": "flaky", "pass": "passing"}
#: By what a run means to the gate: its kind of case, and what its message begins with. They get room in this order.
_ROLES = {
    "new": ("failure", ""),
    "error": ("error", ""),
    "unsettled": ("error", "may be new: "),
    "unmeasured": ("error", "lacks a measure that the old version gave. "),
    "allowed": ("skipped", "an error within --allow-errors: "),
    "invalid": ("skipped", "invalid: "),
    "old": ("skipped", "no new failure: "),
    "repeat": ("skipped", "another run of its scenario is the test: "),
    "retried": ("flaky", ""),
    "pass": ("pass", ""),
}


@dataclass
class _Suite:
    cases: list[tuple[tuple[int, int], bytes]] = field(default_factory=list)  # each with its place
    kinds: Counter[str] = field(default_factory=Counter)
    time_s: float = 0.0

    def add(self, kind: str, case: bytes, time_s: float = 0.0, place: tuple[int, int] = (0, 0)) -> None:
        self.cases.append((place, case))
        self.kinds[kind] += 1
        self.time_s += time_s


def write_junit(
    record: Record,
    path: Path,
    gate: Gate,
    is_one_test: bool = False,
    allowed_errors: float = 0.0,
    on_the_rate: tuple[int, str | None] = (GREEN, None),
) -> None:
    """With the runs that are in no count, which a gate sees too. `gate` is that of all tests, selected or not.

    `on_the_rate` is what an estimate's `--max-rate` decided, which can fail although every test passed.
    """
    facts = {"space": record.space.name, **origin(record)}
    properties = "".join(
        _element("property", {"name": n, "value": v}) for n, v in facts.items() if v is not None
    )
    suites, unlisted = _suites(
        record, allowed_errors > 0 and gate.accepts_errors(allowed_errors), 200 + len(properties.encode())
    )
    for kind, count in unlisted.items():
        name = f"{counted(count, f'more {_KINDS[kind]} test')}, which would make this file too large"
        suites["hairpin"].add(kind, _own_case(name, kind, "A CSV or JSON export holds them all."))
    code, reason = gate.decide(allowed_errors=allowed_errors)
    if code == GREEN:
        code, reason = on_the_rate
    kind = "failure" if code == VIOLATED else "error"
    if reason and not is_one_test and not any(suite.kinds[kind] for suite in suites.values()):
        suites["hairpin"].add(kind, _own_case("gate", kind, reason))

    with replacing(path) as draft, draft.open("wb") as file:
        totals = _attributes({"name": "hairpin", **_totals(list(suites.values()))})
        file.write(f'<?xml version="1.0" encoding="utf-8"?>\n<testsuites{totals}>\n'.encode())
        for name, suite in suites.items():
            own = {"name": name, **_totals([suite]), "skipped": suite.kinds["skipped"]}
            file.write(
                f"  <testsuite{_attributes(own)}>\n    <properties>{properties}</properties>\n".encode()
            )
            file.writelines(case for _, case in sorted(suite.cases))
            file.write(b"  </testsuite>\n")
        file.write(b"</testsuites>\n")


def _suites(record: Record, allows_errors: bool, suite_bytes: int) -> tuple[dict[str, _Suite], Counter[str]]:
    """By name, and how many cases of each kind found no room."""
    suites, unlisted, size = defaultdict[str, _Suite](_Suite), Counter[str](), 0
    parts = [(part, _roles(part, record, allows_errors)) for part in record.all_runs]
    for role, (kind, _) in _ROLES.items():
        for number, (part, roles) in enumerate(parts):
            rows = np.flatnonzero(roles == role)
            replay = command("replay", record.source) if record.plan and part is not record.aside else ""
            for done, entry in enumerate(entries(only(part, rows))):
                if size > _MOST_BYTES:
                    unlisted[kind] += len(rows) - done
                    break
                name = f"{entry.generator}, repetition {entry.repetition}"
                text = "\n".join(_lines(entry, record, replay)) if size < _BYTES_WITH_TEXT else ""
                time_s = min(max(entry.duration_s or 0.0, 0.0), _LONGEST_S)
                title = f"test {entry.test}" + " (past the budget)" * (part is record.late)
                about = {
                    "classname": f"{record.space.name}.{entry.generator}",
                    "name": title,
                    "time": f"{time_s:.3f}",
                }
                case = f"    {_element('testcase', about, ''.join(_results(entry, record, role, text)))}\n".encode()
                size += len(case) + suite_bytes * (name not in suites)
                suites[name].add(kind, case, time_s, (number, rows[done]))
    order = {"{}, repetition {}".format(*s): n for n, s in enumerate(record.sessions.itertuples(index=False))}
    return defaultdict(
        _Suite, sorted(suites.items(), key=lambda item: order.get(item[0], len(order)))
    ), unlisted


def _roles(part: Record, record: Record, allows_errors: bool) -> NDArray[np.str_]:
    status = part.tests["status"].to_numpy()
    if record.findings is None:
        breaking = (status == "violation") | part.breaks_gate
        roles = np.select([breaking, status == "error"], ["new", "error"], "pass")
    else:
        roles = roles_in_gate(part, record)
    retried = (part.details["tries"] > 1).to_numpy()
    return np.select(
        [(roles == "error") & allows_errors, roles != "pass", status == "invalid", retried],
        ["allowed", roles, "invalid", "retried"],
        "pass",
    )


def _results(entry: ExportedTest, record: Record, role: str, text: str) -> Iterator[str]:
    """CI services show a failure's text beside its message, and a pass's output on request."""
    (kind, opening), breaches, text = _ROLES[role], entry.breaches(record.space), _text(text)
    if kind == "failure":
        held = {True: ["avoidable"], False: ["not avoidable"], None: []}[entry.avoidable]
        message = "; ".join([*breaches.values(), *[f"mode {entry.mode}"] * bool(entry.mode), *held])
        yield _element(kind, {"message": message, "type": ", ".join(breaches)}, text)
    elif kind in ("error", "skipped"):
        message = opening + (entry.error or "; ".join(breaches.values()))
        yield _element(kind, {"message": message} | ({"type": role} if kind == "error" else {}), text)
    for message in entry.troubles:  # as Surefire marks the tries before the last
        trace = _element("stackTrace", {}, _text(message[:_LONGEST_MESSAGE]))
        yield _element(
            "flakyError" if kind == "flaky" else "rerunError", {"message": message, "type": "error"}, trace
        )
    if kind in ("flaky", "pass") and text:
        yield _element("system-out", {}, text)


def _lines(entry: ExportedTest, record: Record, replay: str) -> list[str]:
    lines = [f"{v.name} = {_with_label(entry.scenario[v.name], v)}" for v in record.space.variables]
    lines += [f"vacuous pass of {name}" for name in vacuous_in(record.space.requirements, entry.measures)]
    lines += ["", *(f"{name} = {value}" for name, value in entry.measures.items())]
    return lines + ["", f"{replay} {entry.test}"] * bool(replay)


def _own_case(name: str, kind: str, message: str) -> bytes:
    result = "" if kind in ("flaky", "pass") else _element(kind, {"message": message})
    return f"    {_element('testcase', {'classname': 'hairpin', 'name': name, 'time': 0}, result)}\n".encode()


def _totals(suites: Sequence[_Suite]) -> dict[str, object]:
    kinds = sum((suite.kinds for suite in suites), Counter[str]())
    time_s = sum(suite.time_s for suite in suites)
    return {
        "tests": kinds.total(),
        "failures": kinds["failure"],
        "errors": kinds["error"],
        "time": f"{time_s:.3f}",
    }


def _with_label(value: Value, variable: Variable) -> str:
    labelled = isinstance(variable, Categorical) and variable.label(value) != str(value)
    return f"{value} ({variable.label(value)})" if labelled else str(value)


def _element(tag: str, attributes: Mapping[str, object], content: str = "") -> str:
    return f"<{tag}{_attributes(attributes)}" + (f">{content}</{tag}>" if content else "/>")


def _attributes(values: Mapping[str, object]) -> str:
    return "".join(
        f" {name}={quoteattr(xml_text(value)[:_LONGEST_MESSAGE])}" for name, value in values.items()
    )


def _text(text: str) -> str:
    return escape(xml_text(text), {"\r": "&#13;"})
