"""A rig for following.toml: the car ahead brakes hard, and ours brakes a little later and a little less."""

DECELERATION_MPS2 = {"dry": 8.0, "wet": 6.0, "snow": 4.5}
AHEAD_MPS2 = 8.0


def drive(scenario: dict) -> dict:
    speed = scenario["speed_mps"]
    ours = speed * scenario["delay_s"] + speed**2 / (2 * DECELERATION_MPS2[scenario["surface"]])
    theirs = speed**2 / (2 * AHEAD_MPS2)
    return {"min_distance_m": max(scenario["gap_m"] + theirs - ours, 0.0), "duration_s": 10.0}
