"""No --out destroys a file, and nothing that is written holds the user's folders."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import cli, cli_json, write


@pytest.fixture
def inputs(photos, tmp_path):
    np.save("p.npy", np.random.default_rng(0).dirichlet(np.ones(3), 12))
    np.save("y.npy", np.arange(12) % 3)
    return {"images": photos, "probabilities": tmp_path / "p.npy", "features": "pixels"}


def labelled(inputs, out="picks.csv"):
    cli_json("images", "select", **inputs, method="gini", budget=6, out=out)
    pd.read_csv(out).assign(label=1).to_csv(out, index=False)


def files(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("command", "victim"),
    [
        *(
            ("select", f"o.{ending}")
            for ending in ("csv", "html", "sheet.png", "sheet-2.png", "selection.json")
        ),
        *(("faults", f"o.{ending}") for ending in ("csv", "html")),
        *(("compare", f"o/{name}") for name in ("runs.csv", "pairs.csv", "report.html")),
        ("report", "o/report.html"),
    ],
)
def test_a_file_of_the_users_is_never_replaced(inputs, tmp_path, command, victim):
    labelled(inputs)
    options = {
        "select": inputs | {"budget": 3, "method": "gini", "out": "o.csv"},
        "faults": inputs | {"labels": "y.npy", "out": "o.csv"},
        "compare": inputs | {"labels": "y.npy", "budget": 3, "methods": "gini", "repetitions": 1, "out": "o"},
        "report": {"out": "o"},
    }[command]
    words = ["images", command, *["picks.csv"] * (command == "report")]
    (tmp_path / "o").mkdir()
    write(tmp_path / victim, "mine")
    before = files(tmp_path)
    result = cli(*words, **options)
    assert (result.exit_code, victim in result.stderr) == (2, True), result.stderr
    assert files(tmp_path) == before
    (tmp_path / victim).unlink()
    assert [cli(*words, **options).exit_code for _ in range(2)] == [0, 0]


def test_whatever_was_typed_into_a_selection_stays(inputs, tmp_path):
    options = inputs | {"method": "gini", "budget": 3, "out": "picks.csv"}
    cli_json("images", "select", **options)
    pd.read_csv("picks.csv").assign(my_verdict="owl").to_csv("picks.csv", index=False)
    before = files(tmp_path)
    assert cli("images", "select", **options).exit_code == 2
    assert cli("images", "faults", **inputs, labels="y.npy", out="picks.csv").exit_code == 2
    assert files(tmp_path) == before


def test_a_report_replaces_the_selections_page_wherever_it_has_gone_but_no_other(inputs, tmp_path):
    labelled(inputs, "round/picks.csv")
    for name in ("round", "photos"):
        shutil.move(name, tmp_path / "moved" / name)
    assert cli_json("images", "report", "moved/round/picks.csv")["labelled"] == 6
    page = write(tmp_path / "moved/round/picks.html", "mine")
    assert (cli("images", "report", "moved/round/picks.csv").exit_code, page.read_text()) == (2, "mine")


def test_a_record_with_an_absolute_directory_still_opens(inputs, tmp_path):
    labelled(inputs, "round/picks.csv")
    record = {
        "directory": str(tmp_path),
        "inputs": {"images": "photos", "features": None},
        "classes": [0, 1, 2],
    }
    write(tmp_path / "round/picks.selection.json", json.dumps(record))
    assert cli_json("images", "report", "round/picks.csv")["labelled"] == 6


@pytest.mark.parametrize("working_folder", [".", "photos"])
def test_nothing_written_holds_an_absolute_path(inputs, tmp_path, monkeypatch, working_folder):
    monkeypatch.chdir(working_folder)
    out, labels = tmp_path / "out", tmp_path / "y.npy"
    inputs |= {"features": inputs["probabilities"], "classes": write(tmp_path / "names.txt", "0\n1\n2")}
    labelled(inputs | {"exclude": write(tmp_path / "seen.txt", "0")}, out / "picks.csv")
    cli_json("images", "report", out / "picks.csv", images=inputs["images"], out=out / "report")
    cli_json("images", "faults", **inputs, labels=labels, out=out / "faults.csv")
    methods = f"gini,{out / 'picks.csv'}"
    cli_json("images", "compare", **inputs, labels=labels, budget=3, methods=methods, out=out / "comparison")
    assert [path for path, content in files(out).items() if tmp_path.name.encode() in content] == []
