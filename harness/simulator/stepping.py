"""The order of a step: sense, decide, move, collide, measure.

Each function works on the worlds `first` to `last - 1` of a block. A CPU core takes a whole block, so
that each loop here becomes vector instructions; a GPU thread takes one world.
"""

import numpy as np

from .arithmetic import ONE, ZERO, F, physics
from .contact import collide, find_close, find_contact
from .drivers import drive_carefully, drive_like_pylot
from .geometry import place
from .layout import ACTORS, CAREFUL_DRIVER, DT, PYLOT_DRIVER, Block, Frames, Rules
from .measures import keep_time, measure_encounter, measure_route
from .motion import apply_controls, move_ego, move_traffic
from .perception import capture, delay_in_steps, perceive


@physics
def advance(w: Block, first: int, last: int, frames: Frames, rules: Rules, steps: tuple[int, int]) -> bool:
    """Take a range of steps, and pause where the driver decides next. Step 0 sets the scene.

    Returns whether any of the worlds goes on.
    """
    for step in range(steps[0], steps[1]):
        if step == 0:
            for i in range(first, last):
                w.goal_x[i], w.goal_y[i], _, _ = place(w, i, w.goal_s[i], ZERO)
        else:
            decide(w, first, last, rules)
            move(w, first, last, step - 1, rules)
        sense(w, first, last, frames, step, rules)
        if not measure(w, first, last, step, rules):
            return False
    return True


@physics
def sense(w: Block, first: int, last: int, frames: Frames, step: int, rules: Rules) -> None:
    late, share = delay_in_steps(rules.delay_s)
    ring = late + 2
    for ago in range(ring if step == 0 else 1):
        frame = frames[(step + ring - ago) % ring]
        for i in range(first, last):
            capture(w, i, frame, F(ago) * DT)
    newer, older = frames[(step + 2) % ring], frames[(step + 1) % ring]
    for i in range(first, last):
        perceive(w, i, newer, older, share, F(step) * DT - rules.delay_s)


@physics
def decide(w: Block, first: int, last: int, rules: Rules) -> None:
    """The user's own driver has already set its controls, between two calls of `advance`."""
    if rules.driver == CAREFUL_DRIVER:
        for i in range(first, last):
            drive_carefully(w, i, rules.delay_s)
    elif rules.driver == PYLOT_DRIVER:
        for i in range(first, last):
            drive_like_pylot(w, i)


@physics
def move(w: Block, first: int, last: int, step: int, rules: Rules) -> None:
    for i in range(first, last):
        apply_controls(w, i)
    for i in range(first, last):
        move_ego(w, i)
    for i in range(first, last):
        move_traffic(w, i, F(step) * DT)
    close = np.int32(0)
    for i in range(first, last):
        close = np.int32(close | find_close(w, i))
    for a in range(ACTORS):
        if close >> a & 1:
            for i in range(first, last):
                find_contact(w, i, a)
            for i in range(first, last):
                if w.contact_share[i] <= ONE:
                    collide(w, i, a, F(step + 1) * DT, rules.encounter)


@physics
def measure(w: Block, first: int, last: int, step: int, rules: Rules) -> bool:
    """Returns whether any of the worlds goes on."""
    time = F(step) * DT
    if rules.encounter:
        for i in range(first, last):
            measure_encounter(w, i)
    else:
        for i in range(first, last):
            measure_route(w, i, time)
    running = np.int32(0)
    for i in range(first, last):
        running = np.int32(running | keep_time(w, i, time))
    return running != 0
