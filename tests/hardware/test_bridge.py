import pytest
import zmq

from hardware.bridge import Bridge, Poses, RobotState
from tracking.errors import RigError


def test_nothing_is_lost_at_the_start_and_the_newest_wins():
    with Bridge(Poses) as controller, Bridge(RobotState, controller.address) as tracker:
        for i in range(100):
            tracker.send(Poses(sequence=i, time_s=i / 25, poses=[(0.1 + 0.2, 2, 3), None], status=[1, 0]))
        assert controller.receive(99, timeout_s=10)
        assert controller.latest.poses == [(0.1 + 0.2, 2, 3), None]
        assert not controller.receive(100, timeout_s=0.01)


def test_another_version_is_refused():
    with Bridge(Poses) as controller, zmq.Context.instance().socket(zmq.DEALER) as peer:
        peer.connect(controller.address)
        peer.send_json({"version": 2, "sequence": 0, "time_s": 0, "poses": [], "status": []})
        with pytest.raises(RigError, match="version"):
            controller.receive(0, timeout_s=10)
