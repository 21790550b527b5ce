"""Space, config and scenario files as people type them."""

import tomllib

import pytest
from support import CUT_IN, write

from hairpin.harness.plugins.config import Config
from hairpin.scenarios import InputError, load_space
from hairpin.scenarios.io.text import read_json, read_toml
from hairpin.scenarios.sources.toml import space_from_dict

SPACE = space_from_dict(tomllib.loads(CUT_IN), "cut-in")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("integer = true", "integer = TRUE"),
        ("integer = true", 'integer = "True"'),
        ("min = 5.0", 'min = " 5,0"'),
        ("min = 0", "Min = 0.0"),
        ("[variables]", "[ Variables ]"),
        ("distinct_by", "distinct-by"),
        ('["side", "gap_m"]', '"Side, gap m"'),
        ("road = [1]", 'ROAD = ["Junction "]'),
        ("road = [1]", "road = 1.0"),
        ("name =", 'target = "No collision"\nName ='),
        (CUT_IN, f"```toml{CUT_IN}```\n"),
    ],
)
def test_a_space_file_with_a_slip_is_the_same_space(tmp_path, old, new):
    assert old in CUT_IN
    assert load_space(write(tmp_path / "other.toml", CUT_IN.replace(old, new))) == SPACE


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("min = 5.0", "min = 5,5", "decimal point"),
        ("min = 5.0", 'min = "1,250"', "valid number"),
        ("min = 5.0", "min = 5.0, MIN = 6", "gives 'min' twice"),
        ("min = 5.0", "min = true", "valid number"),
        ('"cut-in"', "“cut-in”", "straight quotes"),
        ('"cut-in"', r'"C:\Users\me"', "single quotes"),
    ],
)
def test_a_slip_that_could_mean_two_things_is_named(tmp_path, old, new, expected):
    with pytest.raises(InputError, match=expected):
        load_space(write(tmp_path / "wrong.toml", CUT_IN.replace(old, new)))


def test_mending_a_slip_leaves_strings_and_keys_alone(tmp_path):
    text = "a\u00a0= [TRUE, 'TRUE', \"x\u00a0\\\" True\"] # it's\nTrue = False\nc = '''\nTRUE\n'''"
    expected = {"a": [True, "TRUE", 'x\u00a0" True'], "True": False, "c": "TRUE\n"}
    assert read_toml(write(tmp_path / "f.toml", text)) == expected
    text = '// by hand\n{"a": [TRUE, "TRUE,]",], # it\'s\n"b": "http://x#y", // last\n}'
    assert read_json(write(tmp_path / "f.json", text)) == {"a": [True, "TRUE,]"], "b": "http://x#y"}


def test_a_key_that_json_gives_twice(tmp_path):
    with pytest.raises(InputError, match="gives gap_m twice"):
        read_json(write(tmp_path / "f.json", '{"gap_m": 1, "side": 0, "gap_m": 2}'))


def test_a_config_file_with_slips_gives_the_same_settings(tmp_path):
    from hairpin.harness.backends.sim import SimOptions

    text = '[Backends.lab]\nUse = " SIM"\nThreads = 2.0\ncompile-driver = FALSE\ndevice = "CPU"'
    choice = Config.load(write(tmp_path / "c.toml", text)).backend("lab")
    assert choice.use == "sim"
    assert repr(SimOptions.parse(choice.options, "lab")) == repr(SimOptions(threads=2, compile_driver=False))
    with pytest.raises(InputError, match=r"threads = 2\.5"):
        Config.load(write(tmp_path / "c.toml", text.replace("2.0", "2.5"))).backend("lab")


def test_a_slip_in_a_variant_never_drops_a_setting(tmp_path):
    from hairpin.harness.jobs.images.methods import choose_method

    text = '[generators.a]\nuse = "scout"\nRehearse = "sim"\n[Selectors.deepgd]\nGenerations = 7'
    path = write(tmp_path / "c.toml", text)
    assert Config.load(path).rehearsal("a") == "sim"
    assert choose_method("deepgd", path).options.generations == 7
    with pytest.raises(InputError, match="Did you mean 'selectors'"):
        choose_method("deepgd", write(path, text.replace("Selectors", "selector")))
