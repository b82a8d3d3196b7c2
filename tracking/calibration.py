"""Between a camera's pixels and the tank's centimetres."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from tracking.errors import InputError


@dataclass(frozen=True, eq=False)
class Calibration:
    """Holds for one camera at one resolution."""

    resolution: tuple[int, int]  # width, height
    homography: np.ndarray  # (3, 3), from image coordinates to cm

    def check(self, frame: np.ndarray) -> None:
        if frame.shape[1::-1] != self.resolution:
            raise InputError(f"the camera gives {frame.shape[1::-1]} pixels, but was calibrated at {self.resolution}")

    def to_tank(self, poses_px: np.ndarray) -> np.ndarray:
        """(n, 3) poses, whose headings are anticlockwise as seen on screen, in tank coordinates."""
        ahead = poses_px[:, :2] + np.column_stack([np.cos(poses_px[:, 2]), -np.sin(poses_px[:, 2])])
        centre, nose = _project(self.homography, np.vstack([poses_px[:, :2], ahead])).reshape(2, -1, 2)
        return np.column_stack([centre, np.arctan2(*(nose - centre).T[::-1])])

    def to_image(self, xy_cm: np.ndarray) -> np.ndarray:
        return _project(self._inverse, xy_cm)

    @cached_property
    def _inverse(self) -> np.ndarray:
        return np.linalg.inv(self.homography)

    def area(self, outline_cm: np.ndarray, margin_px: int) -> np.ndarray:
        """An image that is 255 inside the outline and up to `margin_px` beyond it, and 0 elsewhere."""
        mask = np.zeros(self.resolution[::-1], np.uint8)
        outline = [self.to_image(outline_cm).round().astype(np.int32)]
        cv2.fillPoly(mask, outline, 255)
        cv2.polylines(mask, outline, True, 255, 2 * margin_px + 1)
        return mask

    def describe(self) -> dict[str, Any]:
        return {"format": 1, "resolution": self.resolution, "homography": self.homography.tolist()}


def _project(homography: np.ndarray, xy: np.ndarray) -> np.ndarray:
    projected = xy @ homography[:, :2].T + homography[:, 2]
    return projected[:, :2] / projected[:, 2:]
