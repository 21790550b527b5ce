"""Whatever a file holds, it is read or refused with a message. FUZZ_EXAMPLES=5000 makes this a long run."""

import io
import json
import os
import zipfile
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import CUT_IN

from hairpin.harness import export
from hairpin.harness.backends.image.arrays import read_array
from hairpin.harness.backends.image.labels import Classes, read_ids, read_labels
from hairpin.harness.backends.image.matching import Matcher
from hairpin.harness.backends.image.scores import read_scores
from hairpin.harness.backends.image.sources import open_images
from hairpin.harness.budget import parse_duration
from hairpin.harness.plugins.config import Config
from hairpin.scenarios import InputError, load_space
from hairpin.scenarios.io.text import read_json
from hairpin.scenarios.sources.toml import space_from_dict, space_to_dict
from hairpin.scenarios.tables import read_table

fuzzed = settings(
    max_examples=int(os.environ.get("FUZZ_EXAMPLES", 40)), suppress_health_check=list(HealthCheck)
)

TABLE = (
    "test,side,gap_m,cars,road,exit,min_distance_m,duration_s,status,generator,repetition\n"
    '1,left,12.5,3,junction,2,-0.25,1200.5,violation,"a, b",1\n2,right,40,0,0,,,61,error,art,2\n'
)
CONFIG = '[generators.wide]\nuse = "art"\ncandidates = 25\n[backends.lab]\nuse = "sim"\nthreads = 2\n'
PIECES = st.sampled_from(
    [
        *"\"',;\t|\r\n\0.-e01 #=[]{}()\\é٣²\u00a0\ufeff",
        *(
            "inf",
            "-inf",
            "nan",
            "1e999",
            "1e30",
            "9" * 400,
            "TRUE",
            "n/a",
            "1,250",
            "```",
            "2024-01-01",
            " m",
            '""',
        ),
    ]
).map(str.encode) | st.binary(max_size=2)
LEAVES = (
    st.booleans()
    | st.integers()
    | st.floats()
    | st.sampled_from(
        [None, 0, 1, 10**400, 1e308, -1e308, "", "side", "road", "gap_m", "1", "junction", "test"]
    )
)
KEYS = st.sampled_from(
    ["min", "max", "values", "labels", "when", "integer", "ordered", "aliases", "road", "gap_m", "cars"]
)
CONTENTS = st.recursive(
    LEAVES, lambda parts: st.lists(parts, max_size=3) | st.dictionaries(KEYS, parts, max_size=2), max_leaves=5
)


def damaged(sample):
    """The sample with a few stretches replaced by what parsers trip on."""
    sample = sample.encode() if isinstance(sample, str) else sample

    def edited(edits):
        content = sample
        for start, length, piece in edits:
            content = content[:start] + piece + content[start + length :]
        return content

    edit = st.tuples(st.sampled_from(range(len(sample) + 1)), st.integers(0, 6), PIECES)
    return st.lists(edit, min_size=1, max_size=3).map(edited)


def saved(path, content):
    path.write_bytes(content)
    return path


def packed(save):
    content = io.BytesIO()
    save(content)
    return content.getvalue()


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


@pytest.fixture(scope="module")
def space(home):
    return load_space(saved(home / "space.toml", CUT_IN.encode()))


@pytest.fixture(scope="module")
def frame():
    return pd.read_csv(io.StringIO(TABLE))


def check_table(path, space):
    with suppress(InputError):
        for outcome in read_table(path, space).usable().packed():
            assert space.scenario(space.point(outcome.scenario)) == outcome.scenario


def check_space(space):
    assert space_from_dict(json.loads(json.dumps(space_to_dict(space))), "stored") == space
    scenario = space.random_scenario(np.random.default_rng(0))
    assert space.scenario(space.point(scenario)) == scenario
    assert space.size >= 1


