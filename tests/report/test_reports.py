import pandas as pd
import pytest
from scipy import stats
from support import CUT_IN, cli, cli_json, rig, write

from hairpin.harness import compare, make_report

TABLE = """side,gap_m,cars,road,exit,min_distance_m,duration_s,status,technique,session
left,6,0,0,0,0,1200,,A,1
left,7,1,0,0,-1,1300,,A,1
right,7,1,0,0,5,600,,a,1
right,99,1,0,0,0,500,,A,1
left,6,0,0,0,,100,error,B,1
left,30,0,0,0,1000,3000,,B,1
"""


@pytest.fixture
def without_pages(monkeypatch):
    """For the tests of the numbers. Pages and figures take seconds, and have tests of their own."""
    monkeypatch.setattr("hairpin.harness.jobs.report._write", lambda *_: None)


@pytest.mark.usefixtures("without_pages")
def test_counts_worked_out_by_hand(tmp_path):
    result = cli_json("report", write(tmp_path / "t.csv", TABLE), space=write(tmp_path / "s.toml", CUT_IN))
    a, b = result["generators"]["A"], result["generators"]["B"]
    assert [a[key] for key in ("tests", "violations", "distinct", "errors")] == [[4], [3], [2], [0]]
    assert [b[key] for key in ("tests", "violations", "distinct", "errors")] == [[2], [0], [0], [1]]
    assert result["over_time"] == {"minutes": [0, 20, 40, 60]}
    assert a["over_time"] == [0, 1, 1, 3]
    assert a["closeness"][0] > 0.75 > b["closeness"][0]
    assert result["friedman_p"] is None


def test_a_scenario_that_a_table_repeats_is_one_violation(tmp_path):
    rows = [
        "28,0,-2,1",
        "12,0,4,1",
        "25,0,-1,1",
        "28,0,-2,1",
        "99,0,-1,1",
        "98,0,-1,1",
        "99,0,-1,1",
        "28,0,-2,2",
    ]
    text = "\n".join(
        ["side,road,exit,gap_m,cars,min_distance_m,session", *(f"left,0,0,{row}" for row in rows)]
    )
    results = make_report(
        write(tmp_path / "t.csv", text), space=write(tmp_path / "s.toml", CUT_IN), report=False
    )
    assert results.sessions[["violations", "violating_runs"]].to_numpy().tolist() == [[4, 6], [1, 1]]
    assert results.over_time.query("repetition == 1")["violations"].tolist() == [0, 1, 1, 2, 2, 3, 4, 4]


@pytest.mark.usefixtures("without_pages")
def test_a_comparison_its_report_and_its_export_agree(tmp_path):
    options = rig(tmp_path)
    compared = cli_json("compare", generators="random,art", repetitions=4, budget="2h", out="out", **options)
    assert cli_json("report", "out") == compared
    assert compared["over_time"]["minutes"] == [0, 20, 40, 60, 80, 100, 120]

    cli_json("export", "out", format="csv", out="all.csv")
    table = pd.read_csv("all.csv")
    failing = table[table["gap_m"] - 20 <= table["cars"]].assign(bin=lambda t: (t["gap_m"] - 5) // 11)
    exported = cli_json("report", "all.csv", space=options["space"])
    for name, own in failing.groupby("generator"):
        distinct = own.drop_duplicates(["repetition", "side", "bin"])
        for result in (compared, exported):
            assert result["generators"][name]["violations"] == own.groupby("repetition").size().tolist()
            assert result["generators"][name]["distinct"] == distinct.groupby("repetition").size().tolist()


@pytest.mark.usefixtures("without_pages")
def test_a_clear_difference_is_put_in_plain_words(tmp_path):
    rows = [
        f"left,{6 + test},0,0,0,{int(test >= found + session % 2)},60,,{name},{session}"
        for name, found in (("strong", 8), ("weak", 1), ("alike", 1))
        for session in range(12)
        for test in range(10)
    ]
    path = write(tmp_path / "t.csv", "\n".join([TABLE.splitlines()[0], *rows]))
    printed = cli("report", path, space=write(tmp_path / "s.toml", CUT_IN)).stdout
    assert "strong finds significantly more violations than weak and alike" in printed
    assert "No other difference is significant" in printed


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    ("body", "budget", "expected"),
    [
        ('return {"min_distance_m": 1, "duration_s": 60}', {"tests": 3}, "No test broke"),
        ("raise OSError('</script><b>$x^$')", {"tests": 2}, "&lt;/script&gt;&lt;b&gt;"),
        ('return {"min_distance_m": 0, "duration_s": 60}', {"budget": "1s"}, "and violated"),
    ],
    ids=["no violation", "only errors", "no test in time"],
)
def test_sessions_that_find_nothing_read_well(tmp_path, body, budget, expected):
    config = write(tmp_path / "c.toml", '[generators."<b>$\\\\x$"]\nuse = "art"')
    options = rig(tmp_path, body) | budget | {"config": config, "label": "[/red]<b>", "out": "out"}
    printed = cli("compare", generators="random,<b>$\\x$", repetitions=2, **options)
    assert printed.exit_code == (3 if "raise" in body else 0)
    page = (tmp_path / "out" / "report.html").read_text().split("<script>")[0]
    assert expected in page
    assert "<b>" not in page
    assert "nan" not in printed.stdout.split()
    assert make_report("out", report=False).to_json()["generators"]["random"]["violations"] == [0, 0]


def test_another_target_judges_the_same_tests_again():
    results = compare("random", 2, tests=40, workers=1, report=False)
    again = make_report(results.out, target="arrives", report=False)
    assert again.sessions["violations"].sum() == (results.tests["dist_traveled"] <= 0.95).sum()
    assert again.out != results.out


@pytest.mark.usefixtures("without_pages")
def test_the_published_sessions(data_dir):
    path = data_dir / "pylot" / "runs.csv"
    result = cli_json("report", path)
    means = make_report(path, report=False).sessions.groupby("generator")["violating_runs"].mean().round(2)
    assert means.to_dict() == {"RBST": 5.08, "SBST-ML": 3.25, "ART": 3.75}
    table = pd.read_csv(path).assign(hit=lambda t: t["min_dist_with_other_vehicles"] <= 0)
    table = table.drop_duplicates([*table.columns[:16], "hit", "technique", "session"])
    sessions = table.pivot_table("hit", "technique", "session", aggfunc="sum").to_numpy()
    assert result["friedman_p"] == pytest.approx(stats.friedmanchisquare(*sessions).pvalue)
    assert result["kruskal_p"] == pytest.approx(stats.kruskal(*sessions).pvalue)
