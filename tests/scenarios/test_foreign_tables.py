"""Tables as other tools save them, and as Hairpin's own exports come back."""

import json

import numpy as np
import optuna
import pandas as pd
import pytest
from support import make_space, write

from hairpin.harness import export
from hairpin.harness.results.record import load_record
from hairpin.scenarios import InputError
from hairpin.scenarios.io.spelling import parse_value
from hairpin.scenarios.tables import read_table

VARIABLES = {"speed": {"min": 10, "max": 30}, "side": {"values": ["left", "right"]}}
SPACE = make_space(VARIABLES)
RUNS = pd.DataFrame(
    {"speed": [28.0, 12.5, 15.0], "side": ["left", "right", "left"], "gap": [-27.2, 42.8, 28.75]}
)
RECORDS = RUNS.to_dict("records")
NESTED = [{"config": {"speed": r["speed"], "side": r["side"]}, "scores": {"gap": r["gap"]}} for r in RECORDS]
SAVERS = {
    "csv": lambda frame, path: frame.to_csv(path),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "xlsx": lambda frame, path: frame.to_excel(path),
    "json": lambda frame, path: frame.to_json(path, date_format="iso"),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True, date_format="epoch"),
}


def measuring(measure, variables=VARIABLES):
    return make_space(variables, {"stops": {"measure": measure, "above": 0}})


def statuses(path, space=SPACE):
    return load_record(path, space).tests["status"].tolist()


@pytest.fixture(scope="module")
def study():
    """A violation, a pass, and a trial in each other state, whose values would pass or violate."""
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    states = optuna.trial.TrialState
    for value, state in [
        (-1, "COMPLETE"),
        (2, "COMPLETE"),
        (-3, "FAIL"),
        (-4, "PRUNED"),
        (5, "PRUNED"),
        (6, ""),
    ]:
        trial = study.ask()
        trial.suggest_float("speed", 10, 30)
        trial.set_user_attr("gap", value)
        if state != "FAIL":
            trial.suggest_categorical("side", ["left", "right"])
        trial.report(value, 0)
        if state:
            study.tell(trial, value if state == "COMPLETE" else None, states[state])
    study.enqueue_trial({"speed": 20})
    assert {trial.state for trial in study.trials} == set(states)
    return study


@pytest.mark.filterwarnings("ignore:.*epoch")
@pytest.mark.parametrize("measure", ["value", "gap"])
@pytest.mark.parametrize("ending", SAVERS)
def test_an_optuna_study_with_every_state(tmp_path, study, ending, measure):
    SAVERS[ending](study.trials_dataframe(), path := tmp_path / f"trials.{ending}")
    table = read_table(path, measuring(measure))
    assert statuses(path, table.space) == ["violation", "pass", *["error"] * 5]
    assert table.frame["test"].tolist() == [trial.number for trial in study.trials]
    for outcome, trial in zip(table.usable().outcomes(), study.trials[:2], strict=True):
        assert outcome.scenario == pytest.approx(trial.params)
        assert outcome.measures == {measure: trial.value}
        assert outcome.duration_s == pytest.approx(trial.duration.total_seconds(), abs=0.002)


@pytest.mark.parametrize("measure", ["value", "gap"])
def test_a_study_with_a_header_of_two_rows(tmp_path, study, measure):
    study.trials_dataframe(multi_index=True).to_csv(tmp_path / "t.csv")
    assert statuses(tmp_path / "t.csv", measuring(measure)) == ["violation", "pass", *["error"] * 5]


