"""Seeds that follow from where a test stands, never from what ran before it."""

import hashlib


def derive_seed(*parts: int | str) -> int:
    """A seed in [0, 2**31), which every simulator and library accepts."""
    digest = hashlib.blake2b("/".join(map(str, parts)).encode(), digest_size=4).digest()
    return int.from_bytes(digest, "big") >> 1
