"""Plays ALKS scenario 4.4.1 in SUMO, from 2 s before the cut-in. One of SUMO's drivers works the ego's pedals."""

from math import cos, pi
from pathlib import Path
from xml.etree.ElementTree import parse

from libsumo import simulation, vehicle

STEP_S, LEAD_S, LANE_M, EGO_Y = 0.1, 2.0, 3.5, -8.0


def play(values: dict, file: str, seed: int, careful: bool = False) -> dict:
    xosc, given = parse(file), {name.removeprefix("CutInVehicle_"): value for name, value in values.items()}
    catalogue = parse(xosc.find(".//VehicleCatalog/Directory").get("path") + "/vehicle_catalog.xosc")
    box = catalogue.find(f".//Vehicle[@name='{given['Model']}']//Dimensions")
    length, width = float(box.get("length")), float(box.get("width"))
    target = float(xosc.find(".//*[@name='CutInVehicle_Acceleration_Target_kph']").get("value")) / 3.6
    cruise, closing = given["Ego_InitSpeed_Ve0_kph"] / 3.6, -given["RelativeInitSpeed_Ve0_Vo0_kph"] / 3.6
    side, change = given["InitPosition_RelativeLaneId"], abs(given["Acceleration_Rate_mps2"]) * STEP_S
    moving_s = pi * LANE_M / 2 / given["LaneChange_MaxLateralVelocity_Vy_mps"]
    front, speed = 10 + LEAD_S * closing + given["HeadwayDistanceTrigger_dx0_m"] + length, cruise - closing
    ego = {"x": [], "y": EGO_Y, "heading": 0, "length": 5, "width": 2}
    other = {"x": [], "y": [], "heading": 0, "length": length, "width": width, "kind": given["Model"]}
    simulation.load(["-c", str(Path(__file__).with_name("road.sumocfg")), "--seed", str(seed)])
    vehicle.add("ego", "ahead", given["driver"], "now", "1", "10", str(cruise))  # lane, place, speed
    vehicle.add("other", "ahead", "scripted", "now", str(1 + side), str(front), str(speed))
    vehicle.setLength("other", length)
    vehicle.setWidth("other", width)
    vehicle.setMaxSpeed("ego", cruise)
    for name, safety_checks in (("ego", 0 if careful else 31), ("other", 0)):
        vehicle.setLaneChangeMode(name, 0)
        vehicle.setSpeedMode(name, safety_checks)
    times, gaps = [], []
    while not times or (gaps[-1] > 0 and times[-1] < LEAD_S + moving_s + 10):
        since = len(times) * STEP_S - LEAD_S
        speed += min(change, max(-change, target - speed)) * (since > 0)
        y = EGO_Y + side * LANE_M * (1 + cos(pi * min(1, max(0, since / moving_s)))) / 2
        vehicle.setSpeed("other", speed)
        # After moveToXY, SUMO would hide it from the ego until its middle is over the line.
        vehicle.changeSublane("other", y - other["y"][-1] if times else 0)
        vehicle.setSpeed("ego", max(0, cruise - 6 * max(0, since - 0.75)) if careful or since <= 0 else -1)
        simulation.step()
        times.append(len(times) * STEP_S)
        ego["x"].append(vehicle.getLanePosition("ego") - 2.5)  # SUMO gives the front bumper
        other["x"].append(vehicle.getLanePosition("other") - length / 2)
        other["y"].append(vehicle.getPosition("other")[1])
        along = abs(other["x"][-1] - ego["x"][-1]) - (length + 5) / 2
        gaps.append(max(along, abs(other["y"][-1] - EGO_Y) - (width + 2) / 2))
    trace = {"time_s": times, "actors": {"ego": ego, "other": other}}
    return {"gap_m": min(gaps), "trace": trace | {"road": xosc.find(".//LogicFile").get("filepath")}}


def play_carefully(values: dict, file: str, seed: int) -> dict:
    """The reference: brakes at 6 m/s², from 0.75 s after the other begins to move over."""
    return play(values, file, seed, careful=True)
