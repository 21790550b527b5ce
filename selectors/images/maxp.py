"""MaxP (Ma et al., 2021): the images whose likeliest class is least likely."""

from .pool import Picks, Pool, Request, highest


def select(pool: Pool, request: Request) -> Picks:
    return highest(-pool.probabilities.max(axis=1), pool, request)
