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
_SEARCH_SIDE_PX = 40  # it is searched for at about this resolution of its picture
_TOLERANCE = 0.15  # of its contrast
_OUTLINE = 0.3  # of its contrast
_MASS_RATIO = 1.3  # a blob whose mass differs from the lure's by more holds an animal too


class Placement(NamedTuple):
    """One of the lure's pictures, and the affine map (2, 3) from its pixels to the frame's."""

    sprite: int
    to_frame: np.ndarray

    def shifted(self, by_px: np.ndarray) -> "Placement":
        return self._replace(to_frame=self.to_frame + np.outer(by_px, [0, 0, 1]))


class LureEraser:
    """`sprites` (n, side, side) hold the lure's difference from the screen's background, in any unit.

    `area` is non-zero where animals can be. Dark animals are seen against the screen's light. `light` ones are lit
    from above, and cover the lure.
    """

    def __init__(self, sprites: np.ndarray, body_px: float, area: np.ndarray, light: bool = False) -> None:
        self._sprites = sprites / max(np.abs(sprites).max(), 1e-6)
        self._area = area
        self._light = light
        left, top, width, height = cv2.boundingRect(np.asarray(sprites.any(axis=0), np.uint8))
        self._corners = np.array([(x, y, 1) for x in (left - 1, left + width) for y in (top - 1, top + height)])
        self._search_px = _SEARCH_BODIES * body_px
        self._stride = max(sprites.shape[1] // _SEARCH_SIDE_PX, 1)
        self._margin = _disc(1 + _MARGIN_BODIES * body_px)
        self._search_margin = _disc(1 + _MARGIN_BODIES * body_px / self._stride)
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
        box = self._box(placed, self._search_px, self._stride)
        if not (water := self._area[box] > 0).any():
            return frame, None
        covered = np.any([np.abs(self._layer(placement, box)) > 0.02 for placement in placed], axis=0)
        bare = water & (cv2.dilate(covered.astype(np.uint8), self._search_margin) == 0)
        floor = max(float(np.median(frame[box][bare if bare.any() else water])), 1.0)
        position = None
        always_shown = sure and len(placed) == len(possible)
        if likely and always_shown:
            change = np.where(water, frame[box] / np.float32(floor) - 1, 0)
            if (shift := self._find(change, self._layer(likely, box))) is not None:
                shift_px = shift * self._stride
                position = likely.to_frame @ np.r_[[(self._sprites.shape[1] - 1) / 2] * 2, 1] + shift_px
                placed += [placement.shifted(shift_px) for placement in placed if math.hypot(*shift_px) > 1]
        box = self._box(placed, len(self._margin) / 2 + len(self._bridge))
        if self.contrast < MIN_CONTRAST or not frame[box].size:
            return frame, position
        layers = [self._layer(placement, box) for placement in placed]
        if not always_shown:
            layers.append(np.zeros_like(layers[0]))
        restored = self._restore(frame[box].astype(np.float32), floor, self.contrast * np.array(layers))
        erased = frame.copy()
        erased[box] = restored.round().clip(0, 255)
        return erased, position

    def _box(self, placed: Sequence[Placement], room_px: float, stride: int = 1) -> tuple[slice, slice]:
        """The rows and columns that hold all placements, with this much room round them."""
        points = np.vstack([self._corners @ placement.to_frame.T for placement in placed])
        left, top = (points.min(axis=0) - room_px).clip(0).astype(int).tolist()
        right, bottom = (points.max(axis=0) + room_px + 1).clip(0).astype(int).tolist()
        return slice(top, bottom, stride), slice(left, right, stride)

    def _layer(self, placement: Placement, box: tuple[slice, slice]) -> np.ndarray:
        """The sprite as it lies in the box."""
        rows, columns = box
        to_box = placement.shifted(-np.array([columns.start, rows.start])).to_frame / rows.step
        return cv2.warpAffine(self._sprites[placement.sprite], to_box, self._area[box].shape[::-1])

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
        labels = cv2.connectedComponents(cv2.dilate((seen > _OUTLINE).astype(np.uint8), self._search_margin))[1]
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
