"""What `images compare` and `images retrain` set side by side: methods, or selections made earlier."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ....scenarios.errors import InputError
from ....selectors.images.pool import Ids
from ...backends.image.labels import read_ids
from ...progress import progress
from ..setup import Names, names
from .methods import Method, Round, choose_method
from .subject import PathLike

Contender = Method | Path


class Entry(NamedTuple):
    method: str
    budget: int
    repetition: int
    rows: Ids
    seconds: float


def choose_contenders(methods: Names, config: PathLike | None) -> dict[str, Contender]:
    given = names(methods)
    if not given or len(set(given)) < len(given):
        raise InputError(
            f"--methods {','.join(given)}: must name one or more, each once, such as scout,gini."
        )
    is_file = (".csv", ".xlsx", ".txt")
    return {
        n: Path(n).expanduser() if n.lower().endswith(is_file) else choose_method(n, config) for n in given
    }


def entries(
    contenders: dict[str, Contender], round_: Round, budgets: Sequence[int], repetitions: int, seed: int
) -> Iterator[Entry]:
    """Repetition r has the seed `seed + r`, so that `images select` can make the same selection again."""
    subject, stored = round_.subject, {}
    round_.check(min(budgets))
    round_.check(max(budgets))
    for name, contender in contenders.items():  # every mistake shows before the long part begins
        if isinstance(contender, Method):
            contender.prepare(subject)
            continue
        rows = subject.rows(read_ids(contender, subject.matcher))
        stored[name] = rows[np.isin(rows, round_.open_rows)]
        if len(stored[name]) < max(budgets):
            raise InputError(
                f"{contender}: holds {len(stored[name]):,} usable images. Lower --budget to that."
            )
    turns = [(r, budget, name) for r in range(repetitions) for budget in budgets for name in contenders]
    with progress("Selecting") as advance:
        for done, (repetition, budget, name) in enumerate(turns, start=1):
            if isinstance(method := contenders[name], Method):
                picks, seconds = round_.pick(method, budget, seed + repetition)
                yield Entry(name, budget, repetition, picks.rows, seconds)
            else:
                yield Entry(name, budget, repetition, stored[name][:budget], np.nan)
            advance(done / len(turns))
