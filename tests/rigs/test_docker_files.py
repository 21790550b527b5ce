import json
import re
import shutil
import subprocess
import tomllib

import pytest
from support import ROOT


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


def test_the_image_gets_what_the_package_needs():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    kept = {line[1:] for line in (ROOT / ".dockerignore").read_text().splitlines() if line.startswith("!")}
    needed = {project["project"]["readme"], *project["project"]["license-files"], "constraints.txt"}
    assert needed | set(project["tool"]["setuptools"]["package-dir"].values()) <= kept
    extras = re.search(r"hairpin\[(.*)\]", (ROOT / "docker" / "Dockerfile").read_text())[1].split(",")
    assert set(extras) <= project["project"]["optional-dependencies"].keys()
