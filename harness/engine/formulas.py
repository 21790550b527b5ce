"""From a run's trace to the measures of its requirements over time."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from ...scenarios.errors import InputError
from ...scenarios.plugin import Run
from ...scenarios.requirements import Requirement
from ...scenarios.trace import Trace
from ...scenarios.traces.plain import check_trace, read_trace


def with_sound_trace(run: Run) -> Run:
    """A plug-in may give plain lists too. What is no sound trace is taken away, and noted."""
    try:
        trace, notes = (run.trace, []) if isinstance(run.trace, Trace) else read_trace(run.trace, Path())
        check_trace(trace)
    except InputError as error:
        return replace(run, trace=None, unused=(*run.unused, str(error)))
    return replace(run, trace=trace, unused=(*run.unused, *notes))


def with_formulas(run: Run, requirements: Sequence[Requirement], needed: Collection[str]) -> Run:
    """The trace alone decides, never a measure of the same name. Where it cannot, a `needed` formula is an error."""
    from ...scenarios.traces.robustness import satisfaction  # brings in SciPy
    from ...scenarios.traces.signals import Signals

    signals, error = Signals(run.trace) if run.trace else None, run.error
    measures, notes, taken = dict[str, float](), list(run.unused), set[str | None]()
    for requirement in requirements:
        assert requirement.formula
        taken |= {requirement.measure, requirement.vacuity}
        try:
            if signals is None:
                raise InputError("the run gave no trace.")
            found = satisfaction(requirement.formula, signals, cut_short=run.error is not None or run.invalid)
        except InputError as lack:
            causes = _causes(run, requirement.formula.signals)
            message = " ".join([f"{requirement.name} cannot be judged: {lack}", *causes])
            if requirement.name not in needed:
                notes.append(message)
            elif error is None and not run.invalid:
                error = message
            continue
        measures[requirement.measure] = found.robustness
        if requirement.vacuity:
            measures[requirement.vacuity] = float(found.vacuous)
    measures |= {name: value for name, value in run.measures.items() if name not in taken}
    return replace(run, measures=measures, error=error, unused=tuple(notes))


def _causes(run: Run, signals: tuple[str, ...]) -> list[str]:
    """What was wrong with the trace, or with these signals of it."""
    places = ("trace",) if run.trace is None else tuple(f"trace.{name}:" for name in signals)
    return [note for note in run.unused if note.startswith(places)]
