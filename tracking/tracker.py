"""Follows a known number of dark animals from frame to frame, in image coordinates."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from tracking.blobs import Blob, Body, Detector, split
from tracking.track import Status

COAST_S = 0.3  # an unseen animal is predicted for this long, and missing from then on
GATE_BODIES = 1.5
GATE_BODIES_PER_S = 20.0
TOUCHING_MASS = 1.1  # a blob this much heavier than one animal can hide another
LURE_WEIGHT = 5.0  # the robot knows where it is better than we can predict a fish
_OUT_OF_GATE = 1e12


@dataclass
class _Animal:
    body: Body | None = None  # its latest pose, with the size and shape that it had when last seen alone
    seen_s: float = -math.inf
    velocity: complex = 0j

    def predict(self, time_s: float) -> Body | None:
        if self.body is None or time_s - self.seen_s > COAST_S:
            return None
        step = self.velocity * (time_s - self.seen_s)
        return self.body._replace(x=self.body.x + step.real, y=self.body.y + step.imag)

    def see(self, body: Body, time_s: float, alone: bool) -> None:
        if self.body is None or time_s - self.seen_s > COAST_S:
            self.velocity = 0j
        else:
            step = complex(body.x - self.body.x, body.y - self.body.y)
            self.velocity += (step / (time_s - self.seen_s) - self.velocity) * (0.5 if alone else 0.25)
            if not alone:
                body = self.body._replace(x=body.x, y=body.y, heading=body.heading)
        self.body, self.seen_s = body, time_s


class Tracker:
    """Animal 0 is the lure whenever `update` is told where the robot believes the lure to be."""

    def __init__(self, first_frame: np.ndarray, animals: int, body_px: float, area: np.ndarray) -> None:
        self._detector = Detector(first_frame, body_px, area)
        self._animals = [_Animal() for _ in range(animals)]
        self._body_px = body_px
        self.intruded, self.touching = False, np.zeros(animals, bool)

    def update(self, frame: np.ndarray, time_s: float, lure_px: np.ndarray | None = None) -> tuple[np.ndarray, ...]:
        """Poses (animals, 3), NaN where missing, and the `Status` of each."""
        blobs = self._detector.detect(frame)
        guesses = [animal.predict(time_s) for animal in self._animals]
        if lure_px is not None:
            shape = self._animals[0].body or Body(0, 0, 0, math.inf, self._body_px / 4, self._body_px / 16)
            guesses[0] = shape._replace(x=float(lure_px[0]), y=float(lure_px[1]))
        for blob, owners in self._assign(blobs, guesses, time_s, lure_px is not None):
            shared = [guess for i in owners if (guess := guesses[i])]
            bodies = split(blob, shared) if len(owners) > 1 else [blob.body]
            for i, body in zip(owners, bodies, strict=True):
                self._animals[i].see(body, time_s, alone=len(owners) == 1)

        poses, status = np.full((len(guesses), 3), np.nan), np.full(len(guesses), Status.MISSING)
        for i, animal in enumerate(self._animals):
            if pose := animal.predict(time_s):
                poses[i], status[i] = pose[:3], Status.MEASURED if animal.seen_s == time_s else Status.PREDICTED
        return poses, status

    def _assign(
        self, blobs: list[Blob], guesses: list[Body | None], time_s: float, lure_known: bool
    ) -> list[tuple[Blob, list[int]]]:
        cost = np.full((len(guesses), len(blobs)), _OUT_OF_GATE)
        for i, guess in enumerate(guesses):
            lure = lure_known and i == 0
            unseen_s = 0 if lure else min(time_s - self._animals[i].seen_s, COAST_S)
            gate = self._body_px * (GATE_BODIES + GATE_BODIES_PER_S * unseen_s)
            for j, blob in enumerate(blobs):
                if guess is None:  # lost: the heaviest blob that no other animal wants
                    cost[i, j] = _OUT_OF_GATE / 10 - blob.body.mass
                elif (distance := math.dist(guess[:2], blob.body[:2])) < gate:
                    # A lone blob where the robot is must be the lure, however well it suits a fish.
                    cost[i, j] = LURE_WEIGHT * distance**2 - _OUT_OF_GATE if lure else distance**2
        owners = {j: [i] for i, j in zip(*linear_sum_assignment(cost), strict=True) if cost[i, j] < _OUT_OF_GATE}

        for i, guess in enumerate(guesses):
            if guess is None or not owners or any(i in group for group in owners.values()):
                continue
            j = min(owners, key=lambda j: cost[i, j])
            first = guesses[owners[j][0]]
            near = math.dist(guess[:2], blobs[j].body[:2]) < self._body_px
            if near and first and blobs[j].body.mass > TOUCHING_MASS * first.mass:
                owners[j].append(i)
        return [(blobs[j], group) for j, group in owners.items()]