@pytest.mark.filterwarnings("ignore:.*experimental")
@pytest.mark.parametrize(("names", "measure"), [(None, "values_1"), (["cost", "gap"], "gap")])
def test_a_study_with_two_objectives_and_parameters_named_as_its_columns(tmp_path, names, measure):
    study = optuna.create_study(directions=["minimize"] * 2)
    if names:
        study.set_metric_names(names)
    study.optimize(lambda t: (t.suggest_int("state", 3, 3), -t.suggest_int("number", 7, 7)), n_trials=1)
    study.trials_dataframe().to_csv(tmp_path / "t.csv")
    whole = {"min": 0, "max": 9, "integer": True}
    (outcome,) = read_table(
        tmp_path / "t.csv", measuring(measure, {"state": whole, "number": whole})
    ).outcomes()
    assert (outcome.scenario, outcome.measures) == ({"state": 3, "number": 7}, {measure: -7})


@pytest.mark.parametrize("title", ["status", "State"])
@pytest.mark.parametrize("word", ["error", "FAILED", "fail", "crashed", "Timed out", "invalid", "Abbruch"])
def test_a_bad_status_never_passes_and_never_erases_a_violation(tmp_path, title, word):
    text = f"speed,side,gap,{title}\n20,left,1,passed\n20,left,1,{word}\n20,left,-1,{word}\n,,,{word}\n"
    table = read_table(write(tmp_path / "t.csv", text), SPACE)
    assert table.spoilt.tolist() == [False, True, False, True]
    assert table.invalid.tolist() == [False, word == "invalid", False, word == "invalid"]
    assert [SPACE.status(outcome) for outcome in table.usable().outcomes()] == ["pass", "violation"]


@pytest.mark.parametrize(
    ("title", "words", "spoilt"),
    [("state", "dry wet", False), ("status", "reviewed reviewed", False), ("status", "0 137", True)],
)
def test_a_column_of_statuses_without_a_known_word(tmp_path, title, words, spoilt):
    text = f"speed,side,gap,{title}\n" + "".join(f"20,left,1,{word}\n" for word in words.split())
    table = read_table(write(tmp_path / "t.csv", text), SPACE, keep_others=True)
    assert table.spoilt.tolist() == [spoilt] * 2
    assert table.others.iloc[:, 0].tolist() == words.split()


JSON_TEXTS = {
    **{o: RUNS.to_json(orient=o) for o in ("records", "columns", "index", "split", "table")},
    "lines": RUNS.to_json(orient="records", lines=True),
    "lists": json.dumps(RUNS.to_dict("list")),
    "nested, indented": json.dumps({"_checkpoint": {"records": NESTED}}, indent=2),
    "by name": json.dumps({f"run {n}": record for n, record in enumerate(NESTED)}),
    "beside the best": json.dumps(
        {"best": RECORDS[0] | {"status": "ok"}, "runs": RECORDS, "log": [{"a": 1}]}
    ),
    "with a comment": "// from Monday\n" + json.dumps(RECORDS).replace("]", ",]"),
}


@pytest.mark.parametrize("shape", JSON_TEXTS)
def test_json_of_any_shape(tmp_path, shape):
    assert (
        read_table(write(tmp_path / "t.json", JSON_TEXTS[shape]), SPACE).frame.to_dict("records") == RECORDS
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (RUNS.to_json(orient="values"), "is JSON, but .* a list of objects"),
        ("[]", "is JSON"),
        (json.dumps({"passed": RECORDS, "failed": [{"speed": 20, "side": "left"}]}), "'passed' and 'failed'"),
        (json.dumps([RECORDS[0], RECORDS[1] | {"gap": "far"}]), "record 2: gap is 'far'"),
        (json.dumps([RECORDS[0], {"side": "left"}]), "record 2: speed is empty"),
        (JSON_TEXTS["lines"][:-5], "line 3: is not valid JSON"),
    ],
)
def test_json_that_is_no_sound_table(tmp_path, text, expected):
    with pytest.raises(InputError, match=expected):
        read_table(write(tmp_path / "t.json", text), SPACE)


