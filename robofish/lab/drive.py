"""`robofish drive`: move the robot to a point, or by hand."""

import math
from queue import SimpleQueue

import numpy as np

from hardware.loop.rig import Rig, RigActivity
from robofish.lab.backends.base import RigBackend
from robofish.lab.devices import open_rig
from robofish.lab.terminal import OperatorTerminal
from tracking.common.errors import InputError

STEP_CM = 2.0
STEPS = {"w": (0, 1), "a": (-1, 0), "s": (0, -1), "d": (1, 0)}
QUIT = "q"


def drive_robot(backend: RigBackend, terminal: OperatorTerminal, to_cm: np.ndarray | None) -> None:
    """Drive to `to_cm`, or without it by the keys until the operator quits."""
    reach = backend.study.config.robot.reach
    if to_cm is not None and not reach.wall(to_cm[None])[0][0] >= 0:
        raise InputError(f"({to_cm[0]:g}, {to_cm[1]:g}) is beyond the lure's reach, {reach}")
    keys: SimpleQueue[str] = SimpleQueue()
    terminal.on_key = keys.put
    with open_rig(backend, realtime=to_cm is None) as connected, terminal.listen_to_operator(connected):
        rig = connected.rig
        terminal.start_up(connected)
        if to_cm is not None:
            return _go_and_report(rig, terminal, to_cm)
        rig.set_activity(RigActivity("drive", f"{', '.join(STEPS)}: move {STEP_CM:g} cm.  {QUIT}: quit."))
        while True:
            rig.wait(math.inf, lambda: not keys.empty())
            typed = [keys.get().lower() for _ in range(keys.qsize())]
            # Keys that were held down while it moved must not add up to a long move.
            step_cm = STEP_CM * np.sum([STEPS.get(key, (0, 0)) for key in typed], axis=0).clip(-5, 5)
            if step_cm.any():
                _go_and_report(rig, terminal, rig.localizer.pose[:2] + step_cm)
            if QUIT in typed:
                return None


def _go_and_report(rig: Rig, terminal: OperatorTerminal, target_cm: np.ndarray) -> None:
    """Drive to a point, and print where the odometry and the camera put the robot."""
    rig.go_to(target_cm)
    x, y, _ = rig.localizer.pose
    if not rig.lure_kind.on_magnet:
        return terminal.say(f"The lure is drawn at ({x:.1f}, {y:.1f}) cm.")
    seen = "the lure at ({:.1f}, {:.1f})".format(*rig.lure_cm() or ()) if rig.wait(1, rig.lure_cm) else "no lure"
    return terminal.say(f"The robot is at ({x:.1f}, {y:.1f}) cm; the camera sees {seen}.")
