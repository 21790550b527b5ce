"""Random testing, without repeats."""

from .base import PointGenerator


class RandomChoice(PointGenerator):
    def propose(self) -> None:
        return None
