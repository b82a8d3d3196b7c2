"""Erase a lure that a screen shows under the tank from the camera's frames, and keep the animals above it.

The lure multiplies the light that reaches the camera. Its pose, and how strongly the camera sees it, are known only
roughly, so each pixel's factor is known to lie in a range. Each pixel becomes the floor's grey if a factor in its range
explains it, and else the nearest grey that one does. So whatever is left is not the lure.
"""

import math
from collections import deque
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

import cv2
import numpy as np

MIN_CONTRAST = 0.06  # a fainter lure is not seen, as by an infrared camera
FIRST_FRAMES = 9  # in these, whatever lies at the lure's place is taken for it
_MARGIN_BODIES = 0.03  # the error of its position that is allowed for, beyond one pixel
_SEARCH_BODIES = 0.7  # a lure that is alone is found this far from its place
_TOLERANCE = 0.15  # of its contrast
_OUTLINE = 0.3  # of its contrast
_MASS_RATIO = 1.3  # a blob whose mass differs from the lure's by more holds an animal too


class Placement(NamedTuple):
    """One of the lure's pictures, and the affine map (2, 3) from its pixels to the frame's."""

    sprite: int
    to_frame: np.ndarray


class LureEraser:
    """`sprites` (n, side, side) hold the lure's difference from the screen's background, in any unit.

    `area` is non-zero where animals can be. Dark animals are seen against the screen's light. `light` ones are lit
    from above, and cover the lure.
    """

    def __init__(self, sprites: np.ndarray, body_px: float, area: np.ndarray, light: bool = False) -> None:
        self._sprites = sprites / max(np.abs(sprites).max(), 1e-6)
        self._area = area
        self._light = light
        self._search_px = _SEARCH_BODIES * body_px
        self._margin = _disc(1 + _MARGIN_BODIES * body_px)
        self._bridge = _disc(2 + 3 * _MARGIN_BODIES * body_px)
        self._contrasts: deque[float] = deque(maxlen=25)

    @property
    def contrast(self) -> float:
        """The share by which the lure changes the light at most, as the camera sees it."""
        return median(self._contrasts or [0.0])

    def erase(
        self, frame: np.ndarray, likely: Placement | None, possible: Sequence[Placement | None], sure: bool
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """The frame without the lure, and the lure's position in pixels if it was seen alone.

        The camera shows any mixture of the `possible` placements, with None for no lure. Unless `sure`, it may also
        show none of them.
        """
        placed = [placement for placement in possible if placement]
        if not placed:
            return frame, None
        box = self._box(placed)
        patch = frame[box].astype(np.float32)
        if not (water := self._area[box] > 0).any():
            return frame, None
        layers = [self._layer(placement, box) for placement in possible]
        near = cv2.dilate((np.abs(layers).max(axis=0) > 0.02).astype(np.uint8), self._margin) > 0
        floor = max(float(np.median(patch[water & ~near] if (water & ~near).any() else patch)), 1.0)
        position = None
        if sure and likely and len(placed) == len(possible):
            shift = self._find(np.where(water, patch / floor - 1, 0), self._layer(likely, box))
            if shift is not None:
                position = likely.to_frame @ np.r_[[(self._sprites.shape[1] - 1) / 2] * 2, 1] + shift
                layers += [_shifted(layer, shift) for layer in layers if math.hypot(*shift) > 1]
        else:
            layers.append(np.zeros_like(patch))
        if self.contrast < MIN_CONTRAST:
            return frame, None
        erased = frame.copy()
        erased[box] = self._restore(patch, floor, self.contrast * np.array(layers)).round().clip(0, 255)
        return erased, position

    def _box(self, placed: Sequence[Placement]) -> tuple[slice, slice]:
        """The rows and columns that hold all placements, with room to search."""
        side = self._sprites.shape[1]
        corners = np.array([[0, 0, 1], [side, 0, 1], [0, side, 1], [side, side, 1]])
        points = np.vstack([corners @ placement.to_frame.T for placement in placed])
        left, top = (points.min(axis=0) - self._search_px).clip(0).astype(int).tolist()
        right, bottom = (points.max(axis=0) + self._search_px).clip(0).astype(int).tolist()
        return slice(top, bottom), slice(left, right)

    def _layer(self, placement: Placement | None, box: tuple[slice, slice]) -> np.ndarray:
        """The sprite as it lies in the box."""
        shape = self._area[box].shape
        if placement is None:
            return np.zeros(shape, np.float32)
        to_box = placement.to_frame - [[0, 0, box[1].start], [0, 0, box[0].start]]
        return cv2.warpAffine(self._sprites[placement.sprite], to_box, shape[::-1])

    def _find(self, change: np.ndarray, expected: np.ndarray) -> np.ndarray | None:
        """How far the lure lies from where it is `expected`, if it is seen alone. Learns its contrast on the way."""
        strength = np.abs(expected)
        if not strength.any():
            return None
        core = strength > 0.7 * strength.max()
        if len(self._contrasts) < FIRST_FRAMES or np.abs(cv2.blur(change, (3, 3))).max() < MIN_CONTRAST:
            self._contrasts.append(float(np.median(change[core] / expected[core])))
        if self.contrast < MIN_CONTRAST:
            return None
        seen = np.abs(change) / self.contrast
        mass, centre = _mass_and_centre(strength * (strength > _OUTLINE))
        labels = cv2.connectedComponents(cv2.dilate((seen > _OUTLINE).astype(np.uint8), self._margin))[1]
        rows, columns = np.nonzero(labels)
        if not (len(rows) and mass):
            return None
        nearest = np.hypot(columns - centre[0], rows - centre[1]).argmin()
        own = (labels == labels[rows[nearest], columns[nearest]]) & (seen > _OUTLINE)
        seen_mass, seen_centre = _mass_and_centre(seen * own)
        if not 1 / _MASS_RATIO < seen_mass / mass < _MASS_RATIO:
            return None
        moved = _shifted(expected, seen_centre - centre)
        if (core := np.abs(moved) > 0.7 * strength.max()).any():
            self._contrasts.append(float(np.median(change[core] / moved[core])))
        return seen_centre - centre

    def _restore(self, patch: np.ndarray, floor: float, layers: np.ndarray) -> np.ndarray:
        """The patch without a lure that changes its light by any of the shares in `layers`."""
        least, most = cv2.erode(layers.min(axis=0), self._margin), cv2.dilate(layers.max(axis=0), self._margin)
        slack = _TOLERANCE * np.maximum(np.abs(least), np.abs(most))
        low, high = patch / (1 + most + slack), patch / np.maximum(1 + least - slack, 0.01)
        high[(patch == 255) & (slack > 0)] = 255  # the camera clipped it
        restored = np.clip(floor, low, high)
        if self._light:
            restored = np.where(restored == floor, floor, patch)
            low, high = np.minimum(low, patch), np.maximum(high, patch)
        # Where an animal shows on both sides of a doubtful strip, it lies across that.
        bridged = cv2.morphologyEx(restored, cv2.MORPH_CLOSE if self._light else cv2.MORPH_OPEN, self._bridge)
        return np.clip(bridged, low, high)


def _disc(radius_px: float) -> np.ndarray:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * round(radius_px) + 1,) * 2)


def _shifted(layer: np.ndarray, shift: np.ndarray) -> np.ndarray:
    return cv2.warpAffine(layer, np.column_stack([np.eye(2), shift]), layer.shape[::-1])


def _mass_and_centre(weights: np.ndarray) -> tuple[float, np.ndarray]:
    moments = cv2.moments(weights.astype(np.float32))
    return moments["m00"], np.array([moments["m10"], moments["m01"]]) / max(moments["m00"], 1e-9)
