"""DeepGD (Aghababaeyan et al., 2024) for images: Gini for uncertainty, a backbone's features for diversity."""

import logging

import numpy as np

from .diversity import Volumes, min_max_scaled
from .gini import gini
from .pool import Picks, Pool, Request
from .set_search import search_sets

log = logging.getLogger(__name__)

# Their Gram matrix takes 1.6 GB.
MOST_CANDIDATES = 20_000


def select(pool: Pool, request: Request) -> Picks:
    uncertainty = gini(pool.probabilities)
    ranked = pool.candidates[np.argsort(-uncertainty[pool.candidates], kind="stable")]
    if len(ranked) > (most := max(MOST_CANDIDATES, request.budget)):
        log.warning("deepgd searches only the %s most uncertain images.", f"{most:,}")
        ranked = ranked[:most]
    features = min_max_scaled(pool.evidence.features()[ranked])
    volumes = Volumes(features @ features.T)
    members, front = search_sets(
        uncertainty[ranked], volumes, request.budget, request.options, request.rng, request.progress
    )
    return Picks(ranked[members], front)
