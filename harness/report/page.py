"""The HTML report: one file that needs nothing else."""

import base64
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ...scenarios.files import replacing
from . import wording
from .figures import draw_figures, save_figure
from .results import METRICS, Results

_MOST_VIOLATIONS_LISTED = 200
_MOST_ERRORS_LISTED = 20
_CAPTIONS = {
    "violations": "Violations per session. The line is the median, the triangle the mean.",
    "over-time": "Mean violations found so far, with 95% intervals.",
    "closeness": "How close each test came to breaking a targeted requirement.",
    "diameter": "How different the tests of each session are from one another. Higher is more diverse.",
}


def write_report(results: Results, page_path: Path) -> None:
    figures = []
    for name, figure in draw_figures(results).items():
        path = results.out / "figures" / f"{name}.svg"
        save_figure(figure, path)
        figures.append({"caption": _CAPTIONS[name], "svg": base64.b64encode(path.read_bytes()).decode()})
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined
    )
    errors = wording.error_counts(results).head(_MOST_ERRORS_LISTED)
    page = environment.get_template("template.html").render(
        opening=wording.opening(results),
        cautions=wording.cautions(results),
        origin=wording.origin(results),
        overview=wording.overview(results),
        pairs=[table for metric in METRICS if (table := wording.pairs_table(results, metric)).rows],
        figures=figures,
        violations=_violations_table(results),
        violation_count=int((results.tests["status"] == "violation").sum()),
        errors=wording.TextTable(
            ["Message", "Tests"], [[text, f"{count:,}"] for text, count in errors.items()]
        ),
    )
    with replacing(page_path) as draft:
        draft.write_text(page, encoding="utf-8", errors="replace")


def _violations_table(results: Results) -> wording.TextTable:
    space, tests = results.record.space, results.tests
    shown = tests[tests["status"] == "violation"].head(_MOST_VIOLATIONS_LISTED)
    measures = list(dict.fromkeys(requirement.measure for requirement in space.targets))
    variables = sorted(
        (v for v in space.variables if v.size > 1), key=lambda v: v.name not in space.distinct_by
    )
    rows = [
        [
            str(test["test"]),
            test["generator"],
            *(f"{test[name]:g}" for name in measures),
            *(variable.label(test[variable.name]) for variable in variables),
        ]
        for test in shown.to_dict("records")
    ]
    return wording.TextTable(
        ["Test", "Generator", *measures, *(variable.name for variable in variables)], rows
    )