@fuzzed
@given(damaged(TABLE), st.sampled_from(["csv", "json", "junit", "parquet"]))
def test_a_table_of_text_all_the_way_to_an_export(home, space, content, format):
    check_table(saved(home / "t.csv", content), space)
    with suppress(InputError):
        export(home / "t.csv", home / "out", format=format, space=space)


@fuzzed
@given(st.data())
def test_a_parquet_file(home, space, frame, data):
    check_table(saved(home / "t.parquet", data.draw(damaged(packed(frame.to_parquet)))), space)


@pytest.fixture(scope="module")
def workbook(frame):
    with zipfile.ZipFile(io.BytesIO(packed(frame.to_excel))) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@fuzzed
@given(st.data())
def test_the_parts_of_a_workbook(home, space, workbook, data):
    part = data.draw(st.sampled_from([name for name in workbook if "theme" not in name]))
    with zipfile.ZipFile(home / "t.xlsx", "w") as archive:
        for name, content in (workbook | {part: data.draw(damaged(workbook[part]))}).items():
            archive.writestr(name, content)
    check_table(home / "t.xlsx", space)


@fuzzed
@given(damaged(CUT_IN))
def test_the_text_of_a_space_file(home, content):
    with suppress(InputError):
        check_space(load_space(saved(home / "s.toml", content)))


@fuzzed
@given(st.data(), KEYS, CONTENTS)
def test_the_structure_of_a_space_file(space, data, key, content):
    changed = space_to_dict(space)
    for variable in changed["variables"].values():
        variable.pop("labels", None)
    part = data.draw(st.sampled_from([changed, changed["variables"], *changed["variables"].values()]))
    part[data.draw(st.sampled_from([key, *part]))] = content
    with suppress(InputError):
        check_space(space_from_dict(changed, "fuzzed"))


@fuzzed
@given(damaged(CONFIG))
def test_a_config_file(home, content):
    with suppress(InputError):
        config = Config.load(saved(home / "c.toml", content))
        assert (config.generator("wide").name, config.backend("lab").name) == ("wide", "lab")


@fuzzed
@given(damaged('{"side": "left", "gap_m": 12.5, "cars": 3, "road": 1, "exit": 2}'))
def test_a_scenario_file(home, space, content):
    with suppress(InputError):
        if isinstance(scenario := read_json(saved(home / "s.json", content)), dict):
            assert np.isfinite(space.point(scenario)).all()


@fuzzed
@given(damaged("1h 30.5min"))
def test_a_length_of_time(content):
    with suppress(InputError):
        assert 0 < parse_duration(content.decode(errors="replace"), "--budget") < np.inf


@pytest.fixture(scope="module")
def matcher(home):
    np.save(home / "images.npy", np.zeros((3, 4, 4), np.uint8))
    return Matcher(open_images(home / "images.npy"))


@fuzzed
@given(
    damaged("id,label,cat,dog\n0,cat,0.25,0.75\n1,dog,1,0\n2,1,0.5,0.5\n")
    | damaged(",0,1\n0,0.25,0.75\n1,1,0\n2,0.5,0.5\n")
    | damaged("0 1\n1 0\n1 0\n")
    | damaged("0\n1\n1\n")
)
def test_the_tables_about_images(home, matcher, content):
    path = saved(home / "about.csv", content)
    with suppress(InputError):
        assert len(read_scores(path, matcher, ("probabilities",)).values) == 3
    with suppress(InputError):
        assert set(read_labels(path, matcher, Classes(["cat", "dog"])).classes) <= {-1, 0, 1}
    with suppress(InputError):
        assert set(read_ids(path, matcher)) <= {0, 1, 2}


@fuzzed
@given(
    damaged(packed(lambda file: np.save(file, np.eye(2))))
    | damaged(packed(lambda file: np.savez_compressed(file, x=np.eye(2))))
    | damaged(b"\0\0\x08\x02\0\0\0\x02\0\0\0\x02abcd")
)
def test_an_array_file(home, content):
    with suppress(InputError):
        assert not read_array(saved(home / "array", content), ["x"]).dtype.hasobject
