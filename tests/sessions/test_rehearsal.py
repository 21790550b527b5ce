import shlex
import sqlite3

import pytest
from support import TIMED, at_test, cli, interrupted, rig, write

from hairpin.harness import compare, resume, run
from hairpin.harness.store.store import Store
from hairpin.scenarios import InputError
from hairpin.scenarios.seeds import derive_seed

FOLLOWER = '''
from hairpin.scenarios import Generator

class Follower(Generator):
    """Tests whichever of a few scenarios came closest in rehearsal."""

    def ask(self, n):
        candidates = [self.space.random_scenario(self.rng) for _ in range(20)]
        if self.rehearse is None:
            return candidates[:n]
        outcomes = self.rehearse(candidates + candidates[:2])
        assert [outcome.scenario for outcome in outcomes] == candidates + candidates[:2]
        closest = sorted(outcomes[:20], key=lambda outcome: outcome.measures.get("min_distance_m", 1e9))
        return [outcome.scenario for outcome in closest[:n]]
'''
GENERATOR = "python:follower.py:Follower"
BY_SEED = 'return {"min_distance_m": s["gap_m"] + seed % 7, "seed_given": seed, "duration_s": 1e6}'
UNSEEDED = 'return {"min_distance_m": os.urandom(1)[0]}'


@pytest.fixture
def options(tmp_path):
    write(tmp_path / "follower.py", FOLLOWER)
    return rig(tmp_path) | {"rehearse": rig(tmp_path, BY_SEED, name="cheap")["backend"], "report": False}


def rehearsed(folder):
    with Store(folder, writing=False) as store:
        return {
            (row.key.generator, row.key.repetition): store.log(row.key)
            for row in store.sessions()
            if row.key.role == "rehearsal"
        }


def test_rehearsals_guide_the_search_and_are_stored_but_never_counted(options):
    results = run(GENERATOR, budget="5m", seed=3, **options)
    assert results.tests["status"].tolist() == ["violation"] * 5
    assert results.sessions["elapsed_s"].item() == 300
    assert "seed_given" not in results.tests
    (log,) = rehearsed(results.out).values()
    assert {ask.role for ask in log.asks} == {"rehearsal"}
    assert [tell.measures["seed_given"] for tell in log.tells] == [
        derive_seed(3, 1, "rehearsal", count) for count in range(1, 5 * 22 + 1)
    ]
    later = run("random", tests=1, prior=results.out, **options | {"rehearse": None})
    with sqlite3.connect(later.out / "results.sqlite") as db:
        assert db.execute("SELECT COUNT(*) FROM asks WHERE role = 'prior'").fetchone() == (5,)
    db.close()


def test_workers_rehearse_as_one_process_does(options):
    plain, parallel = (compare(GENERATOR, 2, tests=3, workers=workers, **options) for workers in (1, 2))
    assert plain.tests.equals(parallel.tests)
    assert len(rehearsed(plain.out)) == 2
    for session, log in rehearsed(plain.out).items():
        assert log.outcomes() == rehearsed(parallel.out)[session].outcomes()


def test_resume_answers_from_the_store_even_where_the_backend_would_not_repeat_itself(
    tmp_path, options, monkeypatch, caplog
):
    options["rehearse"] = rig(tmp_path, UNSEEDED, name="cheap")["backend"]
    with interrupted(monkeypatch, at_test(4)):
        run(GENERATOR, tests=5, out="out", **options)
    tests = resume("out", report=False).tests
    (log,) = rehearsed(tmp_path / "out").values()
    assert len(log.asks) == 5 * 22
    for test, start in enumerate(range(0, 5 * 22, 22)):
        best = min(log.outcomes()[start : start + 20], key=lambda outcome: outcome.measures["min_distance_m"])
        assert tests["gap_m"][test] == best.scenario["gap_m"]
    assert not caplog.text


@pytest.mark.parametrize(
    ("body", "warning"),
    [
        ("if s['side'] == 'left': raise ValueError\n" + TIMED, None),
        ("return {'other': 1}", "it returned no min_distance_m"),
        ("raise ValueError('no such road')", "no such road"),
    ],
)
def test_a_failing_rehearsal_ends_no_session(tmp_path, options, caplog, body, warning):
    options["rehearse"] = rig(tmp_path, body, name="cheap")["backend"]
    assert len(run(GENERATOR, tests=3, **options).tests) == 3
    assert warning in caplog.text if warning else not caplog.text


def test_the_simulator_rehearses_what_it_can_measure_and_takes_the_driver(tmp_path, options, caplog):
    space = """
        name = "cut-in"
        [variables]
        gap_m = { min = 5.0, max = 60.0 }
        [requirements]
        no_collision = { measure = "min_distance_m", above = 0.0 }
        calm = { measure = "heart_rate", below = 100.0 }
    """
    options |= rig(tmp_path, 'return {"min_distance_m": 1, "heart_rate": 60}', space) | {"rehearse": "sim"}
    results = run(GENERATOR, tests=2, driver="careful", **options)
    assert (results.record.plan.rig.driver, results.record.plan.rehearsal.driver) == (None, "careful")
    assert "gives no heart_rate" in caplog.text
    (log,) = rehearsed(results.out).values()
    assert all("min_distance_m" in tell.measures for tell in log.tells)


@pytest.mark.parametrize("rehearse", ["simm", "python:nowhere.py:drive", "recorded:nowhere.csv", "sim"])
@pytest.mark.parametrize("extra", [[], ["--dry-run"]])
def test_a_mistake_shows_before_any_test_runs(tmp_path, rehearse, extra):
    write(tmp_path / "runs.csv", "side,gap_m,cars,road,exit,min_distance_m,duration_s\nleft,9,1,0,0,1,5\n")
    options = rig(tmp_path) | {"backend": "recorded:runs.csv"}
    result = cli("run", *extra, generator="random", rehearse=rehearse, out="out", **options)
    assert result.exit_code == 2
    assert "--rehearse" in result.stderr
    assert not (tmp_path / "out").exists()


def test_an_unused_rehearsal_is_pointed_out_and_a_comparison_keeps_its_own(options, caplog):
    compare("random", 1, tests=1, out="out", **options)
    assert "no generator used it" in caplog.text
    with pytest.raises(InputError, match="another --rehearse"):
        compare("art", out="out", rehearse=options["backend"])


def test_the_stored_command_line_gives_the_same_tests(options):
    compare("random", 1, tests=2, seed=5, target=["no_collision"], label="it's new", out="out", **options)
    grown = compare(GENERATOR, 2, out="out", report=False)
    program, *arguments = shlex.split(grown.record.plan.command_line)
    assert program == "hairpin"
    assert cli(*arguments, out="again").exit_code == 0
    assert resume("again", report=False).tests.equals(grown.tests)


def test_a_variant_may_name_its_own_rehearsal(tmp_path, options):
    config = f"""
        [backends.cheap]
        use = "{options.pop("rehearse")}"
        [generators.guided]
        use = "{GENERATOR}"
        rehearse = "cheap"
    """
    results = compare(["guided", GENERATOR], 1, tests=2, config=write(tmp_path / "c.toml", config), **options)
    assert list(rehearsed(results.out)) == [("guided", 1)]
