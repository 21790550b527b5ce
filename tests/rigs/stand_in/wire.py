"""CARLA's two protocols, on loopback: msgpack-RPC for calls, and binary streams for the world and the sensors.

A struct travels as the list of its fields, an optional as [false] or [true, value], and a variant as [index, value].
"""

import socket
import struct
import threading
from contextlib import suppress

import msgpack

HOST = "127.0.0.1"


class RefusedError(Exception):
    """The client raises a RuntimeError with this message."""


class Calls:
    """`answer(name, arguments)` gives each call's result."""

    def __init__(self, port, answer):
        self._answer = answer
        self.port = _listen(port, self._serve)

    def _serve(self, connection):
        requests = msgpack.Unpacker()
        with connection, suppress(OSError):
            while received := connection.recv(2**16):
                requests.feed(received)
                for *kind_and_number, name, (_metadata, *arguments) in requests:
                    reply = self._reply(name, arguments)
                    if len(kind_and_number) == 2:  # a notification has no number, and gets no answer
                        connection.sendall(msgpack.packb([1, kind_and_number[1], None, reply]))

    def _reply(self, name, arguments):
        try:
            value = self._answer(name, arguments)
        except RefusedError as refusal:
            return [[0, [str(refusal)]]]
        if name == "apply_batch":  # the one result without an envelope
            return value
        return [[False]] if value is None else [[1, value]]


class Streams:
    """As on a real server, a newcomer gets nothing until the next tick."""

    def __init__(self):
        self._listeners = []
        self._port = _listen(0, self._subscribe)

    def token(self, stream):
        return struct.pack("<IHBB16s", stream, self._port, 1, 1, socket.inet_aton(HOST))  # TCP, IPv4

    def publish(self, stream, sensor_type, frame, time_s, body):
        message = struct.pack("<QQd24x", sensor_type, frame, time_s) + body
        for listener in [entry for entry in self._listeners if entry[0] == stream]:
            try:
                listener[1].sendall(struct.pack("<I", len(message)) + message)
            except OSError:
                self._listeners.remove(listener)
                listener[1].close()

    def _subscribe(self, connection):
        with suppress(OSError, struct.error):
            (stream,) = struct.unpack("<I", connection.recv(4, socket.MSG_WAITALL))
            self._listeners.append((stream, connection))


def _listen(port, serve):
    server = socket.create_server((HOST, port))

    def accept():
        while True:
            connection, _ = server.accept()
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=serve, args=(connection,), daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    return server.getsockname()[1]
