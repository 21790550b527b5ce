"""Ports for rigs that work at the same time."""

import socket
import sys

from ...scenarios.errors import InputError

PORTS_PER_RIG = 10
_LAST_PORT = 65_535


def port_of_rig(first: int, rig: int) -> int:
    port = first + PORTS_PER_RIG * rig
    if port > _LAST_PORT:
        raise InputError(f"Rig {rig} would get port {port}, which does not exist. Start from a lower port.")
    return port


def is_listening(host: str, port: int, limit_s: float = 3.0) -> bool:
    try:
        socket.create_connection((host, port), limit_s).close()
    except (OSError, UnicodeError):
        return False
    return True


def is_free(port: int) -> bool:
    """Whether a program on this machine could listen there."""
    with socket.socket() as trial:
        if sys.platform == "linux":  # a connection that has just closed is no obstacle
            trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            trial.bind(("127.0.0.1", port))
        except OSError:
            return False
    return True
