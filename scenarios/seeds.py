"""Seeds that follow from where a test stands, never from what ran before it."""

import hashlib


def derive_seed(*parts: int | str) -> int:
    """A seed in [0, 2**31), which every simulator and library accepts."""
    digest = hashlib.blake2b("/".join(map(str, parts)).encode(), digest_size=4).digest()
    return int.from_bytes(digest, "big") >> 1


def repeat_seed(seed: int, repeat: int) -> int:
    """For a test that runs again. Repeat 0 has the test's own."""
    return derive_seed(seed, "repeat", repeat) if repeat else seed


def row_seed(seed: int, row: int) -> int:
    """For a table's row, counted from 1."""
    return derive_seed(seed, "evaluate", row)
