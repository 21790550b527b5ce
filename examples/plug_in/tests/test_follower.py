import pytest

from hairpin.harness import replay

TRAFFIC = {"ego_speed_kmh": 40.0, "lead_speed_kmh": 40.0, "gap_m": 40.0, "brake_after_s": 1.0}
ROAD = {"lead_braking_mps2": 6.0, "friction": 1.0, "visibility_m": 200.0}


def test_it_stops_at_its_standoff_behind_a_car_that_halts() -> None:
    result = replay(TRAFFIC | ROAD, space="lead-braking", driver="follower")
    assert result.status == "pass"
    assert result.measures["min_distance_m"] == pytest.approx(4.0, abs=0.7)
