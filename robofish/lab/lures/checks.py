"""The part of `robofish doctor` that depends on the kind of lure."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from hardware.loop.rig import Rig
from robofish.study.folder import Study
from sim.config import RobotResponse

MAX_DELAY_S = 0.3
Check = Callable[[], str]  # returns what it found, or raises an error that names the remedy


class LureChecks(ABC):
    """The checks of one kind of lure, and what they have measured."""

    device: str  # the name under which its start is reported

    def __init__(self, rig: Rig, study: Study) -> None:
        self._rig = rig
        self._study = study
        self.response: RobotResponse | None = None
        self.light_delay_s: float | None = None

    @abstractmethod
    def describe(self) -> str:
        """The device, once it has started."""

    @abstractmethod
    def at_rest(self) -> dict[str, Check]:
        """The checks that need no camera, by name."""

    @abstractmethod
    def calibration(self) -> str:
        """Check that the camera sees the lure where it should be."""

    @abstractmethod
    def in_motion(self) -> dict[str, Check]:
        """The checks that need the calibration, by name. They set `response`."""

    def _far_points(self) -> np.ndarray:
        """Two points of the reach, on either side of its middle."""
        reach = self._rig.setup.robot.reach
        return reach.clamp(np.outer([-0.2, 0.2], reach.size_cm), 0.4 * reach.half_width_cm)
