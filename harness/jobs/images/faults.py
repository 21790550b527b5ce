"""`hairpin images faults` and `images report`: what the labels show, of a whole set or of a selection."""

import logging
import warnings
from collections.abc import Sequence
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.cluster import HDBSCAN
from sklearn.metrics import pairwise_distances

from ....scenarios.errors import InputError, require_extra
from ....scenarios.io.sheets import Sheet, open_sheet
from ....scenarios.io.spelling import fold, is_blank, unescape_formula
from ....selectors.images.diversity import min_max_scaled
from ....selectors.images.pool import UNLABELLED, Ids, Matrix
from ...backends.image.labels import (
    LABEL_COLUMNS,
    NO_FAULT,
    Classes,
    check_class_order,
    label_columns,
    read_class_names,
    read_ids,
    read_labels,
)
from ...backends.image.matching import FILE_COLUMNS, ID_COLUMNS, Matcher, column, whole
from ...backends.image.sources import open_images
from ...backends.image.stated import LabelKind, Stated
from ...budget import whole_number
from ...output.writing import write_csv
from .features import features_of
from .page import write_page
from .results import Faults, Grouping
from .saving import guarded_report, guarded_table, job, provenance, read_record
from .select import identified
from .subject import ImageInputs, PathLike, Subject

log = logging.getLogger(__name__)


#: With fewer mispredictions there is no density to go by.
FEWEST_CLUSTERED = 20
_DIMENSIONS = 10
_MOST_COMPARED_IN_FULL = 4096
# These give faults about as fine as the paper's. Choosing them by silhouette lumps unlike mistakes together.
_NEIGHBOURS = 5
_SMALLEST_FAULT = 3
# Of the features' whole variance. Two columns among thousands, as in the paper, would count for nothing.
_SHARE_PER_CLASS = 0.25
BIAS = (
    "These images were picked because they were likely to be wrong, so their error rate is not the model's. "
    "To estimate that, label a selection made with --method random."
)


def by_confusion(labels: Ids, predicted: Ids) -> Ids:
    """A fault for each pair of true and predicted class."""
    return _largest_first(
        np.unique(np.column_stack([labels, predicted]), axis=0, return_inverse=True)[1].ravel()
    )


def by_clustering(features: Matrix, labels: Ids, predicted: Ids, seed: int) -> Ids:
    """Mistakes that look alike and confuse the same classes share a cause: UMAP, then HDBSCAN."""
    with warnings.catch_warnings(action="ignore"):
        umap = require_extra("images", "umap")
    looks = min_max_scaled(features)
    looks /= np.sqrt(looks.var(axis=0).sum()) or 1.0
    classes = [
        (codes[:, np.newaxis] == np.unique(codes)) * _SHARE_PER_CLASS**0.5 for codes in (labels, predicted)
    ]
    points = np.hstack([looks, *classes], dtype=np.float32)
    # UMAP's own distances, below some thousands of rows, are a Python call for each pair.
    few = len(points) < _MOST_COMPARED_IN_FULL
    metric = "precomputed" if few else "euclidean"
    with warnings.catch_warnings(action="ignore"):  # about the threads that a seed rules out
        reducer = umap.UMAP(
            _NEIGHBOURS, _DIMENSIONS, metric=metric, min_dist=0.0, init="random", random_state=seed
        )
        embedded = reducer.fit_transform(pairwise_distances(points) if few else points)
    faults = HDBSCAN(min_cluster_size=_SMALLEST_FAULT, copy=True).fit_predict(embedded)
    return _largest_first(faults) if faults.max() >= 0 else by_confusion(labels, predicted)


def _largest_first(faults: Ids) -> Ids:
    places = np.argsort(np.argsort(-np.bincount(faults[faults >= 0], minlength=1), kind="stable"))
    return np.where(faults >= 0, places[faults], NO_FAULT)


def group(
    matcher: Matcher, ids: Ids, labels: Ids, predicted: Ids, features: PathLike | None, seed: int
) -> tuple[Ids, Grouping]:
    """The fault of each of these mispredicted images."""
    if len(ids) < FEWEST_CLUSTERED:
        return by_confusion(labels, predicted), "confusions"
    if find_spec("umap") is None:
        log.warning(
            "Faults are grouped only by the classes confused. For clusters, run: pip install '.[images]'"
        )
        return by_confusion(labels, predicted), "confusions"
    looks, _ = features_of(matcher, features, np.searchsorted(matcher.images.readable, ids))
    log.info(
        "Clustering %s mispredictions. The very first time, UMAP takes a minute to compile.", f"{len(ids):,}"
    )
    return by_clustering(looks, labels, predicted, seed), "clusters"


def _tabled(
    matcher: Matcher,
    classes: Classes,
    ids: Ids,
    labels: Ids,
    predicted: Ids,
    features: PathLike | None,
    seed: int,
) -> tuple[pd.DataFrame, Grouping]:
    wrong, faults = labels != predicted, pd.array([None] * len(ids), dtype="Int64")
    faults[wrong], grouping = group(matcher, ids[wrong], labels[wrong], predicted[wrong], features, seed)
    names = np.array(classes.names, dtype=object)
    return identified(matcher.images, ids).assign(
        label=names[labels], predicted=names[predicted], fault=faults
    ), grouping


