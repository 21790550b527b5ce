"""A ROS 2 launch file for `--driver command:'ros2 launch examples/ros2_stack.py'`. It has never been run.

Name your own stack below, and your sensors in ros2_objects.json. docs/how-to/carla-stack.md has the steps.
"""

import json
import os
from pathlib import Path

from launch import LaunchDescription
from launch.actions import ExecuteProcess, SetEnvironmentVariable, Shutdown
from launch_ros.actions import Node

STACK_PACKAGE, STACK_EXECUTABLE = "my_stack", "drive"
OBJECTS_FILE = Path(__file__).resolve().with_name("ros2_objects.json")


def generate_launch_description() -> LaunchDescription:
    task = json.loads(Path(os.environ["HAIRPIN_TASK"]).read_text())
    x, y, z = task["goal"]
    goal = {"header": {"frame_id": "map"}, "pose": {"position": {"x": x, "y": -y, "z": z}}}
    publish_goal = ["ros2", "topic", "pub", "/carla/hero/goal", "geometry_msgs/PoseStamped", json.dumps(goal)]
    bridge = {
        "host": task["host"],
        "port": task["port"],
        "passive": True,  # Hairpin ticks, and has loaded the town
        "synchronous_mode": True,
        "fixed_delta_seconds": task["step_s"],
        "ego_vehicle_role_name": "hero",
        "register_all_sensors": False,
    }
    sensors = {"objects_definition_file": str(OBJECTS_FILE), "spawn_sensors_only": True}
    return LaunchDescription(
        [
            SetEnvironmentVariable("ROS_DOMAIN_ID", str(task["port"] // 10 % 100)),  # one for each worker
            Node(package="carla_ros_bridge", executable="bridge", parameters=[bridge], on_exit=Shutdown()),
            Node(
                package="carla_spawn_objects",
                executable="carla_spawn_objects",
                parameters=[sensors],
                on_exit=Shutdown(),
            ),
            ExecuteProcess(cmd=publish_goal),
            Node(
                package=STACK_PACKAGE,
                executable=STACK_EXECUTABLE,
                parameters=[{"use_sim_time": True, "target_speed": task["target_speed_mps"]}],
                on_exit=Shutdown(),  # the launch ends with the stack, which is how Hairpin sees its crash
            ),
        ]
    )
