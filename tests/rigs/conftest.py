import gzip
import json
import os
import socket
import subprocess
import sys
import tomllib
from importlib.util import find_spec
from pathlib import Path

import psutil
import pytest
from support import ROOT, wait_until, write

FAKES, STAND_IN = Path(__file__).parent / "fakes", Path(__file__).parent / "stand_in" / "server.py"

# One straight road, on which the first route's goal (182.2, 330.64) lies. OpenDRIVE's y is CARLA's -y.
LANE = """<lane id="{}" type="{}" level="false"><link/><width sOffset="0" a="4" b="0" c="0" d="0"/>
<roadMark sOffset="0" type="{}" weight="standard" color="{}" width="0.1" laneChange="none"/></lane>"""
STRAIGHT_ROAD = f"""<?xml version="1.0"?><OpenDRIVE><header revMajor="1" revMinor="4" name="straight">
<geoReference><![CDATA[+lat_0=49 +lon_0=8]]></geoReference></header>
<road name="road" length="400" id="1" junction="-1"><link/>
<planView><geometry s="0" x="0" y="-328.64" hdg="0" length="400"><line/></geometry></planView>
<elevationProfile><elevation s="0" a="0" b="0" c="0" d="0"/></elevationProfile>
<lanes><laneOffset s="0" a="0" b="0" c="0" d="0"/><laneSection s="0">
<left>{LANE.format(2, "sidewalk", "none", "white")}{LANE.format(1, "driving", "none", "white")}</left>
<center>{LANE.format(0, "none", "broken", "yellow").replace('a="4"', 'a="0"')}</center>
<right>{LANE.format(-1, "driving", "none", "white")}{LANE.format(-2, "sidewalk", "none", "white")}</right>
</laneSection></lanes></road></OpenDRIVE>"""
DRIVING = (Path(__file__).parents[2] / "scenarios" / "spaces" / "driving.toml").read_text()


@pytest.fixture
def free_port():
    """Ports that this test has reserved: bound, so that nobody else listens there, until it asks to use them."""
    held = []

    def reserve(keep=False):
        held.append(socket.socket())
        held[-1].bind(("127.0.0.1", 0))
        port = held[-1].getsockname()[1]
        if not keep:
            held.pop().close()
        return port

    yield reserve
    for reservation in held:
        reservation.close()


@pytest.fixture
def survivors(tmp_path):
    """The processes that still work in this test's folder, whoever their parent is by now."""

    def find():
        here = [
            p for p in psutil.process_iter(["cwd"]) if Path(p.info["cwd"] or "/").is_relative_to(tmp_path)
        ]
        return [p for p in here if p.pid != os.getpid()]

    return find


@pytest.fixture
def wheel(monkeypatch, tmp_path):
    if find_spec("carla") is None:
        pytest.skip("needs the carla wheel, which exists for Python 3.11 and 3.12 on x86-64 Linux")
    assert str(ROOT / "tests" / "guard") in os.environ["PYTHONPATH"].split(os.pathsep)
    monkeypatch.setenv("HOME", str(tmp_path))  # the client keeps a cache there


@pytest.fixture(scope="session")
def real_towns(data_dir, tmp_path_factory):
    folder = tmp_path_factory.mktemp("towns")
    for town in ("Town01", "Town03", "Town05"):
        (folder / town).write_bytes(gzip.decompress((data_dir / "maps" / f"{town}.xodr.gz").read_bytes()))
    return {path.name: str(path) for path in folder.iterdir()}


