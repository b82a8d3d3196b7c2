"""Dark shapes in a frame, and the poses of the animals that make them up."""

import math
from typing import NamedTuple

import cv2
import numpy as np

SPLIT_ROUNDS = 6


class Body(NamedTuple):
    x: float
    y: float
    heading: float  # towards the heavier end, anticlockwise as seen on screen
    mass: float  # summed darkness
    along_px: float  # standard deviations of the darkness
    across_px: float


class Blob(NamedTuple):
    left: int
    top: int
    darkness: np.ndarray
    body: Body


class Detector:
    """Finds what is darker than the background.

    The background is the first frame with everything narrower than a body painted out, so an animal that never moves
    is found too. The threshold comes from that frame's noise.
    """

    def __init__(self, frame: np.ndarray, body_px: float, area: np.ndarray) -> None:
        width = int(body_px) | 1
        smooth = cv2.medianBlur(frame, 3)
        closed = cv2.morphologyEx(smooth, cv2.MORPH_CLOSE, cv2.getStructuringElement(cv2.MORPH_RECT, (width, width)))
        residual = (closed.astype(np.int16) - frame)[area > 0]
        offset = np.median(residual)
        noise = 1.4826 * np.median(np.abs(residual - offset))
        threshold = offset + max(6 * noise, 8)
        self._limit = np.where(area > 0, closed - threshold, 0).clip(0, 255).astype(np.uint8)
        self._min_mass = threshold * body_px

    def detect(self, frame: np.ndarray) -> list[Blob]:
        darkness = cv2.subtract(self._limit, frame)
        blobs = []
        for contour in cv2.findContours(darkness, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
            left, top, width, height = cv2.boundingRect(contour)
            own = np.zeros((height, width), np.uint8)  # another animal may reach into this one's box
            cv2.drawContours(own, [contour], 0, 1, cv2.FILLED, offset=(-left, -top))
            patch = (darkness[top : top + height, left : left + width] * own).astype(np.float32)
            if patch.sum() >= self._min_mass:
                blobs.append(Blob(left, top, patch, _body(patch, left, top)))
        return blobs


def split(blob: Blob, guesses: list[Body]) -> list[Body]:
    """Share a blob among touching animals: a Gaussian mixture in which each keeps the size and shape it had alone."""
    y, x = np.indices(blob.darkness.shape, dtype=np.float32)
    bodies = guesses
    for _ in range(SPLIT_ROUNDS):
        misfit = []
        for body, shape in zip(bodies, guesses, strict=True):
            cos, sin = math.cos(body.heading), math.sin(body.heading)
            dx, dy = x + (blob.left - body.x), y + (blob.top - body.y)
            along, across = (cos * dx - sin * dy) / shape.along_px, (sin * dx + cos * dy) / shape.across_px
            misfit.append((along * along + across * across) / 2)
        share = np.exp(np.minimum.reduce(misfit) - misfit) + 1e-6
        share *= blob.darkness / share.sum(axis=0)
        bodies = [_body(part, blob.left, blob.top) for part in share]
    return bodies


def _body(darkness: np.ndarray, left: int, top: int) -> Body:
    m = cv2.moments(darkness)
    axis = math.atan2(2 * m["mu11"], m["mu20"] - m["mu02"]) / 2
    c, s = math.cos(axis), math.sin(axis)
    tail = m["mu30"] * c**3 + 3 * m["mu21"] * c * c * s + 3 * m["mu12"] * c * s * s + m["mu03"] * s**3
    mean, half = (m["mu20"] + m["mu02"]) / 2, math.hypot(m["mu20"] - m["mu02"], 2 * m["mu11"]) / 2
    mass = m["m00"]
    along, across = (math.sqrt(max(moment / mass, 0.25)) for moment in (mean + half, mean - half))
    heading = math.remainder(math.pi - axis if tail > 0 else -axis, math.tau)
    return Body(left + m["m10"] / mass, top + m["m01"] / mass, heading, mass, along, across)