def find_faults(
    inputs: ImageInputs, labels: PathLike, *, seed: int = 0, out: PathLike | None = None
) -> Faults:
    """Group the mispredictions among the labelled images. `out` gets the table, with a page of galleries beside it."""
    whole_number(seed, "--seed", 0, 2**31 - 1)
    maker = job("faults", inputs.images, inputs.model, inputs.probabilities, labels)
    with guarded_table(out, maker, inputs, labels) as path:
        subject = Subject(inputs)
        known = subject.labels(labels).classes
        rows = np.flatnonzero(known != UNLABELLED)
        if not len(rows):
            raise InputError(f"{labels}: holds no label. Fill in its column 'label'.")
        labelled = subject.ids[rows], known[rows], subject.predicted[rows]
        table, grouping = _tabled(subject.matcher, subject.classes, *labelled, inputs.features, seed)
        found = Faults(
            table, grouping, len(known) - len(rows), None, report=path and path.with_suffix(".html")
        )
        if path is not None:
            write_csv(table, path)
            flags = asdict(inputs) | {"training": None, "labels": labels, "seed": seed, "out": out}
            write_page(found, subject.images, path.with_suffix(".html"), provenance(["faults"], flags))
    return found


def report_selection(
    selection: PathLike,
    *,
    images: PathLike | None = None,
    classes: PathLike | Sequence[str] | None = None,
    features: PathLike | None = None,
    seed: int = 0,
    out: PathLike | None = None,
    **stated: Any,
) -> Faults:
    """The faults in a selection whose labels are wholly or partly filled in. `out` gets the HTML page.

    The other keywords are those of `ImageInputs` that settle how files are read, such as `bits`.
    """
    whole_number(seed, "--seed", 0, 2**31 - 1)
    path = Path(selection).expanduser()
    with guarded_report(out, path) as page:
        sheet = open_sheet(path, ("predicted", *LABEL_COLUMNS, *ID_COLUMNS, *FILE_COLUMNS))
        if column(sheet, ["predicted"]) is None:
            raise InputError(f"{path}: has no column 'predicted'. Name a file from `hairpin images select`.")
        record = read_record(path)
        matcher = _images_picked_from(path, record, images, stated)
        if features is None and (features := record.get("inputs", {}).get("features")):
            features = own if (own := record["places"].get("features")) and own.is_file() else features
        known, labels, predicted = _filled_in(sheet, matcher, record.get("classes"), classes)
        selected = read_ids(path, matcher)
        ids = selected[(labels[selected] != UNLABELLED) & np.isin(selected, matcher.images.readable)]
        if not len(ids):
            raise InputError(
                f"{path}: holds no label yet. Write each image's true class in the column 'label'."
            )
        table, grouping = _tabled(matcher, known, ids, labels[ids], predicted[ids], features, seed)
        front = pd.DataFrame(record["front"]) if record.get("front") else None
        caution = None if record.get("method") == "random" else BIAS
        found = Faults(table, grouping, len(selected) - len(ids), caution, front, page)
        if page is not None:
            flags = {"images": images, "classes": classes, "features": features, "seed": seed} | stated
            made = provenance(["report", selection], flags, record)
            waiting = selected[(labels[selected] == UNLABELLED) & np.isin(selected, matcher.images.readable)]
            write_page(found, matcher.images, page, made, waiting.tolist(), path.name)
    return found


def _images_picked_from(
    path: Path, record: dict[str, Any], given: PathLike | None, stated: dict[str, Any]
) -> Matcher:
    if given is None and not record:
        raise InputError(f"{path}: the record of how it was made is not beside it. Give --images.")
    if given is None and not record["places"]["images"].exists():
        raise InputError(
            f"{path}: its images are not at {record['places']['images']} any more. Give --images."
        )
    stated = {name: value for name, value in stated.items() if value is not None}
    depth = {name: record.get("inputs", {}).get(name) for name in ("bits", "pixel_range")}
    defaults = {"ids": "places", "order": record.get("inputs", {}).get("order")} | (
        {} if depth.keys() & stated else depth
    )
    images = open_images(given or record["places"]["images"], Stated(**defaults | stated))
    if images.names is None and record.get("pool", images.count) != images.count:
        raise InputError(
            f"{path}: was picked from {record['pool']} images, but {images.path} holds {images.count:,}, so its "
            "ids may mean others. Give those that it was picked from as --images."
        )
    return Matcher(images)


def _filled_in(
    sheet: Sheet, matcher: Matcher, recorded: list[str] | None, given: PathLike | Sequence[str] | None
) -> tuple[Classes, Ids, Ids]:
    """A selection's classes, and each image's label and prediction."""
    rows, guess = list(sheet.rows), column(sheet, ["predicted"]) or 0
    typed = label_columns(sheet, rows, matcher.images.stated.label_column)
    if not typed:
        raise InputError(
            f"{sheet.path}: has no column 'label'. Name the one with the classes by --label-column."
        )
    names = recorded or _names_in([cells[at] for _, cells in rows for at in (guess, typed[0])])
    known = Classes(names) if given is None else Classes(read_class_names(given), given=True)
    # Predictions that were written before the classes had names are places, whatever the names are now.
    kind: LabelKind | None = "numbers" if recorded and Classes(recorded).unnamed else None
    predicted = np.full(matcher.images.count, UNLABELLED)
    for image, (line, cells) in matcher.rows(sheet, rows, matcher.key_column(sheet, rows)):
        predicted[image] = known.code(cells[guess], f"{sheet.path}, line {line}", kind)
        if predicted[image] == UNLABELLED:
            raise InputError(
                f"{sheet.path}, line {line}: its cell 'predicted' is empty. Put the model's class back."
            )
    labels = read_labels(sheet.path, matcher, known)
    if recorded:
        check_class_order(sheet.path, labels, predicted, len(known.names))
    return known, labels.classes, predicted


def _names_in(cells: list[str]) -> list[str]:
    """For a table that has travelled without its record: the classes that it mentions."""
    texts = [unescape_formula(cell).strip() for cell in cells if not is_blank(cell)]
    spelt = (text if whole(text) is None else str(whole(text)) for text in reversed(texts))
    return sorted({fold(text): text for text in spelt}.values())
