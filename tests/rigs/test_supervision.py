import json
import os
import signal
import subprocess

import psutil
import pytest
from support import CUT_IN, ROOT, UNTIMED, cli, cli_json, rig, start, wait_until, write

from hairpin.harness import replay, run
from hairpin.harness.backends.remedies import KNOWN_FAILURES, remedy_for
from hairpin.harness.process.child import MOST_LOG_BYTES, Program
from hairpin.harness.process.watch import Watch
from hairpin.scenarios.limits import ANSWER_BYTES

ANSWER = """echo '{"min_distance_m": 1.5}'"""
DAEMON = "(setsid sleep 600 &)"  # a session of its own, and no parent
SCENARIO = {"side": "left", "gap_m": 30.0, "cars": 1, "road": 0, "exit": 0}


def command(folder, script, **settings):
    write(folder / "rig.sh", script)
    lines = ["[backends.lab]", 'use = "command:sh rig.sh"', *(f"{k} = {v}" for k, v in settings.items())]
    config, space = write(folder / "lab.toml", "\n".join(lines)), write(folder / "space.toml", CUT_IN)
    return {"backend": "lab", "config": config, "space": space}


def test_200_tests_on_a_rig_that_misbehaves_in_30_percent(tmp_path, survivors):
    script = f"""{DAEMON}
    case $((HAIRPIN_SEED % 100)) in
      0|1) fault=hang ;; ?) fault=flood ;; 1?) fault=crash ;; 2?) fault=rubbish ;; *) fault=none ;;
    esac
    echo $fault >> faults
    case $fault in
      crash) {ANSWER}; kill -SEGV $$ ;;
      hang) sleep 600 ;;
      flood) yes ;;
      rubbish) head -c 3000 /dev/urandom; echo '{{"min_distance_m": ' ;;
      none) {ANSWER} ;;
    esac"""
    bystander = subprocess.Popen(["sleep", "600"], cwd=tmp_path.parent)
    try:
        options = command(tmp_path, script, max_output_mb=2)
        limits = {"retries": 0, "max_errors": 0, "timeout": "1.5s"}
        result = run("random", tests=200, out="out", report=False, **limits, **options).to_json()
        assert bystander.poll() is None
    finally:
        bystander.kill()
        bystander.wait()
    faults = (tmp_path / "faults").read_text().split()
    assert set(faults) == {"none", "crash", "hang", "flood", "rubbish"}
    assert (result["tests"], result["errors"]) == (200, 200 - faults.count("none"))
    assert 45 <= result["errors"] <= 75
    assert len(list((tmp_path / "out" / "runs").iterdir())) == result["errors"]
    assert not survivors()


@pytest.mark.parametrize(
    ("script", "said"),
    [
        (f"{ANSWER}; echo 'no licence' >&2; exit 4", "ended with exit code 4: no licence"),
        ("kill -SEGV $$", "was killed by SIGSEGV"),
        ("true", "printed nothing"),
        ("echo done", "printed 'done'"),
        ("echo '[1, 2]'", "JSON object"),
        ("echo '{\"min_distance_m\": NaN}'", "NaN"),
        ("yes '[' | head -c 400000 | tr -d '\\n'", "JSON object"),
        ("head -c 3000000 /dev/zero", "more than 1 MB"),
        ("cat /dev/zero >&2", "more than the limit of 8 MB"),
        ("echo started; trap '' TERM; sleep 600", "stalled"),
    ],
)
def test_a_spoilt_command_says_how(tmp_path, script, said, survivors):
    options = command(tmp_path, script, max_output_mb=8, stall_s=0.2 if said == "stalled" else 60)
    assert said in replay(SCENARIO, retries=0, **options).error
    assert not survivors()


@pytest.mark.parametrize(
    "script",
    [
        f"seq 400000; {ANSWER}; echo; echo simulator shut down",
        """printf '\\357\\273\\277{"min_distance_m": 1.5}\\r\\n'""",
        """printf '\\377 10%%\\r100%%\\r{"min_distance_m": 1.5, "note": "x"}'""",
        f"sleep 600 & {ANSWER}",  # which keeps the pipes open
        f"for n in $(seq 12); do sleep 0.1; echo $n >&2; done; {ANSWER}",  # slow, but alive
    ],
)
def test_ordinary_output_is_read(tmp_path, script):
    assert replay(SCENARIO, retries=0, **command(tmp_path, script, stall_s=1)).measures == {
        "min_distance_m": 1.5
    }


