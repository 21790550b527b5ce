"""`--ray`, on a real cluster of three nodes that never leaves loopback."""

import socket
import threading
from contextlib import suppress
from importlib.util import find_spec
from ipaddress import ip_address

import psutil
import pytest
from _ray_cluster import TrialCluster
from support import TIMED, cli, rig, wait_until, write

from hairpin.harness import compare, run
from hairpin.harness.engine.executors.ray import needs_of, room_for
from hairpin.harness.engine.executors.shipping import pack, unpack
from hairpin.harness.engine.plan import RayOptions
from hairpin.harness.jobs.planning import make_plan
from hairpin.scenarios import InputError

needs_ray = pytest.mark.skipif(find_spec("ray") is None, reason="needs the ray extra")


@needs_ray
@pytest.mark.extra
def test_on_a_real_cluster(tmp_path):
    """One test, since a cluster takes long to start and the last check destroys it."""
    with TrialCluster([{"CPU": 1, "GPU": 1}, {"CPU": 1, "GPU": 1}]) as cluster:
        check_that_a_comparison_equals_one_here(cluster)
        check_that_all_keeps_to_loopback()
        check_gpus_shipped_files_and_a_lost_node(cluster, tmp_path)


def check_that_a_comparison_equals_one_here(cluster):
    options = {"tests": 8, "prior": 5, "report": False}
    remote = compare("random,art", 2, ray=cluster.address, **options)
    assert remote.tests.equals(compare("random,art", 2, workers=1, **options).tests)


def check_that_all_keeps_to_loopback():
    ends = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            ends += [end for link in process.net_connections() for end in (link.laddr, link.raddr) if end]
    assert ends
    assert all(ip_address(end.ip.removeprefix("::ffff:")).is_loopback for end in ends)


def check_gpus_shipped_files_and_a_lost_node(cluster, tmp_path):
    write(tmp_path / "physics.py", "LENGTH_M = 20")
    write(tmp_path / "offset.txt", "3")
    body = f"""
import physics
assert not any(path.startswith({str(tmp_path)!r}) for path in (__file__, os.getcwd(), physics.__file__))
with open("{tmp_path}/calls", "a") as calls: print(seed, os.getpid(), file=calls)
while not os.path.exists("{tmp_path}/killed"): time.sleep(0.02)
gap = s["gap_m"] - physics.LENGTH_M - int(open("offset.txt").read())
return {{"min_distance_m": gap, "gpu": int(os.environ["CUDA_VISIBLE_DEVICES"])}}"""
    calls = write(tmp_path / "calls", "")

    def kill_a_busy_node():
        wait_until(lambda: len(calls.read_text().splitlines()) == 2)
        cluster.kill_node(1)
        write(tmp_path / "killed", "")

    threading.Thread(target=kill_a_busy_node, daemon=True).start()
    config = write(tmp_path / "c.toml", '[ray]\nfiles = ["offset.txt"]')
    options = rig(tmp_path, body) | {"config": config, "timeout": "2m", "retries": 0, "report": False}
    tests = run("random", tests=6, workers=2, ray=cluster.address, **options).tests
    assert tests["test"].tolist() == [1, 2, 3, 4, 5, 6]
    assert tests["min_distance_m"].tolist() == pytest.approx(tests["gap_m"] - 23)
    assert set(tests["gpu"]) == {0}
    seeds = [line.split()[0] for line in calls.read_text().splitlines()]
    assert (len(seeds), len(set(seeds))) == (7, 6)


@needs_ray
@pytest.mark.extra
def test_an_address_where_nothing_listens_is_refused_at_once(tmp_path):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        result = cli("run", generator="random", ray=f"127.0.0.1:{silent.getsockname()[1]}", out="out")
    assert result.exit_code == 3
    assert "nothing answers" in result.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("address", ["local", "", "ray://127.0.0.1:10001", "127.0.0.1", "127.0.0.1:99999"])
def test_what_would_start_a_cluster_or_is_no_address_is_refused(address, monkeypatch):
    with pytest.raises(InputError, match="HOST:PORT"):
        make_plan("run", ["random"], 1, {"ray": address})
    monkeypatch.setenv("RAY_ADDRESS", address or "local")
    with pytest.raises(InputError, match="HOST:PORT"):
        make_plan("run", ["random"], 1, {"ray": "auto"})


@pytest.mark.parametrize(
    ("needs_rig", "needs", "offered", "asked", "expected", "room"),
    [
        (True, {}, {"rig": 1, "GPU": 4}, None, {"rig": 1}, 2),
        (True, {}, {"GPU": 4}, None, {"GPU": 1}, 8),
        (False, {}, {"GPU": 4}, None, {"CPU": 1}, 6),
        (True, {}, {}, 12, {"CPU": 0.5}, 12),
        (True, {"GPU": 0.5, "lab": 1}, {"GPU": 1, "lab": 3}, None, {"GPU": 0.5, "lab": 1}, 4),
    ],
)
def test_what_a_worker_takes(needs_rig, needs, offered, asked, expected, room):
    nodes = [{"CPU": 3} | offered] * 2 + [{}]
    found = needs_of(RayOptions.parse({"needs": needs}, "test"), needs_rig, nodes, asked)
    assert (found, room_for(found, nodes)) == (expected, room)


def test_a_resource_that_no_node_offers_is_named():
    with pytest.raises(InputError, match="Did you mean 'GPU'"):
        needs_of(RayOptions(needs={"gpu": 1}), False, [{"GPU": 1}], None)


def test_shipping_takes_what_the_code_imports_and_nothing_else(tmp_path, monkeypatch):
    project = tmp_path / "project"
    (project / "stack").mkdir(parents=True)
    monkeypatch.chdir(project)
    write(project / "stack" / "__init__.py", "from . import brakes")
    for name in ("stack/brakes.py", "stack/unused.py", "notes.txt", "../map.json", "../local.json"):
        write(project / name, "")
    write(project / "drive.py", "#!/bin/sh\nimport json, stack").chmod(0o755)
    options = rig(tmp_path, TIMED) | {
        "backend": f"command:./drive.py --map=../map.json {tmp_path}/local.json"
    }
    plan = make_plan("run", ["random"], 1, options | {"rehearse": f"python:{tmp_path}/rig.py:drive"})
    moved = unpack(plan, pack(plan), tmp_path / "node")
    mirror = tmp_path.joinpath("node", *tmp_path.parts[1:])
    copies = {str(path.relative_to(mirror)) for path in mirror.rglob("*") if path.is_file()}
    assert copies == {
        "project/drive.py",
        "project/stack/__init__.py",
        "project/stack/brakes.py",
        "map.json",
        "rig.py",
    }
    assert (moved.rig.directory, moved.rig.backend) == (str(mirror / "project"), plan.rig.backend)
    assert moved.rehearsal.backend.use == f"python:{mirror}/rig.py:drive"
    assert (mirror / "project" / "drive.py").stat().st_mode & 0o100
