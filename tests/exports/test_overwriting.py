"""No --out destroys a file, and no two commands write one."""

from pathlib import Path

import pytest
from support import CUT_IN, cli, rig, write

from hairpin.harness import export, make_report, run
from hairpin.harness.output.writing import guarded_file, guarded_folder
from hairpin.scenarios import InputError

HEADER = "side,gap_m,cars,road,exit,min_distance_m\n"


@pytest.fixture(autouse=True)
def _two_tables(tmp_path, monkeypatch):
    monkeypatch.setenv("HAIRPIN_CACHE", str(tmp_path / "cache"))
    write(tmp_path / "s.toml", CUT_IN)
    write(tmp_path / "a.csv", HEADER + "left,9,0,0,0,1\nleft,8,0,0,0,-1\n")
    write(tmp_path / "b.csv", HEADER + "right,7,0,0,0,3\n")


def refused(path, *arguments):
    before = Path(path).read_bytes()
    result = cli(*arguments, space="s.toml")
    return result.exit_code == 2 and "would overwrite" in result.stderr and Path(path).read_bytes() == before


@pytest.mark.parametrize("out", ["x.csv", "x.json", "x.xml", "x.parquet"])
def test_only_the_same_export_replaces_a_file(tmp_path, out):
    export("a.csv", out, space="s.toml")
    first = Path(out).read_bytes()
    write(tmp_path / "a.csv", Path("a.csv").read_text() + "left,7,0,0,0,2\n")
    export(tmp_path / "a.csv", f"./{out}", space="s.toml")
    assert Path(out).read_bytes() != first

    assert refused(out, "export", "b.csv", "--out", out)
    assert refused(out, "export", "a.csv", "--violations", "--out", out)
    Path(out).write_bytes(Path(out).read_bytes() + b" ")
    assert refused(out, "export", "a.csv", "--out", out)
    assert {path.name for path in tmp_path.iterdir()} == {"cache", "s.toml", "a.csv", "b.csv", out}


@pytest.mark.parametrize("out", ["s.toml", "b.csv", "a.csv", "link"])
def test_the_users_own_files_stay(out):
    Path("link").symlink_to("b.csv")
    assert refused(out, "export", "a.csv", "--out", out)


def test_a_report_keeps_what_is_not_its_own(tmp_path, monkeypatch):
    monkeypatch.setattr("hairpin.harness.output.charts.write_figures", lambda *_: None)
    for _ in range(2):
        make_report("b.csv", space="s.toml", out="shown")
    assert refused("shown/report.html", "report", "a.csv", "--out", "shown")
    (tmp_path / "paper" / "figures").mkdir(parents=True)
    mine = write(tmp_path / "paper" / "figures" / "distinct.svg", "<svg/>")
    assert refused(mine, "report", "a.csv", "--out", "paper")


def test_a_target_has_one_writer_at_a_time():
    with guarded_file("x.csv", "evaluate"), guarded_folder("shown", [], "explain"):
        for command, out in (("export", "x.csv"), ("report", "shown")):
            assert "another Hairpin is writing" in cli(command, "a.csv", out=out, space="s.toml").stderr
        export("a.csv", "y.csv", space="s.toml")
    assert len(export("a.csv", "x.csv", space="s.toml")) == 2


def test_an_interrupted_job_may_go_on_with_its_own_files():
    with pytest.raises(KeyboardInterrupt), guarded_folder("out", ["1", "2"], "job") as folder:
        write(folder / "1", "half")
        raise KeyboardInterrupt
    with guarded_folder("out", ["1", "2"], "job"):
        assert Path("out/1").read_text() == "half"
    with pytest.raises(InputError, match="would overwrite out/1"), guarded_folder("out", ["1"], "other"):
        pass


def test_without_a_cache_a_file_is_written_and_then_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("HAIRPIN_CACHE", str(tmp_path / "b.csv"))
    export("a.csv", "x.csv", space="s.toml")
    assert refused("x.csv", "export", "a.csv", "--out", "x.csv")


def test_a_run_leaves_the_users_own_figures_alone(tmp_path):
    (tmp_path / "paper" / "figures").mkdir(parents=True)
    mine = write(tmp_path / "paper" / "figures" / "violations.svg", "<svg/>")
    run("random", tests=1, out="paper", **rig(tmp_path))
    assert [file.read_text() for file in mine.parent.iterdir()] == ["<svg/>"]
