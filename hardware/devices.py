"""What the rig expects of a camera and of a robot. A plug-in gets its `options` from the study as keyword arguments."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any, Self

import numpy as np


class _Device:
    def __enter__(self) -> Self:
        """Open the device."""
        return self

    def __exit__(self, *exception: object) -> None:
        """Close it."""

    def settings(self) -> dict[str, Any]:
        """As read back from the device. They are stored with each trial, so JSON must be able to hold them."""
        return {}


class Camera(_Device, ABC):
    @abstractmethod
    def read(self) -> tuple[np.ndarray, float | None]:
        """Wait for the next picture: uint8, grey or BGR, in a buffer of its own.

        With it, the time of capture in seconds on any steady clock, or None if the camera does not tell.
        """


class Robot(_Device, ABC):
    """No method may block. A fault is an exception.

    A command is (vx, vy, turn rate) along a gantry's own axes, or (speed, 0, turn rate) for a differential drive,
    in cm/s and rad/s.
    """

    round_trip_s: float | None = None  # of the latest question

    def connect(self) -> Iterator[None]:
        """Boot and home. A generator, which is advanced once after each `poll`."""
        yield from ()

    @abstractmethod
    def poll(self, now_s: float) -> tuple[float, Sequence[float]] | None:
        """Called once a tick. Gives the latest reading, if any: when it was taken, and the odometer.

        The odometer is the sum over time of the motion carried out, in cm and rad, laid out like a command.
        A gantry counts from the middle of its travel.
        """

    @abstractmethod
    def drive(self, command: np.ndarray) -> bool:
        """Move for one tick of 40 ms; False if the command had to be skipped. Without another, come to rest."""

    @abstractmethod
    def halt(self) -> None:
        """Brake now."""

    def stop(self) -> Iterator[None]:
        """Brake, and make sure of it. A generator like `connect`."""
        self.halt()
        yield from ()


def until(done: Callable[[], Any], now: Callable[[], float], seconds: float) -> Generator[None, None, bool]:
    """For a procedure to wait in. Whether `done` came true in time."""
    deadline = now() + seconds
    while not done() and now() < deadline:
        yield
    return bool(done())
