"""Why a set of tests failed: the causes, the failure modes, and what the tests are too few to say."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import networkx as nx
import numpy as np
from threadpoolctl import threadpool_limits

from ..scenarios.space import Space
from ..scenarios.variables import Flags, Floats
from .effects.causes import FEWEST_OF_A_VERDICT, Cause, either, find_causes, shown_causes
from .effects.dataset import (
    MOST_SCENARIOS,
    MOST_VARIABLES,
    SHORTLIST,
    VERDICT,
    Dataset,
    different_rows,
    gather,
)
from .effects.settling import FurtherRuns, Settling
from .modes import FailureMode, failure_modes

FEWEST_SCENARIOS = 12
_ANY = "any requirement"
_SCENARIOS_PER_VARIABLE = 4
_MOST_SCENARIOS_PER_REQUIREMENT = 1000


@dataclass(frozen=True)
class Explanation:
    space: Space = field(repr=False)
    tests: int
    violations: int
    causes: tuple[Cause, ...] = ()  # of any violation: every variable that varied, strongest first
    by_requirement: Mapping[str, tuple[Cause, ...]] = field(default_factory=dict)  # those that matter
    modes: tuple[FailureMode, ...] = ()
    notes: tuple[str, ...] = ()
    enough_data: bool = False
    further_runs: int = 0  # those beyond the tests that the effects rest on

    effect_label = "Rise in the chance of a violation, from the safest value to the worst, all else as tested"

    def headline(self) -> str:
        found = f"{self.violations:,} of {self.tests:,} tests violate"
        if not self.tests:
            return "There is no test to explain."
        if not self.violations:
            return f"None of the {self.tests:,} tests violates." if self.tests > 1 else "The one test passes."
        if "" not in self.effects:
            own = {name: [*map(either, shown_causes(causes))] for name, causes in self.effects.items()}
            if parts := [f"For {name}: {_listed(names)}." for name, names in own.items() if names]:
                return f"{found}. The causes go by requirement. {' '.join(parts)}"
        if groups := shown_causes(self.causes):
            names = [*map(either, groups)]
            perhaps = [cause.variable for cause in self.causes if cause.finding == "possible"]
            listed = f"{', '.join(names[:-1])}, and {names[-1]}" if len(groups[-1]) > 1 else _listed(names)
            shown = f"The causes are {listed}." if len(names) > 1 else f"The cause is {names[0]}."
            return f"{found}. {shown}" + (f" The signs also point to {_listed(perhaps)}." if perhaps else "")
        if names := self.variables_that_matter:
            return f"{found}. No cause is certain; the signs point to {_listed(names)}."
        return f"{found}. " + (
            "No variable shows an effect." if self.enough_data else "They are too few to say why."
        )

    @cached_property
    def effects(self) -> dict[str, tuple[Cause, ...]]:
        """The tables to show: one for each broken requirement, by its name, or a single one with no name."""
        tables = {name: causes for name, causes in self.by_requirement.items() if causes}
        overall = tuple(cause for cause in self.causes if cause.matters)
        if not tables or list(self.by_requirement.values()) == [overall]:
            return {"": self.causes}
        named = {cause.variable for causes in tables.values() for cause in causes}
        others = tuple(cause for cause in overall if cause.variable not in named)
        return tables | ({_ANY: others} if others else {})

    @property
    def variables_that_matter(self) -> list[str]:
        """Strongest first."""
        causes = [cause for table in self.effects.values() for cause in table if cause.matters]
        if len(self.effects) > 1:
            causes.sort(key=lambda cause: (not cause.is_shown, -cause.effect))
        return list(dict.fromkeys(cause.variable for cause in causes))

    @property
    def idle(self) -> list[str]:
        """The variables that no table of effects has."""
        named = {cause.variable for table in self.effects.values() for cause in table}
        return [cause.variable for cause in self.causes if cause.variable not in named]

    @cached_property
    def graph(self) -> nx.DiGraph:
        """Nodes are (kind, name): a "variable" points to a "requirement", or to a variable that it goes with."""
        graph = nx.DiGraph()
        for requirement, causes in {**self.by_requirement, **self.effects}.items():
            if not requirement:
                continue
            graph.add_node(("requirement", requirement))
            for cause in causes:
                graph.add_edge(("variable", cause.variable), ("requirement", requirement), cause=cause)
        for cause in self.causes:
            for other in cause.goes_with:
                if ("variable", cause.variable) not in graph and ("variable", other) in graph:
                    graph.add_edge(("variable", cause.variable), ("variable", other), cause=cause)
        return graph

    def to_json(self) -> dict[str, Any]:
        return {
            "tests": self.tests,
            "violations": self.violations,
            "enough_data": self.enough_data,
            "further_runs": self.further_runs,
            "causes": [cause.to_json() for cause in self.causes],
            "by_requirement": {
                name: [cause.to_json() for cause in causes] for name, causes in self.by_requirement.items()
            },
            "modes": [mode.to_json() for mode in self.modes],
            "notes": list(self.notes),
        }

    @classmethod
    def without_modes(cls, space: Space, content: Mapping[str, Any]) -> "Explanation":
        """From what `to_json` gave."""

        def causes(rows: Sequence[dict[str, Any]]) -> tuple[Cause, ...]:
            given = ({key: value for key, value in row.items() if value is not None} for row in rows)
            return tuple(replace(Cause(**row), goes_with=tuple(row["goes_with"])) for row in given)

        return cls(
            space,
            **{key: content[key] for key in ("tests", "violations", "enough_data", "further_runs")},
            causes=causes(content["causes"]),
            by_requirement={name: causes(rows) for name, rows in content["by_requirement"].items()},
            notes=tuple(content["notes"]),
        )


def judged_rows(points: Floats, margins: Floats) -> Flags:
    """The runs inside the space that have a verdict."""
    has_verdict = (margins <= 0).any(axis=1) | ~np.isnan(margins).any(axis=1)
    return np.asarray(has_verdict & ~np.isnan(points).any(axis=1))


def explain_runs(
    space: Space,
    points: Floats,
    margins: Floats,
    usable: Flags | None = None,
    seed: int = 0,
    modes: Sequence[FailureMode] | None = None,
    further: FurtherRuns | None = None,
) -> Explanation:
    """`margins` has a column per targeted requirement. Rows that are not `usable` are errors of the rig.

    `modes` are those of the same runs, from a caller who knows more of them, such as their signatures.
    Where the tests leave effects open, `further` runs measure them.
    """
    usable = np.ones(len(points), dtype=bool) if usable is None else usable
    kept = usable & judged_rows(points, margins)
    outside = usable & np.isnan(points).any(axis=1)
    notes = [
        f"Set aside: {rows.sum():,} of {len(rows):,} tests, {reason}."
        for rows, reason in (
            (~kept & ~outside, "which gave no verdict"),
            (outside, "which lie outside the space"),
        )
        if rows.any()
    ]
    modes = tuple(failure_modes(space, points, margins, kept) if modes is None else modes)
    points, margins = points[kept], margins[kept]
    violated = (margins <= 0).any(axis=1)
    counts = len(points), int(violated.sum())
    runs = points, margins
    if further is not None:
        sample_points, sample_margins = further.even_sample()
        runs = np.vstack([points, sample_points]), np.vstack([margins, sample_margins])
    scenarios = len(different_rows(runs[0])[0])
    causes, by_requirement, data = _effects(space, *runs, seed, further) if scenarios else ((), {}, None)
    used = 0 if further is None else len(further)
    if data is None or (scenarios < FEWEST_SCENARIOS and not causes):
        shortage = (
            f"Too few data: causes need {FEWEST_SCENARIOS} different scenarios, and these are {scenarios}."
        )
        return Explanation(space, *counts, modes=modes, notes=(shortage, *notes))

    shortage = _shortage(scenarios, int((data.outcomes[:, VERDICT] > 0).sum()), data.failing, len(causes))
    if used:
        shortage = shortage if any(cause.undecided for cause in causes) else ""
        notes.append(f"The effects also rest on {used:,} further runs, which are in no count.")
    settled = {cause.variable for own in by_requirement.values() for cause in own if cause.is_shown}
    cautions = _cautions(space, causes, settled, scenarios, bool(shortage))
    notes = [*[shortage] * bool(shortage), *notes, *cautions]
    return Explanation(space, *counts, causes, by_requirement, modes, tuple(notes), not shortage, used)


def _effects(
    space: Space, points: Floats, margins: Floats, seed: int, further: FurtherRuns | None
) -> tuple[tuple[Cause, ...], dict[str, tuple[Cause, ...]], Dataset]:
    """The causes of any violation, those that matter to each requirement, and the scenarios that showed them."""
    data = gather(points, margins, seed)
    with threadpool_limits(1):  # the matrices are small
        causes = find_causes(space, data, seed) if len(data.points) >= FEWEST_SCENARIOS else []
        own = dict(_by_requirement(space, points, margins, causes, seed))
    if further is not None and (margins <= 0).any():
        settling = Settling(space, data, causes, further, seed)
        causes = settling.causes(causes, tuple(range(len(space.targets))))
        for place, requirement in enumerate(space.targets):
            found = (
                settling.causes(own.get(requirement.name, ()), (place,)) if len(space.targets) > 1 else causes
            )
            if requirement.name in own or any(cause.matters for cause in found):
                own[requirement.name] = found
    return tuple(causes), {name: tuple(c for c in found if c.matters) for name, found in own.items()}, data


def _by_requirement(
    space: Space, points: Floats, margins: Floats, causes: Sequence[Cause], seed: int
) -> Iterator[tuple[str, Sequence[Cause]]]:
    for requirement, own in zip(space.targets, margins.T, strict=True):
        found, known = causes, ~np.isnan(own)
        if len(space.targets) > 1:
            if not (own <= 0).any():
                continue
            if (margins <= 0).any(axis=0).sum() == 1:  # the causes of any violation are its own
                yield requirement.name, causes
                continue
            data = gather(points[known], own[known, np.newaxis], seed, _MOST_SCENARIOS_PER_REQUIREMENT)
            enough = len(data.points) >= FEWEST_SCENARIOS
            found = find_causes(space, data, seed, every_variable=False) if enough else []
        yield requirement.name, found


def _shortage(scenarios: int, violating: int, failing: Flags, variables: int) -> str:
    passing = int((~failing).sum())
    if not violating:
        return "There is no violation to explain. A variable can only be shown to move the measure."
    for count, verdict in ((violating, "violating"), (passing, "passing")):
        if count < FEWEST_OF_A_VERDICT:
            return (
                f"Too few data: an effect on the verdict needs about {FEWEST_OF_A_VERDICT} different {verdict} "
                f"scenarios to show, and these are {count}. Causes may be missing."
            )
    if scenarios < _SCENARIOS_PER_VARIABLE * variables:
        return (
            f"Too few data: {variables} variables need about {_SCENARIOS_PER_VARIABLE * variables} different "
            f"scenarios, and these are {scenarios}. Causes may be missing."
        )
    return ""


def _cautions(
    space: Space, causes: Sequence[Cause], settled: set[str], scenarios: int, short: bool
) -> Iterator[str]:
    """`settled` are the variables that are shown to break some requirement."""
    if scenarios > MOST_SCENARIOS:
        yield (
            f"The effects come from a weighted sample of {MOST_SCENARIOS:,} of the {scenarios:,} different "
            "scenarios. The modes count every test."
        )
    varied = {cause.variable for cause in causes}
    if len(space.names) > MOST_VARIABLES:
        yield (
            f"Of {len(space.names):,} variables, a third of the scenarios chose the {SHORTLIST} likeliest, and "
            "the other scenarios judged those."
        )
    elif constant := [v.name for v in space.variables if v.size > 1 and v.name not in varied]:
        yield f"Never varied, so not judged: {_listed(constant)}."
    if any(cause.goes_with for cause in causes):
        yield "Some variables went together, as they do in a search. Each is judged with the others held."
    for group in shown_causes(causes):
        if len(group) > 1:
            yield f"Only runs that vary them apart can tell whether the cause is {either(group)}."
    undecided = [
        c.variable for c in causes if c.undecided and c.finding != "entangled" and c.variable not in settled
    ]
    if undecided and not short:
        yield f"Too few data to rule out a large effect of {_listed(undecided)}."


def _listed(names: Sequence[str], most: int = 8) -> str:
    shown = [*names[:most], f"{len(names) - most} more"] if len(names) > most else list(names)
    return shown[0] if len(shown) == 1 else f"{', '.join(shown[:-1])} and {shown[-1]}"
