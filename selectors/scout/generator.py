"""`scout`: hunts the next way to fail, maps each one that it finds, and then looks for new cells."""

from enum import Enum, auto
from itertools import cycle

import numpy as np
from pydantic import Field

from ...scenarios.options import Options as BaseOptions
from ...scenarios.outcome import Outcome
from ...scenarios.variables import Floats
from ..base import PointGenerator
from .features import EncodedPoints, Features
from .hunt import Hunt
from .ledger import Ledger, PendingTest
from .pursuit import Pursuit
from .waste import Waste


class _Aim(Enum):
    LEAD = auto()  # the bottom of a basin that holds no failure yet
    FORECAST = auto()  # the likeliest failure away from the known modes
    NEAR_MISS = auto()
    BLIND_SPOT = auto()
    PROBE = auto()


_ROUND = (
    *(_Aim.FORECAST, _Aim.LEAD, _Aim.PROBE, _Aim.LEAD, _Aim.NEAR_MISS),
    *(_Aim.BLIND_SPOT, _Aim.LEAD, _Aim.PROBE, _Aim.LEAD, _Aim.NEAR_MISS),
)
# Basins take dozens of runs to show, and more on a pool, whose rows cannot be placed where they would tell most.
_OPENING, _OPENING_FOR_CELLS, _OPENING_ON_A_POOL = 8, 16, 50
# After so many results without a new mode the margins may be misleading, and more and more tests go to blind spots.
_PATIENCE = 40
_ERROR_CAUTION, _UNAVOIDABLE_CAUTION = 6.0, 4.0
_HUNTED_CHANCE = 0.2  # of failing, for a test that the forecast did not choose


class Scout(PointGenerator):
    class Options(BaseOptions):
        per_second: bool = True
        rehearsals: int = Field(default=5000, ge=16, le=1_000_000)
        #: Where `distinct_by` is named, the share of tests that go to new cells while new modes still turn up.
        cell_share: float = Field(default=0.3, ge=0, le=1)

    def prepare(self) -> None:
        self._features = Features(self.space)
        self._ledger = Ledger(len(self.space.targets))
        self._pursuit = Pursuit(
            self._features, self.history, self.untried, self._ledger, self.rng, self.options.per_second
        )
        self._hunt = Hunt(self.history, self.untried, self._worth_per_second, self.rng)
        self._errors = Waste(self._features, self.rng, _ERROR_CAUTION)
        self._unavoidable = Waste(self._features, self.rng, _UNAVOIDABLE_CAUTION)
        self._counts_cells = set(self.space.distinct_by) != set(self.space.names)
        self._aims = cycle(_ROUND)
        self._outcomes = self._proposals = 0
        self._cells_due = 0.0

    def taken(self, point: Floats) -> None:
        self._hunt.blind_spots.cover(point)

    def heard(self, point: Floats, outcome: Outcome) -> None:
        self._outcomes += 1
        is_prior, broken = self._outcomes <= len(self.prior), None
        self._errors.add(point, outcome.error is not None)
        if outcome.error is None:
            broken = self.history.margins[-1] <= 0
            self._hunt.note(outcome, is_prior)
            # Where the system passes, the reference is taken to pass too.
            if outcome.avoidable is not None or not broken.any():
                self._unavoidable.add(point, outcome.avoidable is False)
        # The prior is never counted, so a cell that failed there is still to be found.
        if not is_prior:
            self._ledger.settle(point, int(self._features.cells(point[np.newaxis])[0]), broken)

    def propose(self) -> Floats | None:
        if self.rehearse is not None and not self._proposals:
            self._pursuit.rehearse(self.rehearse, self.options.rehearsals)
        self._proposals += 1
        choice = self._pursuit.choose(self._for_cells) if self._is_turn_of_cells() else self._hunted()
        if choice is None:
            return None
        point, chance = choice
        _, inputs, cells = self._features.encode(point[np.newaxis])
        self._ledger.open(PendingTest(point, inputs[0], int(cells[0]), chance))
        return point

    @property
    def _drought(self) -> int:
        """How many results have come in since the latest new mode."""
        return len(self.history) - len(self.prior) - self._hunt.latest_find

    def _is_turn_of_cells(self) -> bool:
        if self.space.pool is not None and self._proposals <= _OPENING_ON_A_POOL:
            return True
        if not self._counts_cells:
            return False
        if self._proposals <= _OPENING_FOR_CELLS:
            return True
        share = self.options.cell_share
        is_dry = self._drought > max(self._hunt.latest_find, _PATIENCE)
        due, self._cells_due = divmod(self._cells_due + (share**0.5 if is_dry else share), 1)
        return bool(due)

    def _hunted(self) -> tuple[Floats, float] | None:
        aim = _Aim.FORECAST if self._proposals <= _OPENING else next(self._aims)
        if aim is _Aim.LEAD and self._pursuit.is_guided:
            aim = _Aim.FORECAST
        elif aim is not _Aim.PROBE and self.rng.random() * self._drought > _PATIENCE:
            aim = _Aim.BLIND_SPOT
        # With mere verdicts, the forecast would only trace the borders of the known modes.
        if aim is _Aim.FORECAST and (
            self._hunt.is_graded or self._pursuit.is_guided or self._proposals <= _OPENING
        ):
            return self._pursuit.choose(self._for_modes)
        running = np.array([test.point for test in self._ledger.unanswered]).reshape(
            -1, len(self.space.names)
        )
        point = self._hunt.probe(running, self._cell_worth) if aim is _Aim.PROBE else None
        if aim is _Aim.NEAR_MISS:
            point = self._hunt.close_in()
        if point is None:
            point = self._hunt.seek(running, follow_leads=aim is not _Aim.BLIND_SPOT)
        return None if point is None else (point, _HUNTED_CHANCE)

    def _worth(self, points: Floats) -> Floats:
        return self._errors.worth(points) * self._unavoidable.worth(points)

    def _worth_per_second(self, points: Floats) -> Floats:
        return self._worth(points) * np.exp(
            -self._pursuit.forecast.log_seconds(self._features.encode(points))
        )

    def _cell_worth(self, points: Floats) -> Floats:
        return 1 + self._counts_cells * 3 * self._ledger.worth(self._features.cells(points))

    def _for_cells(self, encoded: EncodedPoints, chances: Floats) -> Floats:
        return self._worth(encoded.points)

    def _for_modes(self, encoded: EncodedPoints, chances: Floats) -> Floats:
        novelty = np.average(self._hunt.novelty(encoded.points), axis=0, weights=chances + 1e-12)
        return self._worth(encoded.points) * novelty**2
