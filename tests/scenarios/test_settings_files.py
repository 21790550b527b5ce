"""Space, config and scenario files as people type them."""

import random
import tomllib

import pytest
from support import CUT_IN, write

from hairpin.harness.plugins.config import Config
from hairpin.scenarios import InputError, load_space
from hairpin.scenarios.io.text import decode, read_json
from hairpin.scenarios.sources.toml import space_from_dict

SPACE = space_from_dict(tomllib.loads(CUT_IN), "cut-in")


@pytest.mark.parametrize(
    ("old", "new"),
    [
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
        ("min = 5.0", "min = 5,5", "line 7: .*decimal point"),
        ("integer = true", "integer = TRUE", "line 8: .*small letters"),
        ("name =", "name\u00a0=", "line 2: .*no-break space"),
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


def test_json_with_comments_and_trailing_commas(tmp_path):
    text = '// by hand\n{"a": [true, "TRUE,]",], /* it\'s */\n"b": "http://x#y", // last\n}'
    assert read_json(write(tmp_path / "f.json", text)) == {"a": [True, "TRUE,]"], "b": "http://x#y"}


@pytest.mark.parametrize(
    ("slip", "remedy"), [('"b": TRUE', "small letters"), ("# note", "//"), ("“b”: 1", "straight quotes")]
)
def test_what_is_not_json_gets_its_line_and_remedy(tmp_path, slip, remedy):
    with pytest.raises(InputError, match=f"line 3: .*{remedy}"):
        read_json(write(tmp_path / "f.json", f'{{\n"{"ä" * 40}": 1,\n{slip}\n\n\n}}'))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_short_texts_come_back_in_each_encoding(tmp_path, encoding):
    words = ["größe", "été", "€5", "“x”", "°", "µm", "Ö", "a", "1,2", "\n", "–", "\x1b[0m"]
    words += ["速度", "Зади", "✅"] if encoding != "cp1252" else []
    rng = random.Random(0)
    for text in (*words, *(",".join(rng.choices(words, k=rng.randint(2, 9))) for _ in range(100))):
        assert decode(text.encode(encoding), tmp_path) == text


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        ("a\ngröße\n".encode() + b"20\xb0\n", "line 3: is not UTF-8"),
        ("größe\n".encode("utf-8-sig") + b"\xe9", "line 2: is not UTF-8"),
        ("a\nдождь".encode("cp1251"), "line 2: is not UTF-8"),
        ("größe".encode("utf-16-le"), "Save it as UTF-8"),
    ],
)
def test_bytes_that_would_give_the_wrong_letters_are_refused(tmp_path, data, expected):
    with pytest.raises(InputError, match=expected):
        decode(data, tmp_path)


def test_a_key_that_json_gives_twice(tmp_path):
    with pytest.raises(InputError, match="gives gap_m twice"):
        read_json(write(tmp_path / "f.json", '{"gap_m": 1, "side": 0, "gap_m": 2}'))


def test_a_config_file_with_slips_gives_the_same_settings(tmp_path):
    from hairpin.harness.backends.sim import SimOptions

    text = '[Backends.lab]\nUse = " SIM"\nThreads = 2.0\ncompile-driver = false\ndevice = "CPU"'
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
