"""A car merges in ahead of an adaptive cruise control. The function returns a trace, and no measures at all."""

STEP_S, STEPS, LANE_M, CAR_M = 0.1, 100, 3.5, 4.5


def drive(scenario: dict[str, float]) -> dict[str, object]:
    x, speed, slower = 0.0, scenario["speed_mps"], scenario["speed_mps"] - scenario["slower_by_mps"]
    rows = []
    for step in range(STEPS):
        time_s = step * STEP_S
        other_x = CAR_M + scenario["start_gap_m"] + slower * time_s
        other_y = max(LANE_M - scenario["sideways_mps"] * time_s, 0.0)
        # It reacts only once the other's middle is well within its lane, which is late for a slow merge.
        is_following = other_y < 1.0 and other_x > x
        wanted = 0.4 * (other_x - x - CAR_M - 1.5 * speed) + 1.2 * (slower - speed) if is_following else 0.0
        rows.append((time_s, x, speed, other_x, other_y))
        speed = max(speed + max(min(wanted, 1.0), -6.0) * STEP_S, 0.0)
        x += speed * STEP_S
    times, xs, speeds, others_x, others_y = zip(*rows, strict=True)
    size = {"length": CAR_M, "width": 1.8}
    return {
        "trace": {
            "time_s": times,
            "cut_in": [y < LANE_M * 0.75 for y in others_y],
            "actors": {
                "ego": {"x": xs, "y": 0.0, "speed": speeds, **size},
                "other": {"x": others_x, "y": others_y, **size},
            },
            "road": {"points": [[-50, LANE_M / 2], [450, LANE_M / 2]], "lanes": 2},
        }
    }
