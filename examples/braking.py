"""A backend of your own: an emergency stop, worked out from the physics.

hairpin run --backend python:examples/braking.py:stop --space examples/braking.toml --budget 60m
"""

GRAVITY_MPS2 = 9.81
FRICTION = {"dry": 0.9, "wet": 0.6, "ice": 0.15}


def stop(scenario: dict) -> dict:
    speed_mps = scenario["speed_kmh"] / 3.6
    reaction_s = 0.6 + 0.1 * scenario["other_cars"] + (0.5 if scenario["night"] else 0.0)
    friction = FRICTION[scenario["surface"]] * (2.0 if scenario["studded_tyres"] else 1.0)
    stopping_m = speed_mps * reaction_s + speed_mps**2 / (2 * friction * GRAVITY_MPS2)
    # Stating duration_s puts the session on a simulated clock. Leave it out for a real rig.
    return {"room_left_m": scenario["gap_m"] - stopping_m, "duration_s": 90.0}
