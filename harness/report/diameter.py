"""Test set diameter (Feldt, Poulding, Clark and Yoo, 2016): how badly a set of tests compresses together."""

import bz2
from collections.abc import Sequence

import numpy as np

# The work grows with the cube of the set's size.
MOST_ROWS = 30


def diameter(rows: Sequence[str]) -> float:
    """The largest NCD1 met while dropping, again and again, the row that adds least. NaN below two rows."""
    remaining = [f"{row}\n".encode() for row in rows]
    alone = [_size([row]) for row in remaining]
    together = _size(remaining)
    distances = []
    while len(remaining) > 1:
        without = [_size(remaining[:i] + remaining[i + 1 :]) for i in range(len(remaining))]
        dropped = int(np.argmax(without))
        distances.append((together - min(alone)) / without[dropped])
        together = without[dropped]
        del remaining[dropped], alone[dropped]
    return max(distances, default=np.nan)


def evenly_spaced(count: int) -> np.ndarray:
    """Which rows of a session stand for it."""
    return np.linspace(0, count - 1, min(count, MOST_ROWS)).round().astype(int)


def _size(rows: Sequence[bytes]) -> int:
    # Below 100 kB every level gives the same size, and the lowest starts fastest.
    text = b"".join(rows)
    return len(bz2.compress(text, 1 if len(text) < 90_000 else 9))
