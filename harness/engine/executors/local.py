"""Backends in this process."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby

from ....scenarios.errors import HairpinError
from ....scenarios.plugin import Backend, Run
from ....scenarios.requirements import Requirement
from ....scenarios.space import Space
from ...plugins.user_code import describe_failure
from ..attempt import checked
from ..formulas import with_formulas, with_sound_trace
from . import Executor, Order, close_together


class LocalExecutor(Executor):
    def __init__(self, open_rig: Callable[[int], Backend], count: int = 1) -> None:
        """`open_rig` is given each rig's number."""
        super().__init__(count)
        self.backends = [first := open_rig(0)]
        self.space, self.clock, self.fixed, self.batch_size = (
            first.space,
            first.clock,
            first.fixed,
            first.batch_size,
        )
        try:
            while len(self.backends) < count and not self.is_instant:
                self.backends.append(open_rig(len(self.backends)))
        except BaseException:
            self.close()
            raise

    def run(self, rig: int, orders: Sequence[Order]) -> list[Run]:
        return run_on(self.backends[rig % len(self.backends)], orders, self.space)

    def close(self) -> None:
        if not self.is_closed:
            super().close()
            close_together([backend.close for backend in self.backends])


def run_on(backend: Backend, orders: Sequence[Order], space: Space) -> list[Run]:
    """`space` says which measures a run must have."""
    # A table of recorded runs has no traces, but a column for each formula.
    formulas = [r for r in backend.space.requirements if r.formula and backend.gives_traces]
    if formulas or len(orders) == 1:
        return [_finished(backend, o, _one(backend, o, bool(formulas)), space, formulas) for o in orders]
    runs: list[Run] = []
    for traced, group in groupby(orders, key=lambda order: order.traced):
        alike = list(group)
        runs += (None if traced else _batch(backend, alike)) or [_one(backend, order) for order in alike]
    return [_finished(backend, order, run, space) for order, run in zip(orders, runs, strict=True)]


def _finished(
    backend: Backend, order: Order, run: Run, space: Space, formulas: Sequence[Requirement] = ()
) -> Run:
    """A trace goes further only where it was asked for."""
    if isinstance(run, Run) and run.trace is not None:
        run = with_sound_trace(run)
    if formulas and isinstance(run, Run) and isinstance(run.measures, Mapping):
        run = with_formulas(run, formulas, (*space.target, *space.gate))
    run = checked(run, space)
    if run.trace is None:
        return run
    backend.keep_trace(order.scenario, order.seed, run)
    return run if order.traced else replace(run, trace=None)


def _one(backend: Backend, order: Order, needs_trace: bool = False) -> Run:
    try:
        run = backend.run_traced if order.traced or needs_trace else backend.run
        return run(dict(order.scenario), order.seed)
    except HairpinError:
        raise
    except (Exception, SystemExit) as error:
        return Run(error=describe_failure(error))


def _batch(backend: Backend, orders: Sequence[Order]) -> list[Run] | None:
    """None where the batch fails as a whole. Single runs then show which test is at fault."""
    with suppress(Exception, SystemExit):
        runs = list(
            backend.run_many([dict(order.scenario) for order in orders], [order.seed for order in orders])
        )
        return runs if len(runs) == len(orders) else None
    return None
