import pytest
from support import cli, cli_json, write

from hairpin.harness import replay


def test_a_plug_in_is_listed_and_drives_on_sim_as_its_function_does(example_plug_in, plain, tmp_path):
    drivers = cli_json("list")["drivers"]
    assert drivers["follower"] == "plug-in: hairpin_example.follower:drive"
    assert {"pylot", "careful", "autopilot", "python:FILE:FUNCTION"} < drivers.keys()
    config = write(tmp_path / "plain.toml", "[backends.sim]\ncompile_driver = false")
    by_name, by_function, built_in = (
        replay(plain(vehicle_in_front=1), driver=driver, config=config).measures
        for driver in ("follower", "python:hairpin_example.follower:drive", "careful")
    )
    assert by_name == by_function != built_in


@pytest.mark.extra
def test_a_plug_in_drives_on_carla(carla_rig, example_plug_in, plain):
    carla_rig.serve(traffic_kmh=15)
    result = replay(plain(vehicle_in_front=1), driver="follower", **carla_rig.options())
    assert (result.status, result.measures["dist_traveled"]) == ("pass", 1)
    assert result.trace.ego.speed_mps[-1] == pytest.approx(result.trace.actors[0].speed_mps[-1], abs=0.2)


@pytest.mark.parametrize(
    ("backend", "driver", "said"),
    [
        ("sim", "folower", "Did you mean 'follower'"),
        ("sim", "autopilot", "sim has no such driver"),
        ("carla://127.0.0.1:1", "careful", "carla has no such driver"),
    ],
)
def test_a_driver_that_the_backend_lacks_is_refused(example_plug_in, backend, driver, said):
    result = cli("doctor", "--dry-run", backend=backend, driver=driver)
    assert (result.exit_code, said in result.stderr) == (2, True)
