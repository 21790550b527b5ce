"""The ego goes straight over a crossroads, and brakes for what is close ahead. Another car turns or crosses."""

param map = localPath('crossroads.xodr')
model scenic.domains.driving.model
from scenic.core.distributions import distributionFunction

param ego_speed = Range(8, 14)
param other_speed = Range(4, 10)

def is_close_ahead(car, thing, reach):
    return (distance from car to thing) < reach and abs(relative heading of (angle from car to thing) from car.heading) < 30 deg

behavior Cross(route):
    try:
        do FollowTrajectoryBehavior(target_speed=globalParameters.ego_speed, trajectory=route, turn_speed=globalParameters.ego_speed)
    interrupt when is_close_ahead(self, other, 16):
        take SetThrottleAction(0), SetBrakeAction(1)

def route_of(maneuver):
    return [maneuver.startLane, maneuver.connectingLane, maneuver.endLane]

@distributionFunction
def before_the_junction(maneuver, metres):
    line = maneuver.startLane.centerline
    return line.pointAlongBy(line.length - metres)

crossroads = network.intersections[0]
straight = [m for m in crossroads.maneuvers if m.type is ManeuverType.STRAIGHT][0]
conflict = Uniform(*straight.conflictingManeuvers)
ego_distance = Range(15, 60)
other_distance = Range(5, 40)

ego = new Car at before_the_junction(straight, ego_distance),
    with speed globalParameters.ego_speed,
    with behavior Cross(route_of(straight))
other = new Car at before_the_junction(conflict, other_distance),
    with speed globalParameters.other_speed,
    with behavior FollowTrajectoryBehavior(target_speed=globalParameters.other_speed, trajectory=route_of(conflict))

record ego.speed as speed
terminate after 8 seconds
