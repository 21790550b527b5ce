"""The baseline that knows nothing."""

from .pool import Picks, Pool, Request


def select(pool: Pool, request: Request) -> Picks:
    return Picks(request.rng.choice(pool.candidates, request.budget, replace=False))
