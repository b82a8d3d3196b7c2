"""The network's input: a ring of egocentric sectors, and features of the last ten seconds.

Speeds are in units of the species' mean speed, and lengths in units of one second's swimming at that speed. Vectors
are complex numbers in the fish's own frame: real is ahead, and imaginary to the left. A step is a parabola. Its *bulge*
is how far its middle lies from that of the straight line, in cm in the tank's frame.
"""

import math
from typing import NamedTuple

import numpy as np

from sim.fish.model import View
from tracking.common.kernels import kernel

DT_S = 0.2
HISTORY = 51  # 10 s
SECTORS = 16  # anticlockwise from straight ahead
CHANNELS = 7  # wall: near, far. Neighbours: present, near, far, velocity forwards, velocity to the left.
MOVING = 0.15  # a slower step is drift, and leaves the heading as it was
_BULGE_PER_S = -4 / DT_S  # turns a bulge into the change of velocity from a step's first half to its second
_RECENT = 6  # steps that are shown one by one
_SPANS = (10, 25, 50)  # steps over which averages are shown
_DETAILED = 2  # the nearest neighbours are also shown one by one
_VECTORS = 3 * _RECENT + len(_SPANS) + 4 + 6 * _DETAILED + 2
_SCALARS = _RECENT + 3 * len(_SPANS) + 3 + 5 * _DETAILED + 2
RING = SECTORS * CHANNELS
INPUTS = RING + 2 * _VECTORS + _SCALARS


