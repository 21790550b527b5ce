"""Scenic's Newtonian driving model, with stand-ins for what programs for CARLA commonly name."""

from scenic.simulators.newtonian.driving_model import *

class Bicycle(Car):
    width: 0.6
    length: 1.8

class Motorcycle(Car):
    width: 0.8
    length: 2.2

class Van(Car):
    length: 5.2

class Truck(Car):
    width: 2.5
    length: 7.5

class Bus(Car):
    width: 2.6
    length: 11

class Prop(NewtonianActor):
    position: new Point on road
    regionContainedIn: road
    width: 0.5
    length: 0.5

_PROPS = """Advertisement ATM Barrel Barrier Bench Box BusStop Case Chair Cone Container CreasedBox Debris Garbage Gnome
IronPlate Kiosk Mailbox PlantPot Table TrafficWarning Trash VendingMachine"""
globals().update({_name: type(_name, (Prop,), {}) for _name in _PROPS.split()})

behavior CrossingBehavior(reference_actor, min_speed=1, threshold=10, final_speed=None):
    """Once the other is near, goes straight on, at the speed that makes the two meet."""
    while (distance from self to reference_actor) > threshold:
        wait
    while True:
        apart = (self.position - reference_actor.position).rotatedBy(-reference_actor.heading)
        speed = min_speed if final_speed is None else final_speed
        if apart.y > 0:
            speed = max(min_speed, abs(apart.x) * reference_actor.speed / max(apart.y, 1))
        if isinstance(self, Walks):
            take SetWalkingSpeedAction(speed)
        else:
            take SetSpeedAction(speed)
