"""OpenSCENARIO exports of tests that ran in CARLA, read back with the schema and the real client's map."""

import json
from pathlib import Path

import numpy as np
import pytest
from support import cli, write

from hairpin.harness import export, run

pytestmark = pytest.mark.extra

# A left turn in Town03, which has hills.
SPACE = """
[variables]
road_type = { values = [1] }
road_ID = { values = [2] }
vehicle_in_front = { values = [1] }
vehicle_in_front_two_wheeled = { values = [1] }
pedestrian = { values = [1] }
weather = { values = [5, 6] }

[requirements]
no_collision = { measure = "min_dist_with_other_vehicles", above = 0.0 }
"""
GOAL = (-84.7, -158.58)


def test_an_export_lies_on_the_town_and_route_of_its_test(carla_rig, real_towns, tmp_path):
    import carla
    import scenariogeneration
    from lxml import etree

    carla_rig.serve(towns=real_towns)
    space = write(tmp_path / "turn.toml", SPACE)
    run("random", tests=1, space=space, out="out", report=False, **carla_rig.options())
    export("out", "one.xosc", test=1)
    root = etree.parse("one.xosc").getroot()
    schemas = Path(scenariogeneration.__file__).parents[1] / "schemas"
    etree.XMLSchema(file=schemas / "OpenSCENARIO_1_2.xsd").assertValid(root)
    assert root.find("RoadNetwork/LogicFile").get("filepath") == "one.xodr"
    assert Path("one.xodr").read_text() == Path(real_towns["Town03"]).read_text()
    town = carla.Map("export", Path("one.xodr").read_text())

    def lanes_under(path, kind=carla.LaneType.Driving):
        points = [[float(at.get(axis)) for axis in "xyz"] for at in root.xpath(f"{path}//WorldPosition")]
        lanes = [town.get_waypoint(carla.Location(x, -y, z), False, kind) for x, y, z in points]
        assert all(lanes)
        assert [lane.transform.location.z for lane in lanes] == pytest.approx(np.array(points)[:, 2], abs=0.5)
        return [lane.transform for lane in lanes]

    route = lanes_under("//AssignRouteAction")
    assert (route[-1].location.x, route[-1].location.y) == pytest.approx(GOAL, abs=1.5)
    assert (route[0].rotation.yaw - route[-1].rotation.yaw) % 360 == pytest.approx(90, abs=10)
    assert (
        lanes_under("//Private[@entityRef='ego']//TeleportAction")[0].location.distance(route[0].location)
        < 0.1
    )
    assert len(lanes_under("//Polyline")) > 10
    assert len(lanes_under("//Private[starts-with(@entityRef, 'bystander')]", carla.LaneType.Sidewalk)) > 10
    assert root.xpath("//ScenarioObject[@name='front']/Vehicle/@name") == ["vehicle.kawasaki.ninja"]
    assert root.xpath("//Precipitation/@precipitationType") == ["rain"]
    assert root.xpath("//Condition[@name='time is up']//@value") == ["90.0"]

    # As Hairpin 0.1.0 kept it, and with nobody else about.
    (kept,) = Path("out/runs").iterdir()
    (kept / "town.xodr.gz").unlink()
    result = json.loads((kept / "result.json").read_text())
    result["actors"] = [result["actors"][0][:4]]
    result["frames"] = [[time_s, [poses[0][:4]], lights] for time_s, poses, lights in result["frames"]]
    del result["light_ids"]
    (kept / "result.json").write_text(json.dumps(result))
    export("out", "old.xosc", test=1)
    old = etree.parse("old.xosc")
    etree.XMLSchema(file=schemas / "OpenSCENARIO_1_2.xsd").assertValid(old)
    assert (old.xpath("//LogicFile/@filepath"), Path("old.xodr").exists()) == (["Town03"], False)

    (kept / "result.json").unlink()
    refused = cli("export", "out", test=1, out="none.xosc")
    assert (refused.exit_code, "has left no frames" in refused.stderr) == (2, True)
