"""The page to hand over: what it claims, and that it fits one sheet."""

import hashlib
import re

import pytest
from scipy import stats
from support import rig

from hairpin import harness
from hairpin.harness.output.page import report
from hairpin.harness.output.page.sign_off import sign_off
from hairpin.harness.output.rate_text import percent

LONG = "a_long_name_of_a_variable_in_metres_"
CROWDED = "\n".join(
    [
        "[variables]",
        *(
            f'{LONG}{n} = {{ min = 0, max = 1, distribution = "normal", mean = 0.5, sd = 0.3 }}'
            for n in range(18)
        ),
        "[requirements]",
        *(f'keeps_well_clear_of_actor_{n} = {{ measure = "gap_{n}", above = 0.0 }}' for n in range(9)),
    ]
)
TROUBLED = f"""
if s["{LONG}10"] > 0.85:
    return {{"status": "invalid", "error": "no room for <b>the actor</b> " * 20}}
return {{f"gap_{{n}}": 0.9 - s[f"{LONG}{{n}}"] for n in range(9)}}
"""


def test_only_random_tests_give_a_rate_and_it_is_the_exact_one(tmp_path):
    options = rig(tmp_path) | {"tests": 30, "report": False, "label": "2.4.1"}
    drawn = harness.run("random", out=tmp_path / "random", **options)
    sheet, violations = sign_off(drawn, []), int((drawn.tests["status"] == "violation").sum())
    low, high = stats.binomtest(violations, 30).proportion_ci()
    assert sheet["rate"]["interval"] == f"95% interval: {percent(low)} to {percent(high)}"
    assert sheet["requirements"]["rows"][0]["found"] == f"{violations} of 30"
    digest = hashlib.sha256((tmp_path / "rig.py").read_bytes()).hexdigest()
    assert (sheet["version"]["Label"], sheet["version"]["SHA-256"]) == ("2.4.1", f"rig.py {digest[:10]}")

    searched = sign_off(harness.run("art", out=tmp_path / "art", **options), [])
    assert (searched["rate"], searched["modes"]["of"]) == (None, "the violations")
    assert "no rate" in searched["requirements"]["note"]


@pytest.mark.extra
def test_a_crowded_estimate_prints_on_one_sheet(tmp_path, visit, monkeypatch):
    # The other sections would take seconds.
    monkeypatch.setattr(report, "why_of", lambda results: (None, []))
    monkeypatch.setattr(report, "_map", lambda *_: None)
    monkeypatch.setattr(report, "_sections", lambda *_: {})
    options = rig(tmp_path, TROUBLED, CROWDED) | {"out": tmp_path / "out", "label": "<i>candidate</i> " * 20}
    page = visit(harness.estimate(tests=30, plain=True, max_rate="1%", **options).report)
    assert page.inner_text(".sheet header strong") == "Failed"
    assert "<b>the actor</b>" in page.inner_text(".sheet")
    page.evaluate("() => { window.print = () => {}; }")
    for paper in ("A4", "Letter"):
        page.click("#sign-off-print")
        assert len(re.findall(rb"/Type\s*/Page\b", page.pdf(format=paper))) == 1
