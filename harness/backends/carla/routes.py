"""The 24 routes of the RBST paper's rig (Giamattei, Pietrantuono and Russo)."""

from typing import NamedTuple

JUNCTION = 3


class RouteFacts(NamedTuple):
    """The vehicles' places are indices into the spawn points of CARLA 0.9.10.1."""

    town: int
    goal: tuple[float, float, float]
    hero: int
    front: int
    adjacent: int | None  # Town01 has one lane each way
    opposite: int


#: By road_type, road_ID and driving_task.
ROUTES = {
    (0, 0, 0): RouteFacts(1, (182.2, 330.64, 0.3), 31, 29, None, 35),
    (0, 1, 0): RouteFacts(1, (396.31, 190.71, 0.3), 163, 65, None, 130),
    (0, 2, 0): RouteFacts(3, (245.58, 1.6, 0.3), 227, 117, 119, 216),
    (0, 3, 0): RouteFacts(3, (126.69, 8.26, 0.28), 1, 147, 148, 104),
    (1, 0, 0): RouteFacts(1, (396.35, 300.41, 0.3), 125, 47, None, 126),
    (1, 1, 0): RouteFacts(1, (22.18, 330.46, 0.3), 108, 123, None, 54),
    (1, 2, 0): RouteFacts(3, (-84.7, -158.58, 0.28), 71, 130, 133, 50),
    (1, 3, 0): RouteFacts(3, (-88.2, -158.58, 0.28), 70, 133, 130, 50),
    (2, 0, 0): RouteFacts(1, (392.47, 19.92, 0.3), 187, 181, None, 184),
    (2, 1, 0): RouteFacts(1, (2.01, 295.86, 0.3), 57, 67, None, 108),
    (2, 2, 0): RouteFacts(5, (-230.4, -84.75, 0.3), 244, 301, 293, 282),
    (2, 3, 0): RouteFacts(3, (-36.63, -194.92, 0.28), 57, 127, 128, 264),
    (3, 0, 0): RouteFacts(5, (-220.05, -3.92, 0.3), 137, 59, 60, 127),
    (3, 0, 1): RouteFacts(5, (-184.59, -53.54, 0.6), 137, 59, 60, 127),
    (3, 0, 2): RouteFacts(5, (-191.56, 36.2, 0.6), 138, 60, 59, 127),
    (3, 1, 0): RouteFacts(5, (-188.08, -29.37, 0.6), 38, 34, 33, 131),
    (3, 1, 1): RouteFacts(5, (-159.7, 6.44, 0.3), 37, 33, 34, 131),
    (3, 1, 2): RouteFacts(5, (-220.04, -0.42, 0.6), 38, 34, 33, 131),
    (3, 2, 0): RouteFacts(5, (-44.2, -41.71, 0.45), 44, 275, 274, 206),
    (3, 2, 1): RouteFacts(5, (0.56, 6.05, 0.3), 44, 275, 274, 206),
    (3, 2, 2): RouteFacts(5, (-81.4, -0.75, 0.3), 43, 274, 275, 206),
    (3, 3, 0): RouteFacts(5, (24.74, -52.33, 0.3), 75, 77, 78, 218),
    (3, 3, 1): RouteFacts(5, (1.05, -94.89, 0.3), 75, 77, 78, 218),
    (3, 3, 2): RouteFacts(5, (52.13, -87.77, 0.3), 76, 78, 77, 218),
}


def turn_deg(road_type: int, driving_task: int) -> float:
    """To the left. At a junction the first exit is the right one, and the second the left."""
    return (0.0, -90.0, 90.0)[driving_task] if road_type == JUNCTION else (0.0, 90.0, -90.0)[road_type]
