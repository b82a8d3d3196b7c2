"""Measuring the robot with the camera, in an empty tank."""

import math

import numpy as np

from hardware.guard import Guard, Safety
from hardware.record import trial_response
from hardware.rig import Rig
from hardware.whereabouts import Odometry
from sim.control.setup import Response
from sim.control.steering import steer
from tracking.calibrating import fit_axes
from tracking.errors import RigError
from tracking.track import RATE_HZ, TICK_S, wrap

GRID = 4
NUDGE_CM = 3.0
EXERCISE_S = 12
_FIND_S = 5.0


def lure_at_rest(rig: Rig, frames: int = 8) -> np.ndarray:
    """(frames, 2): where the camera sees it, once it has settled."""
    rig.wait(0.3)
    seen = []
    for _ in range(frames):
        if not rig.wait(_FIND_S, rig.lure_cm):
            raise RigError("the camera does not see the lure; put it on its magnet, and check rig.body_cm")
        seen.append(rig.lure_cm())
    return np.array(seen)


def find_bearings(rig: Rig) -> None:
    """A wheeled robot learns which way it faces, and that it is wired rightly: ahead, a left turn, and ahead."""
    if not isinstance(rig.where, Odometry):
        return
    rig.where.place(np.full(3, np.nan))
    spots = [lure_at_rest(rig).mean(axis=0)]
    if rig.setup.tank.wall(np.array(spots))[0][0] < 3 * NUDGE_CM:
        raise RigError(f"the lure is within {3 * NUDGE_CM:g} cm of the wall; put the robot near the middle")
    for turn_rad in (0, math.pi / 2):
        _nudge(rig, 2, turn_rad, min(rig.setup.robot.max_turn_rad_s, 1.5))
        _nudge(rig, 0, NUDGE_CM, min(rig.setup.robot.max_speed_cm_s, 4.0))
        spots.append(lure_at_rest(rig).mean(axis=0))
    first, second = np.diff(spots, axis=0) @ [1, 1j]
    if not 0.7 < abs(second) / NUDGE_CM < 1.3:
        raise RigError(f"the wheels turned {NUDGE_CM:g} cm, but the lure went {abs(second):.1f}; check ticks_per_cm")
    turned_deg = math.degrees(wrap(np.angle(second) - np.angle(first)))
    if not 55 < turned_deg < 125:
        remedy = "its axes are mirrored; swap the left and right motors" if turned_deg < 0 else "check track_cm"
        raise RigError(f"the robot was to turn 90 degrees left, and turned {turned_deg:.0f}: {remedy}")
    rig.where.place(np.array([*spots[-1], np.angle(second)]))


def _nudge(rig: Rig, axis: int, way: float, speed: float) -> None:
    ticks = math.ceil(abs(way) / speed / TICK_S)
    with rig.moving():
        for _ in range(ticks):
            rig.drive(np.eye(3)[axis] * way / (ticks * TICK_S))
            rig.tick()


def drive_grid(rig: Rig) -> tuple[np.ndarray | None, float]:
    """A gantry's axes in the tank, and the error in mm. For wheels, only how far from each point the lure stopped."""
    reach = rig.setup.robot.reach
    x, y = np.meshgrid(*(np.linspace(-0.4 * size, 0.4 * size, GRID) for size in reach.size_cm))
    x[1::2] = x[1::2, ::-1]
    grid = reach.clamp(np.column_stack([x.ravel(), y.ravel()]), 0.08 * min(reach.size_cm))
    if isinstance(rig.where, Odometry):
        return None, 10 * float(np.sqrt(((_visit(rig, grid)[1] - grid) ** 2).sum(axis=1).mean()))
    # First find out roughly, close to the middle of the travel, where there can be no wall in the way.
    rig.hinting, rig.where.axes = False, np.eye(2, 3)
    rig.where.axes = fit_axes(*_visit(rig, NUDGE_CM * np.array([[1, 1], [-1, 1], [-1, -1], [1, -1]])))[0]
    rig.hinting = True
    return fit_axes(*_visit(rig, grid))


def _visit(rig: Rig, points_cm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The odometer's readings there, and the lure's places."""
    own, seen = [], []
    for point in points_cm:
        rig.go_to(point)
        seen.append(lure_at_rest(rig).mean(axis=0))
        own.append(rig.where.odometer[:2])
    return np.array(own), np.array(seen)


def exercise(rig: Rig, safety: Safety) -> tuple[Response | None, float]:
    """Dart about the middle, and stop at speed. Gives the response, and the way that the stop took, in cm."""
    limits, rng, command = rig.setup.robot, np.random.default_rng(0), np.zeros((1, 3))
    sites = limits.reach.interior(0.2 * min(limits.reach.size_cm))
    sites = sites if len(sites) else limits.reach.interior(0)
    noise_cm = float(lure_at_rest(rig, 25).std(axis=0).mean())
    guard, rows = Guard(rig, safety, fish=False), []
    with rig.moving():
        for tick in range(EXERCISE_S * RATE_HZ + 30):
            if tick % 40 == 0:  # the furthest of a few, so that it gets up to speed
                target = max(rng.choice(sites, 3), key=lambda site: math.dist(site, rig.where.pose[:2]))
            rig.tick()
            held, latest = bool(guard.check()), rig.feed.latest
            assert latest is not None
            steer(limits, rig.where.pose[None], target[None], np.array([not held]), command)
            rig.drive(command[0])
            rows.append((rig.now, held, rig.where.pose, command[0].copy(), latest.time_s, latest.poses[0] or (0, 0, 0)))
        before = rig.where.pose[:2]
    stop_cm = math.dist(before, lure_at_rest(rig).mean(axis=0))
    time_s, held_at, robot, commands, frame_s, lure = map(np.array, zip(*rows, strict=True))
    ticks = {"time_s": time_s, "held": held_at, "robot": robot, "command": commands, "frame": np.arange(len(rows))}
    response = trial_response(rig.setup, ticks, frame_s, lure[:, None])
    return response and response.model_copy(update={"noise_cm": noise_cm}), stop_cm
