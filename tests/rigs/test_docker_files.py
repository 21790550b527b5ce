import ast
import json
import re
import shutil
import subprocess
import tomllib

import pytest
from support import ROOT, write


@pytest.fixture(scope="module")
def compose():
    """`config` reads files only, and needs no engine."""
    for command in (["docker", "compose"], ["docker-compose"]):
        if (
            shutil.which(command[0])
            and b"ompose" in subprocess.run([*command, "version"], capture_output=True).stdout
        ):
            return command
    pytest.skip("needs Docker Compose, version 2 or later")


@pytest.mark.extra
@pytest.mark.parametrize("rig", ["carla", "pylot"])
def test_a_compose_file_is_valid_and_keeps_to_loopback(compose, rig):
    path = ROOT / "docker" / f"compose.{rig}.yaml"
    services = json.loads(subprocess.check_output([*compose, "-f", path, "config", "--format", "json"]))[
        "services"
    ]
    assert services[rig]["deploy"]["resources"]["reservations"]["devices"][0]["capabilities"] == ["gpu"]
    assert services[rig]["healthcheck"]["test"][0] == "CMD"
    assert services["hairpin"]["depends_on"][rig]["condition"] == "service_healthy"
    assert services["hairpin"]["build"]["context"] == str(ROOT)
    ports = [port for service in services.values() for port in service.get("ports", ())]
    assert [port["host_ip"] for port in ports] == ["127.0.0.1"] * (3 if rig == "carla" else 0)
    assert all(service.get("network_mode") != "host" for service in services.values())
    if rig == "carla":  # where the backend asks the server to record
        assert [(v["type"], v["target"]) for v in services[rig]["volumes"]] == [
            ("volume", "/hairpin-recordings")
        ]


@pytest.mark.extra
@pytest.mark.skipif(not shutil.which("trivy"), reason="needs Trivy")
def test_the_dockerfiles_pass_a_linter_that_a_careless_one_fails(tmp_path):
    folder = shutil.copytree(ROOT / "docker", tmp_path / "docker")
    write(folder / "careless.Dockerfile", "FROM python:latest\nADD . /opt\n")
    offline = [
        "--skip-check-update",
        "--skip-version-check",
        "--disable-telemetry",
        "--cache-dir",
        tmp_path / "cache",
    ]
    command = [
        "trivy",
        "config",
        "--quiet",
        *offline,
        "--misconfig-scanners",
        "dockerfile",
        "--format",
        "json",
        folder,
    ]
    results = json.loads(subprocess.check_output(command))["Results"]
    faults = {
        result["Target"]: [fault["Title"] for fault in result.get("Misconfigurations", ())]
        for result in results
    }
    assert faults.pop("careless.Dockerfile")
    assert faults == {path.name: [] for path in (ROOT / "docker").glob("*Dockerfile")}


def test_the_ros_recipe_ends_with_any_of_its_nodes_and_finds_the_hero():
    """Read only, as there is no ROS here."""
    calls = ast.walk(ast.parse((ROOT / "examples" / "ros2_stack.py").read_text()))
    nodes = [call for call in calls if isinstance(call, ast.Call) and ast.unparse(call.func) == "Node"]
    assert ["on_exit=Shutdown()" in ast.unparse(node) for node in nodes] == [True] * 3
    objects = json.loads((ROOT / "examples" / "ros2_objects.json").read_text())["objects"]
    assert {(o["type"], o["id"]) for o in objects} == {
        ("sensor.pseudo.actor_list", "actor_list"),
        ("vehicle.lincoln.mkz_2017", "hero"),
    }


def test_the_image_gets_what_the_package_needs():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    kept = {line[1:] for line in (ROOT / ".dockerignore").read_text().splitlines() if line.startswith("!")}
    needed = {project["project"]["readme"], *project["project"]["license-files"], "constraints.txt"}
    assert needed | set(project["tool"]["setuptools"]["package-dir"].values()) <= kept
    extras = re.search(r"hairpin\[(.*)\]", (ROOT / "docker" / "Dockerfile").read_text())[1].split(",")
    assert set(extras) <= project["project"]["optional-dependencies"].keys()
