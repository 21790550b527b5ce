"""Stands between Hairpin and a program, so that nothing which the program started outlives it.

    reaper.py PARENT_PID STOP_SIGNAL GRACE_S PROGRAM [ARGUMENT…]

The reaper adopts the program's orphans, so its descendants are exactly what the program
started, daemons included. It ends them when the program ends, on SIGTERM, and when Hairpin is gone,
even if that was killed. It then exits as the program did. It starts for every run, so it imports little.
"""

import ctypes
import os
import resource
import signal
import sys
import time

_PR_SET_CHILD_SUBREAPER = 36
_CANNOT_START = 127
_LOOK_EVERY_S = 0.1


def descendants() -> list[int]:
    found, parents = [], [os.getpid()]
    children: dict[int, list[int]] = {}
    for name in os.listdir("/proc"):  # noqa: PTH208
        try:
            if name.isdecimal():
                with open(f"/proc/{name}/stat", "rb") as stat:  # noqa: PTH123
                    children.setdefault(int(stat.read().rpartition(b")")[2].split()[1]), []).append(int(name))
        except (OSError, IndexError):
            continue
    while parents:
        own = children.pop(parents.pop(), [])
        found += own
        parents += own
    return found


def send(pids: list[int], number: int) -> int:
    """Returns how many got the signal."""
    reached = 0
    for pid in pids:
        try:
            os.kill(pid, number)
        except OSError:
            continue
        reached += 1
    return reached


def has_children() -> bool:
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def attend(program: int, parent: int, stop_signal: int, grace_s: float, stops: list[object]) -> int:
    """Wait for the program, and for no longer than `grace_s` once it is told to stop. Returns its status."""
    kill_at: list[float] = []

    def look(*_: object) -> None:
        if not kill_at and (stops or os.getppid() != parent):
            kill_at.append(time.monotonic() + grace_s)
            # A launcher script does not pass a signal on, so each process is told, as Ctrl-C would.
            send(descendants(), stop_signal)
        elif kill_at and time.monotonic() >= kill_at[0]:
            send([program], signal.SIGKILL)

    signal.signal(signal.SIGALRM, look)
    signal.setitimer(signal.ITIMER_REAL, _LOOK_EVERY_S, _LOOK_EVERY_S)
    while (ended := os.wait())[0] != program:
        pass
    signal.setitimer(signal.ITIMER_REAL, 0)
    while kill_at and time.monotonic() < kill_at[0] and stop_signal and has_children():
        time.sleep(0.01)
    while has_children() and send(descendants(), signal.SIGKILL):
        time.sleep(0.002)
    return os.waitstatus_to_exitcode(ended[1])


def main() -> None:
    parent, stop_signal, grace_s, *command = sys.argv[1:]
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    stops: list[object] = []
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: stops.append(None))
    try:
        program = os.posix_spawnp(command[0], command, os.environ, setsigdef=(signal.SIGPIPE, signal.SIGXFSZ))
    except OSError as error:
        print(f"{command[0]}: cannot be started ({error.strerror})", file=sys.stderr, flush=True)
        os._exit(_CANNOT_START)
    os.close(0)  # the pipes must close when the program closes them
    os.close(1)
    code = attend(program, int(parent), int(stop_signal), float(grace_s), stops)
    if code < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if -code != signal.SIGKILL:
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    os._exit(code)


if __name__ == "__main__":
    main()
