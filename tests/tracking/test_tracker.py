import numpy as np
import pytest

from hardware.mock.optics import true_calibration
from hardware.mock.picture import Painter
from tracking.errors import InputError
from tracking.tank import Tank
from tracking.track import Status
from tracking.tracker import Tracker

TANK = Tank.parse("60x60")
CALIBRATION = true_calibration(TANK, 320)


def follow(scenes, rng):
    """Track painted scenes of a lure and perhaps a fish. The robot knows its position to 2 mm."""
    painter, tracker, results = Painter(TANK, CALIBRATION, 3, rng), None, []
    for i, poses in enumerate(map(np.array, scenes)):
        frame = painter.paint(poses)
        tracker = tracker or Tracker(frame, 2, 15, CALIBRATION.area(TANK.outline, 7))
        found, status = tracker.update(frame, i / 25, CALIBRATION.to_image(poses[:1, :2] + rng.normal(0, 0.2, 2))[0])
        results.append((CALIBRATION.to_tank(found), status))
    return map(np.array, zip(*results, strict=True))


@pytest.mark.parametrize("heading", [-2.5, -1, 0.3, 2])
def test_a_fish_that_never_moves_is_found_with_its_heading(heading, rng):
    scene = [[-10.03, 5.07, 0], [12.34, -20.56, heading]]
    poses, status = follow([scene] * 100, rng)
    assert (status == Status.MEASURED).all()
    assert np.abs(poses[..., :2] - np.array(scene)[:, :2]).max() < 0.05
    assert np.cos(poses[:, 1, 2] - heading).min() > 0.99


def test_a_fish_that_swims_over_the_lure_keeps_its_identity(rng):
    scenes = np.array([[[0.2 * i - 10, 0, 0], [0.4 * i - 20, 0.3, 0]] for i in range(100)])
    poses, status = follow(scenes, rng)
    assert (status == Status.MEASURED).all()
    error = np.linalg.norm(poses[..., :2] - scenes[..., :2], axis=2)
    assert error.max() < 1
    assert error[-20:].max() < 0.05


def test_a_vanished_fish_is_predicted_then_missing_then_found_anywhere(rng):
    lure = [0, 0, 0]
    poses, status = follow([[lure, [10, 10, 0]]] * 5 + [[lure]] * 20 + [[lure, [-20, -20, 0]]], rng)
    assert status[[4, 5, 24, 25], 1].tolist() == [Status.MEASURED, Status.PREDICTED, Status.MISSING, Status.MEASURED]
    assert np.isnan(poses[24, 1]).all()
    assert poses[25, 1, :2] == pytest.approx([-20, -20], abs=0.05)


def test_a_calibration_for_another_resolution_is_refused():
    with pytest.raises(InputError, match="calibrated at"):
        CALIBRATION.check(np.zeros((480, 640), np.uint8))


def test_a_fish_gives_back_a_blob_that_the_robot_claims(rng):
    """While the robot homes, nobody knows which animal the one blob is."""
    painter, lure = Painter(TANK, CALIBRATION, 3, rng), np.array([[5.0, 5, 0]])
    tracker = Tracker(painter.paint(lure), 2, 15, CALIBRATION.area(TANK.outline, 7))
    for i, reported in enumerate([[-25, -25]] * 10 + [[5.3, 5]] * 20):
        _, status = tracker.update(painter.paint(lure), i / 25, CALIBRATION.to_image(np.array([reported]))[0])
    assert status.tolist() == [Status.MEASURED, Status.MISSING]
