import io
import json
import re
import tracemalloc
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from support import ROOT, make_space, write

from hairpin.harness.backends.image.sources import open_images
from hairpin.harness.jobs.setup import read_prior
from hairpin.scenarios import InputError, limits, load_space
from hairpin.scenarios.io.text import read_json, read_toml
from hairpin.scenarios.tables import read_table

SPACE = make_space({"x": {"min": 0, "max": 9}})
SHEET = "xl/worksheets/sheet1.xml"


def workbook_with(path, change):
    """A workbook of three rows, whose sheet's XML went through `change`."""
    plain = io.BytesIO()
    pd.DataFrame({"x": [1, 2, 3], "gap": 1}).to_excel(plain, index=False)
    with zipfile.ZipFile(plain) as source, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as target:
        for name in source.namelist():
            target.writestr(name, change(source.read(name)) if name == SHEET else source.read(name))
    return path


def test_the_docs_state_every_limit():
    page = (ROOT / "docs" / "reference" / "limits.md").read_text()
    for name, value in vars(limits).items():
        if name.isupper() and name not in ("MB", "GB"):
            stated = limits.size_text(value) if name.endswith("BYTES") else f"{value:,.0f}"
            assert re.search(rf"\| {stated}\b|(over|to) {stated}\b", page), name


@pytest.mark.parametrize(
    ("read", "most"),
    [
        (lambda path: read_table(path, SPACE), limits.TABLE_BYTES),
        (read_toml, limits.TOML_BYTES),
        (read_json, limits.JSON_BYTES),
    ],
)
def test_a_huge_file_is_refused_unread(tmp_path, read, most):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(most + 1)
    with pytest.raises(InputError, match=f"larger than {limits.size_text(most)}"):
        read(tmp_path / "huge")


def test_too_many_rows_or_columns_of_text(tmp_path):
    with pytest.raises(InputError, match="more than 5,000,000 rows"):
        read_table(write(tmp_path / "t.csv", "x,gap\n" + "1,1\n" * (limits.TABLE_ROWS + 1)), SPACE)
    with pytest.raises(InputError, match="more than 100,000 columns"):
        read_table(write(tmp_path / "t.csv", "x,gap" + ",y" * limits.TABLE_COLUMNS + "\n1,1\n"), SPACE)
    with pytest.raises(InputError, match="a row of over 1 MB"):
        read_table(write(tmp_path / "t.csv", "x,gap\n1," + "1" * 3 * limits.ROW_BYTES), SPACE)
    with pytest.raises(InputError, match="more than 250,000,000 cells"):
        read_table(write(tmp_path / "t.csv", "x,gap" + "," * 90_000 + "\n" * 3000 + "1,1"), SPACE)


@pytest.mark.parametrize("ending", ["csv", "xlsx", "parquet"])
def test_a_table_at_the_limit_loads_and_one_past_it_does_not(tmp_path, monkeypatch, ending):
    path, frame = tmp_path / f"t.{ending}", pd.DataFrame({"x": range(4), "gap": 1})
    getattr(frame, "to_excel" if ending == "xlsx" else f"to_{ending}")(path, index=False)
    monkeypatch.setattr(limits, "TABLE_ROWS", 4)
    assert len(read_table(path, SPACE)) == 4
    monkeypatch.setattr(limits, "TABLE_ROWS", 3)
    with pytest.raises(InputError, match="more than 3 rows"):
        read_table(path, SPACE)


def test_a_small_workbook_that_unpacks_to_a_huge_one(tmp_path):
    path = workbook_with(tmp_path / "t.xlsx", lambda xml: xml + b" " * limits.ANY_RATIO_BYTES)
    assert path.stat().st_size < 100_000
    with pytest.raises(InputError, match="unpacks to more than 64 MB"):
        read_table(path, SPACE)


def test_a_workbook_of_entities_that_multiply(tmp_path):
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))
    doctype = f'<!DOCTYPE worksheet [<!ENTITY e0 "1111">{entities}]>'.encode()
    path = workbook_with(
        tmp_path / "t.xlsx",
        lambda xml: doctype + xml[xml.index(b"<worksheet") :].replace(b"<v>3<", b"<v>&e10;<"),
    )
    with pytest.raises(InputError, match="not a readable"):
        read_table(path, SPACE)


@pytest.mark.parametrize("stated", [b"A1:B2", b"A1:XFD1048576"])
def test_a_workbook_that_misstates_its_size_is_read_in_full(tmp_path, stated):
    path = workbook_with(tmp_path / "t.xlsx", lambda xml: xml.replace(b"A1:B4", stated))
    assert openpyxl.load_workbook(path, read_only=True).active.max_row != 4
    assert read_table(path, SPACE).frame["x"].tolist() == [1, 2, 3]


@pytest.mark.parametrize("depth", [limits.NESTING + 1, 100_000])
@pytest.mark.parametrize(
    ("read", "nested"),
    [
        (read_toml, lambda n: "a = " + "[" * n + "]" * n),
        (read_toml, lambda n: "a." * n + "a = 1"),
        (read_toml, lambda n: "[" + '"a".' * n + "a]"),
        (read_toml, lambda n: "b = { " + "a . " * n + "a = 1 }"),
        (read_json, lambda n: '{"a":' * n + "1" + "}" * n),
    ],
)
def test_nesting(tmp_path, read, nested, depth):
    assert read(write(tmp_path / "file", nested(limits.NESTING - 2)))
    with pytest.raises(InputError, match="nested more than 50 deep"):
        read(write(tmp_path / "file", nested(depth)))


def test_numbers_of_endless_length(tmp_path):
    for read, text in ((read_toml, "a = "), (read_json, "")):
        with pytest.raises(InputError, match="thousands of digits"):
            read(write(tmp_path / "file", text + "9" * 5000))
    with pytest.raises(InputError, match="too large"):
        make_space({"x": {"values": [json.loads("9" * 400)]}})


def test_variables_values_and_requirements():
    def many(count, content):
        return {f"n{number}": content for number in range(count)}

    one, requirement = {"values": [0]}, {"measure": "gap", "above": 0}
    largest = many(limits.VARIABLES - 1, one) | {"x": {"values": list(range(limits.VALUES))}}
    assert make_space(largest, many(limits.REQUIREMENTS, requirement)).size == limits.VALUES
    with pytest.raises(InputError, match="more than 10,000 variables"):
        make_space(many(limits.VARIABLES + 1, one))
    with pytest.raises(InputError, match="more than 100,000 values"):
        make_space({"x": {"values": list(range(limits.VALUES + 1))}})
    with pytest.raises(InputError, match="more than 1,000 requirements"):
        make_space({"x": one}, many(limits.REQUIREMENTS + 1, requirement))


def test_a_row_of_a_prior_takes_less_than_a_kilobyte(tmp_path):
    """At this rate a million take a gigabyte. benchmarks/tables_scale.py measures the whole."""
    space, rng, rows = load_space("driving"), np.random.default_rng(0), 5000
    frame = pd.DataFrame(space.decode(space.sample(rng, rows)))
    frame.assign(**{name: rng.random(rows) for name in space.measures}).to_csv(tmp_path / "t.csv")
    tracemalloc.start()
    try:
        prior = read_prior(tmp_path / "t.csv", space)
        kept, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert len(prior) == rows
    assert kept < 300 * rows
    assert peak < 1000 * rows


def test_an_array_of_huge_images(tmp_path):
    np.lib.format.open_memmap(tmp_path / "huge.npy", "w+", np.uint8, (1, 10_001, 10_000))
    with pytest.raises(InputError, match="more than 100,000,000 pixels"):
        open_images(tmp_path / "huge.npy")
