"""Our ends of the mock world's camera, serial port and clock."""

import json
import socket
from typing import Any, Self

import numpy as np
import zmq
from serial.urlhandler.protocol_socket import Serial

from hardware.devices import Frame, Tick
from hardware.mock.world import FRAME_HEADER, Addresses
from hardware.rig import DEAD_PEER_S
from tracking.errors import RigError


class MockCamera:
    def __init__(self, address: str, lockstep: bool) -> None:
        self._address, self.lockstep = address, lockstep

    def __enter__(self) -> Self:
        self._socket: zmq.Socket = zmq.Context.instance().socket(zmq.PULL)
        self._socket.set(zmq.RCVHWM, 8)
        self._socket.connect(self._address)
        return self

    def __exit__(self, *exception: object) -> None:
        self._socket.close(linger=0)

    def read(self, timeout_s: float) -> Frame | None:
        if not self._socket.poll(round(1000 * timeout_s)):
            return None
        data = self._socket.recv()
        while self._socket.poll(0):  # ZMQ_CONFLATE would do this, but can hold the last message back until the next
            data = self._socket.recv()
        sequence, time_s, *shape = FRAME_HEADER.unpack_from(data)
        return Frame(sequence, time_s, np.frombuffer(data, np.uint8, offset=FRAME_HEADER.size).reshape(shape))


class MockControls:
    """The rig's `Clock` and `Port` in one, because a tick must know how many bytes crossed the wire before it."""

    def __init__(self, addresses: Addresses, lockstep: bool) -> None:
        self._lockstep = lockstep
        self._serial = Serial(addresses.serial, timeout=DEAD_PEER_S)
        self._serial._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # type: ignore[attr-defined]
        self._clock: zmq.Socket = zmq.Context.instance().socket(zmq.PAIR)
        self._clock.connect(addresses.clock)
        self._sent = self._received = self._promised = 0
        self._order: dict[str, Any] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._clock.close(linger=0)
        self._serial.close()

    def put_fish(self, pose: list[float] | None, seed: int = 0) -> None:
        """The experimenter's net: from the next tick on, a new fish swims from `pose`, or with None there is none."""
        self._order = {"fish": [pose, seed]}

    def wait(self) -> Tick:
        self._clock.send(json.dumps({"sent": self._sent, **self._order}).encode())
        self._order = {}
        if not self._clock.poll(round(1000 * DEAD_PEER_S)):
            raise RigError(f"the mock world has not answered for {DEAD_PEER_S:g} s")
        message = self._clock.recv()
        while not self._lockstep and self._clock.poll(0):  # we were late
            message = self._clock.recv()
        time_s, frame, self._promised = json.loads(message)
        return Tick(time_s, frame)

    def read(self, size: int = 1, /) -> bytes:
        data = self._serial.read(min(size, self._promised - self._received))
        self._received += len(data)
        return data

    def write(self, data: bytes, /) -> int | None:
        self._sent += len(data)
        return self._serial.write(data)
