"""The selectors by name, and how one is run on a subject."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ....scenarios.errors import InputError
from ....scenarios.options import Options
from ....selectors.images import ats, coverage, deepgd, dsa, gini, lsa, maxp, random_choice, scout
from ....selectors.images.pool import UNLABELLED, Ids, Picks, Pool, Request
from ....selectors.images.set_search import SearchOptions
from ...backends.image.labels import read_ids
from ...budget import whole_number
from ...plugins.config import Config
from ...progress import progress
from .subject import PathLike, Subject

log = logging.getLogger(__name__)


class Kind(NamedTuple):
    select: Callable[[Pool, Request], Picks]
    options: type[Options] = Options
    #: The evidence that it asks for, which is worked out before the clock starts.
    needs: tuple[str, ...] = ()


_WHITE_BOX = ("training_activations", "activations")
KINDS = {
    "scout": Kind(scout.select, needs=("nudged", "features")),
    "deepgd": Kind(deepgd.select, SearchOptions, ("features",)),
    "random": Kind(random_choice.select),
    "gini": Kind(gini.select),
    "maxp": Kind(maxp.select),
    "ats": Kind(ats.select),
    "nc": Kind(coverage.select_nc, coverage.NeuronOptions, ("activations",)),
    "nbc": Kind(coverage.select_nbc, coverage.BoundaryOptions, _WHITE_BOX),
    "snac": Kind(coverage.select_snac, coverage.BoundaryOptions, _WHITE_BOX),
    "lsa": Kind(lsa.select, needs=_WHITE_BOX),
    "dsa": Kind(dsa.select, needs=_WHITE_BOX),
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
        pool = Pool(self.subject.probabilities, different, self.labels, self.subject)
        started = time.perf_counter()
        with progress(method.name) as advance:
            request = Request(
                min(budget, len(different)), np.random.default_rng(seed), method.options, advance
            )
            picks = method.kind.select(pool, request)
        return picks._replace(
            rows=np.concatenate([picks.rows, copies])[:budget]
        ), time.perf_counter() - started