def test_values_reach_the_program_as_text_and_never_a_shell(tmp_path):
    odd = "$(touch hit); `touch hit` \" ' é"
    space = CUT_IN.replace('"left"', json.dumps(odd))
    write(tmp_path / "rig.sh", f'cat > given; printf %s "$1" > word; echo $HAIRPIN_SEED > seed; {ANSWER}')
    backend = "command:sh rig.sh '$HOME; touch hit'"
    replay(SCENARIO | {"side": odd}, backend=backend, space=write(tmp_path / "odd.toml", space), seed=12)
    assert json.loads((tmp_path / "given").read_text()) == SCENARIO | {"side": odd}
    assert [(tmp_path / name).read_text() for name in ("word", "seed")] == ["$HOME; touch hit", "12\n"]
    assert not (tmp_path / "hit").exists()


def test_each_worker_has_its_own_port(tmp_path):
    options = command(tmp_path, f"echo $HAIRPIN_RIG:$HAIRPIN_PORT >> ports; {ANSWER}", port=30000)
    run("random", tests=6, workers=3, report=False, **options)
    assert set((tmp_path / "ports").read_text().split()) == {"0:30000", "1:30010", "2:30020"}


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_nothing_outlives_hairpin(tmp_path, stop, survivors):
    process = start("run", generator="random", **command(tmp_path, f"{DAEMON}; touch started; sleep 600"))
    wait_until((tmp_path / "started").exists)
    os.kill(process.pid, stop)
    process.communicate()
    wait_until(lambda: not survivors(), 30)


def test_a_function_that_dies_leaves_no_daemon(tmp_path, survivors):
    options = rig(tmp_path, f"os.system({DAEMON!r}); os.kill(os.getpid(), 9)")
    assert "killed by SIGKILL" in replay(SCENARIO, retries=0, **options).error
    assert not survivors()


def test_a_function_is_restarted_every_n_runs(tmp_path):
    options = rig(tmp_path, f"print(os.getpid(), file=open('pids', 'a'), flush=True)\n{UNTIMED}")
    config = write(tmp_path / "c.toml", f"[backends.lab]\nuse = '{options['backend']}'\nrestart_every = 2")
    run("random", tests=5, report=False, backend="lab", config=config, space=options["space"])
    pids = [int(pid) for pid in (tmp_path / "pids").read_text().split()]
    assert [pids.index(pid) for pid in pids] == [0, 0, 2, 2, 4]
    assert not any(map(psutil.pid_exists, pids))


def test_a_flood_takes_little_memory_and_disk(tmp_path):
    with Program(["sh", "-c", "head -c 60000000 /dev/zero; echo the end"], log=tmp_path / "log") as program:
        program.finish(Watch(60))
    assert program.stdout.size == 60_000_008
    assert len(program.stdout.tail) < 2 * ANSWER_BYTES
    assert (tmp_path / "log").stat().st_size < MOST_LOG_BYTES + 2 * ANSWER_BYTES
    assert (tmp_path / "log").read_bytes().endswith(b"the end\n")


@pytest.mark.parametrize(
    ("backend", "said"),
    [("command:", "names no program"), ("command:no-such", "no program 'no-such'"), ("command:a 'b", "quotes"),
     ("command:./space.toml", "chmod +x")],
)  # fmt: skip
def test_a_mistyped_command_is_explained(tmp_path, backend, said):
    result = cli("run", backend=backend, space=write(tmp_path / "space.toml", CUT_IN))
    assert result.exit_code == 2
    assert said in result.stderr


def test_the_example_command_passes_the_doctor():
    examples = ROOT / "examples"
    found = cli_json(
        "doctor", backend=f"command:sh {examples / 'stopping.sh'}", space=examples / "stopping.toml"
    )
    # 30 km/h for 0.5 s, then 3 m/s² of braking, from 10 m away.
    assert f"margin_m {10 - 30 / 3.6 * 0.5 - (30 / 3.6) ** 2 / 6:.4g}" in found["checks"][-1]["found"]


def test_doctor_fails_on_a_rig_that_gives_no_result(tmp_path):
    result = cli("doctor", **command(tmp_path, "exit 5"))
    assert result.exit_code == 3
    assert "exit code 5" in result.stdout


def test_the_telling_sign_wins_over_the_time_out_that_follows():
    timed_out = "RuntimeError: time-out of 5000ms while waiting for the simulator"
    assert remedy_for(timed_out) == KNOWN_FAILURES["time-out"].remedy
    assert remedy_for(timed_out, "what():  std::bad_alloc") == KNOWN_FAILURES["versions"].remedy
    assert remedy_for("Spawn failed because of collision at spawn position") == KNOWN_FAILURES["spawn"].remedy
    assert not remedy_for("sh: 1: xdg-user-dir: not found")
    assert "replay --repeat" in cli("doctor", "--remedies").stdout