class FakeRig:
    """A fake server or engine in the test's folder, and the options that make Hairpin use it."""

    def __init__(self, folder, use):
        self.folder, self.use, self.settings = folder, use, {}
        self.road = {"Town01": str(write(folder / "straight.xodr", STRAIGHT_ROAD))}
        self.base = {"towns": self.road, "journal": str(folder / "journal")}
        self.plan()

    def plan(self, **plan):
        return write(self.folder / "plan.json", json.dumps(self.base | plan))

    def options(self, **settings):
        def toml(value):
            if isinstance(value, dict):
                return "{" + ", ".join(f"{key} = {toml(item)}" for key, item in value.items()) + "}"
            return json.dumps(value)

        lines = [
            f"{key} = {toml(value)}" for key, value in ({"use": self.use} | self.settings | settings).items()
        ]
        return {
            "backend": "lab",
            "config": write(self.folder / "lab.toml", "\n".join(["[backends.lab]", *lines])),
        }

    def space(self):
        """`driving` on the one route that the straight road has."""
        text = DRIVING.replace("road_ID = { values = [0, 1, 2, 3] }", "road_ID = { values = [0] }")
        lines = [
            line
            for line in text.splitlines()
            if not line.startswith(("road_type", "driving_task", "distinct"))
        ]
        return write(self.folder / "straight.toml", "\n".join(lines))

    def calls(self, *start, file="journal"):
        path = self.folder / file
        entries = [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []
        return [entry[len(start) :] for entry in entries if tuple(entry[: len(start)]) == start]


@pytest.fixture
def carla_rig(wheel, tmp_path, free_port):
    """The stand-in server, to which Hairpin talks through the real client."""
    port, servers = free_port(), []
    rig = FakeRig(tmp_path, f"carla://127.0.0.1:{port}")
    rig.port, rig.settings = port, {"traffic_port": free_port()}
    rig.server_command = [sys.executable, str(STAND_IN), str(tmp_path / "plan.json"), "{port}"]

    def serve(**plan):
        rig.plan(**plan)
        servers.append(subprocess.Popen([*rig.server_command[:-1], str(port)], cwd=tmp_path.parent))
        wait_until(lambda: len(rig.calls("started")) == len(servers))

    rig.serve = serve
    yield rig
    for server in servers:
        server.kill()
        server.wait()


@pytest.fixture
def engine(tmp_path, monkeypatch):
    """The only `docker` on the PATH is the fake."""
    (tmp_path / "bin").mkdir()
    script = f"#!{sys.executable} -S\n__file__ = {str(FAKES / 'docker.py')!r}\nexec(open(__file__).read())\n"
    write(tmp_path / "bin" / "docker", script).chmod(0o755)
    server = f'exec "{sys._base_executable}" -s "{STAND_IN}" "{tmp_path}/plan.json" 0'
    write(tmp_path / "CarlaUE4.sh", f"#!/bin/sh\n{server}\n").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("FAKE_DOCKER", str(tmp_path))
    monkeypatch.setenv("FAKE_DOCKER_LIBRARIES", str(Path(find_spec("msgpack").origin).parents[1]))
    rig = FakeRig(tmp_path, "pylot")
    rig.base |= {"legacy": True, "images": ["erdosproject/pylot:v0.3.2", "hairpin-pylot-paper", "erdos-0.4"]}
    rig.plan()
    return rig


@pytest.fixture
def example_plug_in(tmp_path, monkeypatch):
    """examples/plug_in with its drivers' entry points, as pip would leave it, for child processes too."""
    source, record = ROOT / "examples" / "plug_in", tmp_path / "site" / "hairpin_example-0.1.0.dist-info"
    points = tomllib.loads((source / "pyproject.toml").read_text())["project"]["entry-points"][
        "hairpin.drivers"
    ]
    record.mkdir(parents=True)
    write(record / "METADATA", "Name: hairpin-example\nVersion: 0.1.0\n")
    write(
        record / "entry_points.txt",
        "[hairpin.drivers]\n" + "".join(f"{n} = {v}\n" for n, v in points.items()),
    )
    for folder in (source, record.parent):
        monkeypatch.syspath_prepend(folder)
        monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)


@pytest.fixture
def plain():
    """The straight route at 30 km/h, with nobody else, to be changed by keywords."""
    from hairpin.scenarios import load_space

    scenery = {"vehicle_target_speed": 30, "presence_of_trees": 1, "presence_of_buildings": 1}
    return lambda **changes: dict.fromkeys(load_space("driving").names, 0) | scenery | changes
