"""What an animal senses, in a frame of its own. Nothing refers to the tank's size or origin, so any tank will do."""

import math
from typing import NamedTuple

import numpy as np

from tracking.common.geometry import points, unit
from tracking.common.kernels import kernel
from tracking.tank import Tank

LURE, TARGET = 1, 2  # the bits of another agent's kind
TRAITS = 2  # of an animal over its whole recording: the log of its pace, and its mean log distance to the nearest
PACE_RANGE = 0.2, 5.0
RAYS = 8
OWN_INPUTS = 13 + RAYS
NEIGHBOUR_INPUTS = 14
REACH_S = 0.5  # lengths are in units of the distance covered in this time at the mean speed


class Situation(NamedTuple):
    """One moment for each of n animals. Vectors are complex, and an agent that is unseen or absent is NaN."""

    position: np.ndarray  # (n,)
    velocity: np.ndarray
    earlier_velocity: np.ndarray  # one step before
    others: np.ndarray  # (n, m) positions, as `by_priority` orders them
    others_velocity: np.ndarray
    kinds: np.ndarray  # (n, m)
    role: np.ndarray  # (n,), an index
    condition: np.ndarray  # (n,), an index
    traits: np.ndarray  # (n, TRAITS)

    def rows(self, chosen: np.ndarray | slice) -> "Situation":
        return Situation(*(part[chosen] for part in self))

    @property
    def pace(self) -> np.ndarray:
        """How fast each animal is by its traits, where 1 is half the arena's top speed."""
        return np.exp(self.traits[:, 0]).clip(*PACE_RANGE)

    def in_units_of(self, pace: np.ndarray) -> "Situation":
        """With all velocities divided by each animal's `pace`."""
        return self._replace(
            velocity=self.velocity * (1 / pace),
            earlier_velocity=self.earlier_velocity * (1 / pace),
            others_velocity=self.others_velocity * (1 / pace[:, None]),
        )


def by_priority(position: np.ndarray, others: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    """For each row of `others`, the indices that put any target first, then the rest from near to far, then NaN."""
    return np.lexsort((np.abs(others - position[:, None]), (kinds & TARGET == 0) | np.isnan(others)))


def frame_of(situation: Situation, aimed: bool) -> np.ndarray:
    """The unit vector that senses and actions are relative to: towards the first other agent, or the own heading."""
    return unit(np.nan_to_num(situation.others[:, 0] - situation.position) if aimed else situation.velocity)


def sense(
    situation: Situation, frame: np.ndarray, tank: Tank, neighbours: int, mean_speed: float, mirrored: bool
) -> np.ndarray:
    """(n, OWN_INPUTS + neighbours * NEIGHBOUR_INPUTS). With `mirrored`, left and right change places."""
    poses = np.column_stack([points(situation.position), np.angle(frame)])
    wall_distance, inward = tank.wall(poses)
    rays = tank.rays(poses, RAYS)[:, -np.arange(RAYS) if mirrored else np.arange(RAYS)]
    inputs = np.zeros((len(frame), OWN_INPUTS + neighbours * NEIGHBOUR_INPUTS), np.float32)
    wall = wall_distance, inward.view(complex)[:, 0], np.ascontiguousarray(rays)
    _fill(inputs, *map(np.ascontiguousarray, situation[:6]), frame, *wall, mean_speed, -1.0 if mirrored else 1.0)
    return inputs


@kernel
def _fill(
    inputs: np.ndarray,
    position: np.ndarray,
    velocity: np.ndarray,
    earlier_velocity: np.ndarray,
    others: np.ndarray,
    others_velocity: np.ndarray,
    kinds: np.ndarray,
    frame: np.ndarray,
    wall_distance: np.ndarray,
    inward: np.ndarray,
    rays: np.ndarray,
    mean_speed: float,
    left: float,
) -> None:
    """An absent neighbour leaves zeros, which is the mean of those far away."""
    reach = REACH_S * mean_speed
    for i in range(len(inputs)):
        row = inputs[i]
        turn = frame[i].conjugate()
        own = velocity[i] * turn * (1 / mean_speed)
        _put(row, 0, own, left)
        _put(row, 2, own - earlier_velocity[i] * turn * (1 / mean_speed), left)
        row[4] = math.log(0.05 + abs(own))
        _put_place(row, 5, inward[i] * turn, max(wall_distance[i], 0) / reach, left)
        for k in range(RAYS):
            row[13 + k] = 1 / (1 + rays[i, k] / (2 * reach))
        for j in range(min(others.shape[1], (len(row) - OWN_INPUTS) // NEIGHBOUR_INPUTS)):
            offset = (others[i, j] - position[i]) * turn
            theirs = others_velocity[i, j] * turn * (1 / mean_speed)
            if math.isnan(offset.real + theirs.real):
                continue
            first = OWN_INPUTS + j * NEIGHBOUR_INPUTS
            distance = abs(offset)
            _put_place(row, first, offset * (1 / (distance + 1e-9)), distance / reach, left)
            _put(row, first + 8, theirs, left)
            _put(row, first + 10, (theirs - own) * row[first + 7], left)
            row[first + 12] = abs(theirs)
            row[first + 13] = kinds[i, j] & LURE


@kernel(inline="always")
def _put(row: np.ndarray, at: int, vector: complex, left: float) -> None:
    row[at] = vector.real
    row[at + 1] = left * vector.imag


@kernel(inline="always")
def _put_place(row: np.ndarray, at: int, direction: complex, distance: float, left: float) -> None:
    """Eight inputs: a direction, itself and weighted by nearness on a short and a long scale; and those two weights."""
    close = 1 / (1 + distance**2)
    near = 1 / (1 + distance / 4)
    _put(row, at, direction, left)
    _put(row, at + 2, direction * close, left)
    _put(row, at + 4, direction * near, left)
    row[at + 6] = close
    row[at + 7] = near
