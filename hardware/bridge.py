"""The ZeroMQ link between tracker and controller: poses one way, the robot's own position the other.

Both ends are DEALER sockets, which queue until the peer is there, so it does not matter who starts first.
Every message is one part of JSON.
"""

from contextlib import suppress
from typing import Generic, Literal, Self, TypeVar

import zmq
from pydantic import BaseModel, FiniteFloat, ValidationError

from tracking.errors import RigError

MAX_MESSAGE_BYTES = 65536


class _Message(BaseModel):
    version: Literal[1] = 1
    sequence: int
    time_s: FiniteFloat


class Poses(_Message):
    """`sequence` counts camera frames, and `time_s` is the frame's capture time. The lure is first, then the fish."""

    kind: Literal["poses"] = "poses"
    poses: list[tuple[float, float, float] | None]  # x, y in cm, and heading in rad
    status: list[Literal[0, 1, 2]]  # `tracking.track.Status`


class RobotState(_Message):
    """Where the robot itself says that it is. `sequence` is that of the newest poses which the controller has."""

    kind: Literal["robot"] = "robot"
    position_cm: tuple[float, float] | None
    velocity_cm_s: tuple[float, float]


Incoming = TypeVar("Incoming", bound=_Message)


class Bridge(Generic[Incoming]):
    """One end of the link. Without an address it listens on a free loopback port, which `address` then names."""

    def __init__(self, incoming: type[Incoming], address: str | None = None) -> None:
        self._incoming = incoming
        self._socket: zmq.Socket = zmq.Context.instance().socket(zmq.DEALER)
        self._socket.set(zmq.LINGER, 0)
        self._socket.set(zmq.MAXMSGSIZE, MAX_MESSAGE_BYTES)
        if address is None:
            address = f"tcp://127.0.0.1:{self._socket.bind_to_random_port('tcp://127.0.0.1')}"
        else:
            self._socket.connect(address)
        self.address = address
        self.latest: Incoming | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._socket.close()

    def send(self, message: Poses | RobotState) -> None:
        """Never blocks. A message that no peer takes is dropped: the next one replaces it anyway."""
        with suppress(zmq.Again):
            self._socket.send(message.model_dump_json().encode(), zmq.NOBLOCK)

    def receive(self, sequence: int = -1, timeout_s: float = 0.0) -> bool:
        """Read all that has arrived into `latest`. Wait for `sequence` or a later one; False if none comes in time."""
        while True:
            waiting = sequence > (self.latest.sequence if self.latest else -1)
            if not self._socket.poll(round(1000 * timeout_s) if waiting else 0):
                return not waiting
            try:
                self.latest = self._incoming.model_validate_json(self._socket.recv())
            except ValidationError as error:
                fault = error.errors()[0]
                raise RigError(f"the bridge got a message that it cannot read: {fault['loc']} {fault['msg']}") from None
