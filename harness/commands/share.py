"""All there is to find, for a comparison to state each generator's share of it."""

from typing import Any

from ...scenarios.errors import InputError
from ...scenarios.space import Space
from ..sessions.plan import Plan
from ..viewer.footage import is_built_in_simulation
from .setup import PathLike

# Either takes seconds.
_MOST_LISTED, _SAMPLE = 1_000_000, 200_000


def named_census(folder: PathLike, space: Space) -> dict[str, Any]:
    from .census import read_census  # these imports bring numba with them

    census = read_census(folder)
    if census.space != space:
        raise InputError(
            f"--census {folder}: is of another space or target. Take one with the same --space and --target."
        )
    return _summary(census)


def quick_census(plan: Plan) -> dict[str, Any] | None:
    """Only on sim with a built-in driver is a census cheap enough to take unasked."""
    if not is_built_in_simulation(plan.rig):
        return None
    from ..backends.sim import SimBackend
    from ..simulator.census import take_census

    sim = plan.rig.open(plan.load_space())
    assert isinstance(sim, SimBackend)
    sample = None if sim.space.size <= _MOST_LISTED else _SAMPLE
    return _summary(take_census(sim.engine, sim.profile, sim.space, sample))


def _summary(census: Any) -> dict[str, Any]:
    return {name: getattr(census, name) for name in ("cells", "scenarios", "exhaustive", "failure_rate")}
