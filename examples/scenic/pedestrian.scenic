"""Somebody steps out from behind a parked car. The ego reacts late, and only to what is on the road."""

param map = localPath('crossroads.xodr')
model scenic.domains.driving.model

param speed = VerifaiRange(6, 14)
param reaction_steps = VerifaiDiscreteRange(2, 10)

behavior Drive():
    do FollowLaneBehavior(target_speed=globalParameters.speed) until walker.position in road
    do FollowLaneBehavior(target_speed=globalParameters.speed) for globalParameters.reaction_steps steps
    while True:
        take SetThrottleAction(0), SetBrakeAction(1)

behavior StepOut(distance):
    while (distance from self to ego) > distance:
        wait
    take SetWalkingDirectionAction(0), SetWalkingSpeedAction(Range(1, 3))

ego = new Car at (-150, -5.25), with speed globalParameters.speed, with behavior Drive
parked = new Car at (-110, -8.3), facing -90 deg, with regionContainedIn None
walker = new Pedestrian ahead of parked by Range(0.3, 2), facing 0,
    with behavior StepOut(Range(8, 40)), with regionContainedIn None

require (distance to walker) > 43
record final ego.speed as last_speed
terminate after 8 seconds
