"""What an overhead camera sees of a tank that is lit from below."""

import math

import cv2
import numpy as np

from tracking.calibration import Calibration
from tracking.tank import Tank

_NOISE_FRAMES = 16
_NOISE = 2.0  # grey levels


class Painter:
    """Lure and fish look alike: a dark body that tapers towards its tail."""

    def __init__(self, tank: Tank, calibration: Calibration, body_cm: float, rng: np.random.Generator) -> None:
        self._calibration, self._rng = calibration, rng
        body_px = body_cm * calibration.px_per_cm
        water = np.where(calibration.area(tank.outline, math.ceil(body_px)), 200, 120)
        self._empty = [(water + rng.normal(0, _NOISE, water.shape)).astype(np.uint8) for _ in range(_NOISE_FRAMES)]
        self._reach = math.ceil(0.7 * body_px) + 1
        y, x = np.mgrid[-self._reach : self._reach + 1, -self._reach : self._reach + 1] / body_px
        half_width = 0.12 * np.sqrt((1 - 4 * x * x).clip(0)) * (1 + 1.2 * x)
        self._shade = 0.65 * ((half_width - np.abs(y)) * body_px + 0.5).clip(0, 1).astype(np.float32) * (half_width > 0)
        self._centre = np.array([[(self._shade * x).sum() / self._shade.sum() * body_px], [0]]) + self._reach

    def paint(self, poses: np.ndarray) -> np.ndarray:
        frame, size = self._empty[self._rng.integers(_NOISE_FRAMES)].copy(), 2 * self._reach + 1
        for (x, y), heading in zip(self._calibration.to_image(poses[:, :2]).tolist(), poses[:, 2], strict=True):
            left, top = (min(max(round(value) - self._reach, 0), len(frame) - size) for value in (x, y))
            turn = np.array([[math.cos(heading), math.sin(heading)], [-math.sin(heading), math.cos(heading)]])
            place = np.hstack([turn, [[x - left], [y - top]] - turn @ self._centre])
            patch = frame[top : top + size, left : left + size]
            patch[:] = patch * (1 - cv2.warpAffine(self._shade, place, (size, size)))
        return frame
