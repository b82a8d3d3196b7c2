"""What the rig expects of a camera, a serial port and a clock."""

from typing import NamedTuple, Protocol

import numpy as np


class Frame(NamedTuple):
    sequence: int
    time_s: float  # of capture, on the rig's clock
    pixels: np.ndarray  # (height, width), grey


class Camera(Protocol):
    lockstep: bool  # the rig's clock waits for us, so the tracker may wait for the robot's position

    def __enter__(self) -> "Camera": ...

    def __exit__(self, *exception: object) -> None: ...

    def read(self, timeout_s: float) -> Frame | None:
        """The newest frame that has not been read yet."""


class Port(Protocol):
    """The part of pyserial that drivers use. It is opened with `timeout=0`."""

    def read(self, size: int = ..., /) -> bytes: ...

    def write(self, data: bytes, /) -> int | None: ...


class Tick(NamedTuple):
    time_s: float
    frame: int  # the frame whose poses this tick must wait for; -1 to take whatever has arrived


class Clock(Protocol):
    def wait(self) -> Tick:
        """End this tick, and return at the start of the next."""
