"""The tracker's process: frames in, poses out over the bridge."""

from multiprocessing.connection import Connection

import cv2
import numpy as np

from hardware.bridge import Bridge, Poses, RobotState
from hardware.devices import Camera, Frame
from tracking.calibration import Calibration
from tracking.tank import Tank
from tracking.tracker import Tracker

_PATIENCE_S = 0.1  # between looks at the lifeline


def watch(
    lifeline: Connection, camera: Camera, calibration: Calibration, tank: Tank, body_cm: float, address: str
) -> None:
    """Track a lure and a fish until the other end of `lifeline` closes."""
    cv2.setNumThreads(1)
    body_px = float(np.linalg.norm(np.diff(calibration.to_image(np.array([[0, 0], [body_cm, 0]])), axis=0)))
    area = calibration.area(tank.outline, round(body_px / 2))
    tracker, sent = None, -1
    with camera, Bridge(RobotState, address) as bridge:
        lifeline.send("ready")
        while True:
            frame = camera.read(_PATIENCE_S)
            while frame is None or not bridge.receive(sent if camera.lockstep else -1, _PATIENCE_S):
                if lifeline.poll():
                    return
                frame = frame or camera.read(_PATIENCE_S)
            calibration.check(frame.pixels)
            tracker = tracker or Tracker(frame.pixels, 2, body_px, area)
            poses, status = tracker.update(frame.pixels, frame.time_s, _lure_px(bridge.latest, frame, calibration))
            poses_cm = [
                pose if seen else None for pose, seen in zip(calibration.to_tank(poses).tolist(), status, strict=True)
            ]
            bridge.send(Poses(sequence=frame.sequence, time_s=frame.time_s, poses=poses_cm, status=status.tolist()))
            sent = frame.sequence


def _lure_px(robot: RobotState | None, frame: Frame, calibration: Calibration) -> np.ndarray | None:
    if robot is None or robot.position_cm is None:
        return None
    position = np.array([robot.position_cm]) + np.multiply(robot.velocity_cm_s, frame.time_s - robot.time_s)
    return calibration.to_image(position)[0]
