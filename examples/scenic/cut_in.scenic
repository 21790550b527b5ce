"""A slower car pulls into the ego's lane. The ego brakes once that car's middle is in the lane."""

param map = localPath('crossroads.xodr')
model scenic.domains.driving.model

ego_speed = Range(10, 18)
slower_by = TruncatedNormal(4, 2, 1, 9)
braking = Discrete({0.6: 1, 1.0: 3})

behavior Follow():
    try:
        do FollowLaneBehavior(target_speed=ego_speed)
    interrupt when cutter._lane is self._lane and (distance from self to cutter) < 15:
        take SetThrottleAction(0), SetBrakeAction(braking)

behavior CutIn(speed, gap):
    do FollowLaneBehavior(target_speed=speed) until (distance from self to ego) < gap
    do LaneChangeBehavior(laneSectionToSwitch=self.laneSection.fasterLane, target_speed=speed)
    do FollowLaneBehavior(target_speed=speed)

ego = new Car at (-205, -1.75), with speed ego_speed, with behavior Follow
cutter = new Car at (-205 + Range(20, 35), -5.25),
    with speed ego_speed - slower_by,
    with behavior CutIn(ego_speed - slower_by, gap=Range(8, 25))

record (distance to cutter) as separation
terminate after 8 seconds