@pytest.mark.parametrize(("ending", "test"), [("csv", None), ("parquet", None), ("json", None), ("json", 2)])
def test_every_export_loads_again(tmp_path, ending, test):
    space = make_space(VARIABLES | {"seed": {"values": ["=a", "b.c"]}, "lead.wet": {"values": [True, False]}})
    runs = RUNS.assign(seed="=a", duration_s=[1.5, None, 3], status=["", "", "error"], **{"lead.wet": True})
    runs.to_csv(tmp_path / "t.csv")
    export(tmp_path / "t.csv", tmp_path / f"again.{ending}", space=space, test=test)
    expected = read_table(tmp_path / "t.csv", space).outcomes()
    assert read_table(tmp_path / f"again.{ending}", space).outcomes() == (expected[1:2] if test else expected)


@pytest.mark.parametrize("kind", [np.float64, np.float32])
@pytest.mark.parametrize("ending", ["csv", "parquet", "json"])
def test_a_sweep_in_float_steps_hits_the_listed_values(tmp_path, ending, kind):
    listed = [n / 10 for n in range(-3, 11)]
    swept = np.cumsum(np.array([-0.3, *[0.1] * 13], kind))
    assert swept.tolist() != listed
    space = make_space(
        {
            "rain": {"values": listed},
            "tenths": {"min": -3, "max": 10, "integer": True},
            "x": {"min": 0, "max": 0.3},
        }
    )
    frame = pd.DataFrame({"rain": swept, "tenths": swept * 10, "x": float(kind(0.1) * 3), "gap": 1})
    SAVERS[ending](frame, tmp_path / "t")
    expected = [{"rain": rain, "tenths": round(rain * 10), "x": 0.3} for rain in listed]
    assert read_table(tmp_path / "t", space).usable().scenarios() == expected
    assert space.decode(space.encode(frame.drop(columns="gap").to_dict("records"))) == expected
    assert [parse_value(space.variables[0], repr(number)) for number in swept.tolist()] == listed


@pytest.mark.parametrize(
    ("variable", "number"),
    [
        ({"values": [0.3, 0.4]}, 0.30001),
        ({"values": [10_000_000, 20_000_000]}, 10_000_001.0),
        ({"values": [0, 1e-9]}, 4e-10),
        ({"values": [1.0, 1.0000001]}, 1.0000003),
        ({"values": [0.3]}, float("inf")),
        ({"min": 0, "max": 1}, 1.0001),
        ({"min": 0, "max": 9, "integer": True}, 2.001),
        ({"min": 0, "max": 9, "integer": True}, float("nan")),
    ],
)
def test_another_number_is_not_rounded_into_the_space(variable, number):
    assert np.isnan(make_space({"x": variable}).variables[0].code(number))


def test_the_users_other_columns_keep_their_titles_and_text(tmp_path):
    text = 'Test ID,speed,side,Note,gap,Note,\n007,20,left,"a, b",1,NA,\n\n1.50,21,right,,2,\'=1,\n'
    table = read_table(write(tmp_path / "t.csv", text), SPACE, keep_others=True)
    assert table.others.index.tolist() == [2, 4]
    assert table.others.columns.tolist() == ["Test ID", "Note", "Note"]
    assert table.others.to_numpy().tolist() == [["007", "a, b", "NA"], ["1.50", "", "=1"]]
    assert table.where(np.array([False, True])).others.index.tolist() == [4]


@pytest.mark.parametrize(
    ("name", "title"),
    [("friction", "fricton"), ("rain", "Rian"), ("friction", "Friction (mu)"), ("lead_kmh", "lead_mph")],
)
def test_a_misspelt_column_of_a_fixed_variable_is_refused(tmp_path, name, title):
    space = make_space(VARIABLES | {name: {"values": [1.0]}})
    with pytest.raises(InputError, match=f"Spell it '{name}'"):
        read_table(write(tmp_path / "t.csv", f"speed,side,{title}\n20,left,0.35\n"), space)
    assert len(read_table(write(tmp_path / "t.csv", "speed,side,Note,rank\n20,left,a,1\n"), space)) == 1
