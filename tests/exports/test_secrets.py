"""No page or export holds a command's arguments or environment, a password or an absolute path."""

import json
import shlex
import string
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import CUT_IN, rig, write

from hairpin.harness import compare, export, make_report, replay, run
from hairpin.harness.engine.plan import Rig
from hairpin.harness.output.provenance import public
from hairpin.harness.plugins.config import Choice

ARGUMENTS = "--api-key FAKE222 --url https://bob:FAKE333@example.invalid -pFAKE444 --pin 987"
SCRIPT = """
case "$(cat)" in
  *left*) echo "refused $SIM_PASSWORD $SIM_TOKEN by $(pwd)/rig.sh $*" >&2; exit 1;;
  *) echo '{"min_distance_m": -1, "duration_s": 5}';;
esac
"""


def rig_of(use, **options):
    return Rig(backend=Choice(name="mine", use=use, options=options), directory="/srv/some project")


@pytest.mark.parametrize("as_variant", [False, True])
def test_no_file_holds_what_the_command_was_given(tmp_path, monkeypatch, as_variant):
    monkeypatch.setenv("SIM_TOKEN", "FAKE555")
    monkeypatch.setattr("hairpin.harness.output.charts.write_figures", lambda *_: None)
    use = f"command:env SIM_PASSWORD=FAKE111 sh {write(tmp_path / 'rig.sh', SCRIPT)} {ARGUMENTS}"
    config = write(tmp_path / "c.toml", f"[backends.mine]\nuse = {json.dumps(use)}")
    options = {"space": write(tmp_path / "s.toml", CUT_IN), "config": config, "retries": 1, "max_errors": 0}
    results = run("random", backend="mine" if as_variant else use, tests=6, out=tmp_path / "o", **options)
    assert set(results.tests["status"]) == {"violation", "error"}
    assert "FAKE111 FAKE555" in results.record.details["error"].dropna().iloc[0]

    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    spoilt = results.tests["test"][results.tests["status"] == "error"].iloc[0]
    files = [results.report, make_report(results.out, replay=[spoilt], out="again").report]
    files += replay(results.out, spoilt, viewer=True).files[:1]
    for name in ("e.xml", "e.json", "e.parquet"):
        export(results.out, name)
        files.append(Path(name))
    for file in files:
        content = file.read_bytes()
        assert [
            word
            for word in ("FAKE", "--api-key", "bob:", "pin 987", str(tmp_path))
            if word.encode() in content
        ] == []
        assert "command:sh" in content.decode(errors="ignore")
    assert "refused" in Path("e.xml").read_text()


def test_generators_of_the_users_own_are_shown_without_their_folders(tmp_path):
    code = "from hairpin.selectors.random_choice import RandomChoice\nclass Mine(RandomChoice): pass"
    names = []
    for folder in ("one", "two"):
        (tmp_path.parent / f"{tmp_path.name}-{folder}").mkdir()
        names.append(f"python:{write(tmp_path.parent / f'{tmp_path.name}-{folder}' / 'g.py', code)}:Mine")
    results = compare(names, 1, tests=2, workers=1, **rig(tmp_path))
    export(results.out, "e.csv")
    assert pd.read_csv("e.csv")["generator"].nunique() == 2
    assert str(tmp_path.parent) not in results.report.read_text() + Path("e.csv").read_text()


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("command:./sim", "command:sim"),
        ("command:/opt/my/sim --fast", "command:sim …"),
        ("command:A=1 /usr/bin/env B='x y' sim x", "command:sim …"),
        ("command:env -S 'sim hunter2'", "command:env …"),
        ("command:sim 'unclosed", "command:… …"),
        ("python:/data/Jo Doe/rig.py:drive", "python:…/rig.py:drive"),
        ("/data/a b/old, /data/c/older", "…/old, …/older"),
        (
            'File "/usr/lib/x.py", line 3: no /opt/a/b.so in 5 km/h',
            'File "…/x.py", line 3: no …/b.so in 5 km/h',
        ),
        ("see file:///data/jo/x.log", "see file://…/x.log"),
        ("ray://jo:p@ss@head:10001/a/b?token=x", "ray://…@head:10001/a/b?…"),
        ("no login for jo:hunter2@db:5432", "no login for …@db:5432"),
        *((same, same) for same in ("sim", "python:rigs/a.py:f", "</b><i>x</i>", "a / b / c", "../up/there")),
    ],
)
def test_names_and_messages(text, shown):
    assert public(text) == shown


def test_a_message_keeps_what_is_no_secret():
    ran_on = rig_of("python:rig.py:Rig", login={"word": "swordfish"}, api_key=123456, steps=2000)
    message = "exit code 1: swordfish, 123456 and 2000 in /srv/some project/rig.py"
    assert public(message, ran_on) == "exit code 1: …, … and 2000 in rig.py"


@given(st.text(string.ascii_letters + string.digits + string.punctuation + " ", max_size=12), st.data())
def test_any_argument_is_hidden_however_it_is_repeated(start, data):
    secret = f"{start}Zq7Zq7Zq7"
    words = data.draw(
        st.sampled_from([[secret], ["-k", secret], [f"--k={secret}"], ["-c", f"go {secret} now"]])
    )
    ran_on = rig_of(f"command:{shlex.join(['sim', *words])}")
    for message in (" ".join(words), repr(words), json.dumps(words), shlex.join(words), secret[-7:]):
        assert "Zq7" not in public(f"exit code 1: {message}", ran_on)
