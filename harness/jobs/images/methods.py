"""The selectors by name, and how they are run on a subject, alone or side by side."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ....scenarios.errors import InputError
from ....scenarios.options import Options
from ....selectors.images import black_box, scout, set_search, white_box
from ....selectors.images.pool import UNLABELLED, Ids, ImagePool, Picks, Request
from ...backends.image.labels import read_ids
from ...budget import whole_number
from ...plugins.config import Config
from ...progress import progress
from ..setup import Names, names
from .saving import shown
from .subject import PathLike, Subject

log = logging.getLogger(__name__)


class Kind(NamedTuple):
    select: Callable[[ImagePool, Request], Picks]
    options: type[Options] = Options
    #: The evidence that it asks for, which is worked out before the clock starts.
    needs: tuple[str, ...] = ()


_WHITE_BOX = ("training_activations", "activations")
KINDS = {
    "scout": Kind(scout.select_scout, needs=("nudged", "features")),
    "deepgd": Kind(set_search.select_deepgd, set_search.SearchOptions, ("features",)),
    "random": Kind(black_box.select_random),
    "gini": Kind(black_box.select_gini),
    "maxp": Kind(black_box.select_maxp),
    "ats": Kind(black_box.select_ats),
    "nc": Kind(white_box.select_nc, white_box.NeuronOptions, ("activations",)),
    "nbc": Kind(white_box.select_nbc, white_box.BoundaryOptions, _WHITE_BOX),
    "snac": Kind(white_box.select_snac, white_box.BoundaryOptions, _WHITE_BOX),
    "lsa": Kind(white_box.select_lsa, needs=_WHITE_BOX),
    "dsa": Kind(white_box.select_dsa, needs=_WHITE_BOX),
}


class Method(NamedTuple):
    name: str
    kind: Kind
    options: Options

    def prepare(self, subject: Subject) -> None:
        for evidence in self.kind.needs:
            getattr(subject, evidence)()


def choose_method(name: str, config: PathLike | None) -> Method:
    """A built-in selector, or a variant from `[selectors.NAME]` in the config file."""
    choice, place = Config.load(config).selector(name, KINDS)
    kind = KINDS[choice.use]
    return Method(name, kind, kind.options.parse(choice.options, place))


@dataclass(frozen=True)
class Round:
    """One round of labelling: the rows that are still open, and what earlier rounds found."""

    subject: Subject
    open_rows: Ids
    labels: Ids

    @classmethod
    def of(cls, subject: Subject, exclude: PathLike | None, labelled: Sequence[PathLike] = ()) -> "Round":
        labels = np.full(len(subject.ids), UNLABELLED)
        for path in labelled:
            given = subject.labels(path).classes
            if (given == UNLABELLED).all():
                log.warning("%s holds no label yet, so its images may be picked again.", path)
            labels = np.where(given == UNLABELLED, labels, given)
        is_open = labels == UNLABELLED
        if exclude is not None:
            is_open[subject.rows(read_ids(exclude, subject.matcher))] = False
        return cls(subject, np.flatnonzero(is_open), labels)

    def check(self, budget: int) -> None:
        whole_number(budget, "--budget", 1)
        if budget > len(self.open_rows):
            images = self.subject.images
            gone = images.count - len(self.open_rows)
            why = f" ({gone:,} are excluded, labelled or unreadable)" if gone else ""
            raise InputError(
                f"--budget {budget}: is more than the {len(self.open_rows):,} images to choose from in "
                f"{images.path}{why}. Lower it."
            )

    def pick(self, method: Method, budget: int, seed: int) -> tuple[Picks, float]:
        """The picks, and the seconds that they took. A copy of another image comes only when nothing else is left."""
        self.check(budget)
        method.prepare(self.subject)
        originals = self.subject.originals
        _, firsts = np.unique(originals[self.open_rows], return_index=True)
        different = self.open_rows[np.sort(firsts)]
        different = different[~np.isin(originals[different], originals[self.labels != UNLABELLED])]
        copies = np.setdiff1d(self.open_rows, different)
        if len(copies):
            log.info("%s images are copies of others, and come last.", f"{len(copies):,}")
        if not len(different):
            return Picks(copies[:budget]), 0.0
        pool = ImagePool(self.subject.probabilities, different, self.labels, self.subject)
        started = time.perf_counter()
        with progress(method.name) as advance:
            request = Request(
                min(budget, len(different)), np.random.default_rng(seed), method.options, advance
            )
            picks = method.kind.select(pool, request)
        return picks._replace(
            rows=np.concatenate([picks.rows, copies])[:budget]
        ), time.perf_counter() - started


class Turn(NamedTuple):
    method: str
    budget: int
    repetition: int
    rows: Ids
    seconds: float


def choose_contenders(methods: Names, config: PathLike | None) -> dict[str, Method | Path]:
    """What `compare` and `retrain` set side by side: methods, or the files of earlier selections."""
    given = names(methods)
    if not given or len(set(given)) < len(given):
        raise InputError(
            f"--methods {','.join(given)}: must name one or more, each once, such as scout,gini."
        )
    is_file = (".csv", ".xlsx", ".txt")
    contenders: dict[str, Method | Path] = {}
    for number, name in enumerate(given, start=1):
        title = shown(name) if shown(name) not in contenders else f"{shown(name)} ({number})"
        contenders[title] = (
            Path(name).expanduser() if name.lower().endswith(is_file) else choose_method(name, config)
        )
    return contenders


def take_turns(
    contenders: dict[str, Method | Path], round_: Round, budgets: Sequence[int], repetitions: int, seed: int
) -> Iterator[Turn]:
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
                yield Turn(name, budget, repetition, picks.rows, seconds)
            else:
                yield Turn(name, budget, repetition, stored[name][:budget], np.nan)
            advance(done / len(turns))
