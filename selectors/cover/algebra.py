"""Covering arrays from vectors over a finite field, which a local search cannot match for many values.

Each column gets one vector for each *block* of rows, and a block's rows are the dot products with all vectors. Some
columns then have every combination of values, if in any block their vectors are independent.
"""

from itertools import count, product

import numpy as np

from ...scenarios.bins import Integers, column_sets

_MOST_SETS_WEIGHED = 20_000_000
_MOVES = 300


def linear_array(columns: int, values: int, strength: int, rng: np.random.Generator) -> Integers:
    """With at least so many values in each column: the next prime. For triples, a few may be lacking."""
    prime = next(n for n in count(max(values, 2)) if all(n % divisor for divisor in range(2, n)))
    every = np.array([*product(range(prime), repeat=strength)])
    blocks = _pair_blocks(columns, prime) if strength == 2 else _triple_blocks(columns, prime, every, rng)
    rows = np.concatenate([every @ vectors.T % prime for vectors in blocks])
    return np.asarray(np.unique(rows, axis=0))


def _pair_blocks(columns: int, prime: int) -> list[Integers]:
    """A column's digits name its vectors. Those that begin with 1 give the same constant rows in each block."""
    vectors = np.array([*((1, slope) for slope in range(prime)), (0, 1)])
    blocks = next(n for n in count(1) if (prime + 1) ** n >= columns)
    digits = np.array([*product(range(prime + 1), repeat=blocks)])
    digits = digits[np.argsort((digits == prime).sum(axis=1), kind="stable")[:columns]]
    return [vectors[own] for own in digits.T]


def _triple_blocks(columns: int, prime: int, every: Integers, rng: np.random.Generator) -> list[Integers]:
    if columns <= prime + 1:  # no three points of a conic lie on a line
        return [np.array([*((1, x, x * x % prime) for x in range(prime)), (0, 0, 1)])[:columns]]
    choices, triples = every[every[:, 0] == 1], column_sets(range(columns), [3], 3)
    moves = min(_MOVES, _MOST_SETS_WEIGHED // (len(triples) + len(choices) * columns**2))
    for blocks in count(2):
        vectors = choices[rng.integers(len(choices), size=(blocks, columns))]
        lacking = triples[~_spans(vectors, triples, prime).any(axis=0)]
        for _ in range(moves):
            if not len(lacking):
                break
            column, block = rng.choice(rng.choice(lacking)), int(rng.integers(blocks))
            own = triples[(triples == column).any(axis=1)]
            own = own[~_spans(np.delete(vectors, block, axis=0), own, prime).any(axis=0)]
            first, second = vectors[block][own[own != column].reshape(-1, 2).T]
            flat = choices @ np.cross(first, second).T % prime == 0
            best = int((flat.sum(axis=1) + 1.3 * rng.random(len(choices))).argmin())
            vectors[block, column] = choices[best]
            lacking = np.r_[lacking[(lacking != column).all(axis=1)], own[flat[best]]]
        # A few lacking sets cost fewer rows than another block.
        if len(lacking) <= columns // 10:
            return list(vectors)
    raise AssertionError


def _spans(vectors: Integers, triples: Integers, prime: int) -> np.ndarray:
    """For each block and triple of columns, whether its vectors are independent."""
    first, second, third = (vectors[:, own] for own in triples.T)
    return np.asarray((np.cross(first, second) * third).sum(axis=2) % prime != 0)
