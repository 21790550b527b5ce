"""The failures that CARLA's and Pylot's users meet again and again: how each shows, and what helps."""

import re
from typing import NamedTuple


class KnownFailure(NamedTuple):
    symptom: str
    signs: str  # a pattern in an error or a log
    remedy: str


#: The most telling signs come first: nearly every failure ends in a time-out.
KNOWN_FAILURES = {
    "gpu": KnownFailure(
        "A container gets no GPU",
        r"could not select device driver|nvidia-container-cli|no known GPU vendor",
        "Install NVIDIA's driver and Container Toolkit, then run "
        "`sudo nvidia-ctk runtime configure --runtime=docker` and restart Docker.",
    ),
    "erdos": KnownFailure(
        "erdos has no attribute 'Operator'",
        r"erdos'? has no attribute 'Operator'",
        "Pylot needs erdos 0.3.1, and pip has chosen 0.4. Pin erdos==0.3.1, or use erdosproject/pylot:v0.3.2.",
    ),
    "leftover-pylot": KnownFailure(
        "Pylot stops with AddrInUse",
        r"AddrInUse",
        "An earlier Pylot still holds its ports. Use an image that starts no Pylot of its own; "
        "Hairpin gives each test a new container.",
    ),
    "flags": KnownFailure(
        "Pylot rejects a flag",
        r"Unknown command line flag",
        'The image does not fit the profile. profile = "paper" needs the paper\'s image; check `flags` too.',
    ),
    "traffic-port": KnownFailure(
        "The Traffic Manager cannot bind its port",
        r"bind error",
        "An old client holds the Traffic Manager's port. End it, or set another `traffic_port`.",
    ),
    "versions": KnownFailure(
        "bad_alloc or rpc_error",
        r"bad_alloc|rpc_error|[Vv]ersion mismatch",
        "Client and server differ in version. Use the client that belongs to the server: 0.9.16 for both.",
    ),
    "spawn-points": KnownFailure(
        "A spawn point does not match its route",
        r"does not match the route",
        "The routes name the spawn points of CARLA 0.9.10.1, and this server numbers them otherwise. "
        'On carla://, set spawn_points = "derived": every start is then made from its goal.',
    ),
    "spawn": KnownFailure(
        "A spawn collides",
        r"collision at spawn position",
        "Something stands at the start. Stop other clients of this server; each run reloads the town.",
    ),
    "graphics": KnownFailure(
        "The server exits at once, and silently",
        r"(?i)vulkan.*(fail|error|incompatible)|compatible vulkan|while starting, the server",
        "CARLA cannot reach the GPU. Check nvidia-smi and vulkaninfo where it runs, and set "
        "NVIDIA_DRIVER_CAPABILITIES=all for its container. A line about xdg-user-dir is harmless.",
    ),
    "leak": KnownFailure(
        "The server crashes after many runs",
        r"Signal 11|Segmentation fault|SIGSEGV|exit code 139|[Oo]ut of (video )?memory",
        "CARLA leaks as it reloads. Let Hairpin start it (`server`) and lower `restart_every`; "
        "check the GPU's free memory.",
    ),
    "time-out": KnownFailure(
        "The simulator times out",
        r"time-out of \d+ms",
        "The server is slow, dead or left over from before. End old servers and start one, "
        "or raise `rpc_timeout_s`.",
    ),
    "frozen": KnownFailure(
        "The world or its traffic is frozen",
        r"^stalled|[Aa]nother client ticks|did not start to drive",
        "Exactly one client may tick, with world and Traffic Manager synchronous. On carla:// that is "
        "Hairpin, so keep your stack passive. For a slow start, raise `startup_s`.",
    ),
    "unrepeatable": KnownFailure(
        "Runs of one test differ",
        r"(?!)",
        "Hairpin steps by 0.05 s and seeds what CARLA lets it, but a real-time stack still varies. "
        "Set `lockstep` for a command driver, and judge a test by `hairpin replay --repeat N`.",
    ),
}


def remedy_for(*texts: str) -> str:
    """The remedy for the most telling sign in these messages and logs, or nothing."""
    matches = (f for f in KNOWN_FAILURES.values() if any(re.search(f.signs, text) for text in texts))
    return next((failure.remedy for failure in matches), "")