class Percept(NamedTuple):
    """What n fish perceive, and the frame in which their next velocities are given."""

    inputs: np.ndarray  # (n, INPUTS), float32: the ring, the vectors, then the scalars
    heading: np.ndarray  # (n,), complex, of length 1
    velocity: np.ndarray  # (n,), complex: of the last step

    def outputs_for(self, velocity: np.ndarray, bulge: np.ndarray) -> np.ndarray:
        """What the network must give, (n, 2), for a step of this velocity and bulge, in units and the tank's frame."""
        change = velocity * self.heading.conj() - self.velocity
        return np.column_stack([change, bulge * self.heading.conj() * _BULGE_PER_S]) / self._usual_change[:, None]

    def step_from(self, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The inverse of `outputs_for`."""
        change, bulge = outputs.T * self._usual_change
        return (self.velocity + change) * self.heading, bulge * self.heading / _BULGE_PER_S

    @property
    def _usual_change(self) -> np.ndarray:
        return 0.1 + 0.2 * np.abs(self.velocity)


def perceive(view: View, bulge: np.ndarray, mean_speed_cm_s: float, attended: np.ndarray | None = None) -> Percept:
    """`bulge` (n,) is that of each fish's last step.

    `attended` (n, k) holds the indices of the neighbours that each fish heeds, nearest first; by default all.
    """
    n, neighbours = view.neighbours.shape[:2]
    if attended is None:
        attended = np.tile(np.arange(neighbours), (n, 1))
    poses = _poses(view.fish, MOVING * mean_speed_cm_s * DT_S)
    walls = view.tank.rays(poses, SECTORS), *view.tank.wall(poses)
    inputs, velocity = _perceive(view.fish, bulge, view.neighbours, attended, poses, *walls, mean_speed_cm_s)
    return Percept(inputs, np.exp(1j * poses[:, 2]), velocity)


def mirror(inputs: np.ndarray) -> np.ndarray:
    """The inputs with left and right exchanged."""
    ring = inputs[:, :RING].reshape(-1, SECTORS, CHANNELS)[:, -np.arange(SECTORS)]
    ring[..., -1] *= -1
    mirrored = np.hstack([ring.reshape(-1, RING), inputs[:, RING:]])
    mirrored[:, RING + 1 : RING + 2 * _VECTORS : 2] *= -1
    return mirrored


@kernel(inline="always")
def _at(poses: np.ndarray, ago: int) -> complex:
    return complex(poses[HISTORY - 1 - ago, 0], poses[HISTORY - 1 - ago, 1])


@kernel(inline="always")
def _length(vector: complex) -> float:
    return math.sqrt(vector.real**2 + vector.imag**2)


@kernel(inline="always")
def _shortened(vector: complex) -> complex:
    """With about the root of its length, so that short vectors are resolved and long ones stay in range."""
    return vector * (1 / math.sqrt(_length(vector) + 0.2))


@kernel
def _poses(fish: np.ndarray, least_cm: float) -> np.ndarray:
    """The present poses, headed along the latest step that was no drift. A tracker's own heading may be anything."""
    poses = fish[:, -1].copy()
    for i in range(len(fish)):
        for ago in range(HISTORY - 1):
            step = _at(fish[i], ago) - _at(fish[i], ago + 1)
            if _length(step) > least_cm:
                poses[i, 2] = math.atan2(step.imag, step.real)
                break
    return poses


@kernel(fastmath=True)
def _perceive(
    fish: np.ndarray,
    bulge: np.ndarray,
    neighbours: np.ndarray,
    attended: np.ndarray,
    poses: np.ndarray,
    rays: np.ndarray,
    wall_cm: np.ndarray,
    inward: np.ndarray,
    mean_speed: float,
) -> tuple[np.ndarray, np.ndarray]:
    inputs = np.empty((len(fish), INPUTS), np.float32)
    last_velocity = np.empty(len(fish), np.complex128)
    ring = np.empty((SECTORS, CHANNELS))
    vectors = np.empty(_VECTORS, np.complex128)
    scalars = np.empty(_SCALARS)
    for i in range(len(fish)):
        forward = complex(math.cos(poses[i, 2]), -math.sin(poses[i, 2]))
        to_body = forward * (1 / mean_speed)
        last_velocity[i] = (_at(fish[i], 0) - _at(fish[i], 1)) * to_body * (1 / DT_S)
        v, s = _own_motion(fish[i], to_body, vectors, scalars)
        within_step = bulge[i] * to_body * _BULGE_PER_S
        latest_velocity = last_velocity[i] + within_step / 2
        vectors[v] = _shortened(within_step * (1 / (0.1 + 0.2 * _length(last_velocity[i]))))
        vectors[v + 1] = _shortened(latest_velocity)
        scalars[s] = math.log(_length(latest_velocity) + 0.03)
        v += 2
        s += 1

        ring[:] = 0
        for sector in range(SECTORS):
            ring[sector, 0] = 3 * mean_speed / (mean_speed + 3 * rays[i, sector]) - 1
            ring[sector, 1] = 8 * mean_speed / (3 * mean_speed + rays[i, sector]) - 1.5
        wall = max(wall_cm[i], 0.0) / mean_speed
        vectors[v] = complex(inward[i, 0], inward[i, 1]) * forward
        vectors[v + 1] = vectors[v] * (1 / (1 + 4 * wall))
        scalars[s] = math.log(wall + 0.03)
        scalars[s + 1] = 1 / (1 + 4 * wall)

        _neighbours(fish[i], neighbours[i], attended[i], to_body, ring, vectors[v + 2 :], scalars[s + 2 :])
        for sector in range(SECTORS):
            for channel in range(CHANNELS):
                inputs[i, sector * CHANNELS + channel] = ring[sector, channel]
        for k in range(_VECTORS):
            inputs[i, RING + 2 * k] = vectors[k].real
            inputs[i, RING + 2 * k + 1] = vectors[k].imag
        for k in range(_SCALARS):
            inputs[i, INPUTS - _SCALARS + k] = scalars[k]
    return inputs, last_velocity


@kernel(fastmath=True)
def _own_motion(own: np.ndarray, to_body: complex, vectors: np.ndarray, scalars: np.ndarray) -> tuple[int, int]:
    """Fill in the recent steps, and the averages over each span. Gives the numbers of vectors and scalars used."""
    v = s = 0
    path = changes = turns = 0.0
    velocity = (_at(own, 0) - _at(own, 1)) * to_body * (1 / DT_S)
    speed = _length(velocity)
    for ago in range(HISTORY - 1):
        before = (_at(own, ago + 1) - _at(own, ago + 2)) * to_body * (1 / DT_S) if ago < HISTORY - 2 else velocity
        speed_before = _length(before)
        turn = velocity * before.conjugate() * (1 / (speed * speed_before + MOVING**2))
        path += speed
        changes += abs(speed - speed_before)
        turns += abs(turn.imag)
        if ago < _RECENT:
            vectors[v] = _shortened(velocity)
            vectors[v + 1] = _shortened((velocity - before) * (1 / (0.1 + 0.2 * speed)))
            vectors[v + 2] = turn
            scalars[s] = math.log(speed + 0.03)
            v += 3
            s += 1
        if ago + 1 in _SPANS:
            vectors[v] = _shortened((_at(own, 0) - _at(own, ago + 1)) * to_body)
            scalars[s] = math.log(path / (ago + 1) + 0.03)
            scalars[s + 1] = math.log(changes / (ago + 1) + 0.01)
            scalars[s + 2] = math.log(turns / (ago + 1) + 0.02)
            v += 1
            s += 3
        velocity = before
        speed = speed_before
    return v, s


@kernel(fastmath=True)
def _neighbours(
    own: np.ndarray,
    others: np.ndarray,
    attended: np.ndarray,
    to_body: complex,
    ring: np.ndarray,
    vectors: np.ndarray,
    scalars: np.ndarray,
) -> None:
    """Fill in the nearest neighbours one by one, and the means over all: in each sector, and as a whole."""
    weight = 1 / len(attended)
    centre = flow = 0j
    for j in attended:
        offset = (_at(others[j], 0) - _at(own, 0)) * to_body
        distance = _length(offset)
        velocity = _shortened((_at(others[j], 0) - _at(others[j], 1)) * to_body * (1 / DT_S))
        centre += weight * offset
        flow += weight * velocity
        bearing = math.atan2(offset.imag, offset.real) / math.tau * SECTORS + SECTORS
        for sector in (int(bearing), int(bearing) + 1):  # shared between two sectors, which keeps the exact bearing
            share = 3 * math.sqrt(weight) * (1 - abs(bearing - sector))
            near = share / (1 + distance)
            ring[sector % SECTORS, 2] += share
            ring[sector % SECTORS, 3] += 2 * share / (1 + 4 * distance)
            ring[sector % SECTORS, 4] += 2 * near
            ring[sector % SECTORS, 5] += 2 * near * velocity.real
            ring[sector % SECTORS, 6] += 2 * near * velocity.imag
    vectors[-2] = _shortened(centre)
    vectors[-1] = flow
    scalars[-2] = math.log(_length(centre) + 0.1)
    scalars[-1] = weight

    for rank in range(_DETAILED):
        other = others[attended[min(rank, len(attended) - 1)]]
        offset = (_at(other, 0) - _at(own, 0)) * to_body
        distance = _length(offset)
        velocity = (_at(other, 0) - _at(other, 1)) * to_body * (1 / DT_S)
        before = (_at(other, 1) - _at(other, 2)) * to_body * (1 / DT_S)
        v = 6 * rank
        s = 5 * rank
        vectors[v] = offset * (1 / (distance + 0.05))
        vectors[v + 1] = vectors[v] * (1 / (1 + 2 * distance))
        vectors[v + 2] = _shortened(velocity)
        vectors[v + 3] = _shortened(velocity - before)
        vectors[v + 4] = _shortened((_at(other, 0) - _at(other, 5)) * to_body)
        vectors[v + 5] = _shortened((_at(other, 5) - _at(own, 0)) * to_body)
        scalars[s] = math.log(distance + 0.1)
        scalars[s + 1] = math.log(_length(velocity) + 0.05)
        scalars[s + 2] = math.log(_length((_at(other, 0) - _at(other, 10)) * to_body) + 0.1)
        scalars[s + 3] = math.log(_length((_at(other, 10) - _at(own, 10)) * to_body) + 0.1)
        scalars[s + 4] = math.log(_length((_at(other, 30) - _at(own, 30)) * to_body) + 0.1)
