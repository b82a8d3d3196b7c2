"""The live loop: poses from the bridge, through the controller, to the robot."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from hardware.bridge import Bridge, Poses, RobotState
from hardware.devices import Clock
from hardware.gantry import Gantry
from hardware.journal import Journal
from sim.control.controller import Controller
from sim.control.policy import Policy
from sim.control.setup import Setup
from tracking.errors import RigError
from tracking.track import RATE_HZ, Status

DEAD_PEER_S = 10.0  # of wall time, in lockstep
STALE_S = 0.2  # older poses hold the robot
LOST_S = 10.0  # this long without both poses ends the trial
_TANK = np.array([0])


class Rig:
    def __init__(self, setup: Setup, clock: Clock, bridge: Bridge[Poses], gantry: Gantry) -> None:
        self.setup, self._clock, self._bridge, self.gantry = setup, clock, bridge, gantry
        self._now = 0.0

    def perform(self, procedure: Iterator[None]) -> None:
        """Run one of the gantry's procedures to its end."""
        self._tick()
        for _ in procedure:
            self._tick()

    def run_trial(self, policy: Policy, seconds: float, goal_seed: int, journal: Journal) -> None:
        """Starts once lure and fish are both seen. However it ends, the robot is stopped and the journal says why."""
        controller = self._warm_controller(policy)
        try:
            seen, inputs = self._wait_for_both()
            if self.setup.robot.lure == "steered":
                inputs[0, 2] = self.gantry.heading_rad
            controller.reset(_TANK, inputs[:1], inputs[1:], np.array([goal_seed]))
            last_seen_s = self._now
            for tick in range(round(seconds * RATE_HZ) + 1):
                if tick:
                    seen, inputs = self._look()
                    controller.sense(inputs[:1], inputs[1:])
                command = controller.command()[0]
                self.gantry.drive(command)
                journal.tick(self._now, seen, inputs, controller.goals.position[0], command)
                if np.isfinite(inputs[:, :2]).all():
                    last_seen_s = self._now
                elif self._now - last_seen_s > LOST_S:
                    raise RigError(f"the fish or the lure has not been seen for {LOST_S:g} s")
        except BaseException as error:
            with suppress(OSError):
                journal.end("interrupted" if isinstance(error, KeyboardInterrupt) else str(error) or repr(error))
            with suppress(OSError):
                self.gantry.cancel()
            raise
        journal.end(None)
        self.perform(self.gantry.stop())

    def _warm_controller(self, policy: Policy) -> Controller:
        """Compile or load every kernel now, so that none stalls a moving robot."""
        controller, poses = Controller(self.setup, policy, 1), np.zeros((2, 3))
        controller.reset(_TANK, poses[:1], poses[1:], _TANK)
        controller.command()
        controller.sense(poses[:1], poses[1:])
        return Controller(self.setup, policy, 1)

    def _wait_for_both(self) -> tuple[Poses, np.ndarray]:
        for _ in range(round(LOST_S * RATE_HZ)):
            self._tick()
            if self._bridge.latest and self._bridge.latest.status == [Status.MEASURED] * 2:
                return self._inputs()
        raise RigError(f"the tracker did not find both the lure and the fish within {LOST_S:g} s")

    def _look(self) -> tuple[Poses, np.ndarray]:
        self._tick()
        return self._inputs()

    def _inputs(self) -> tuple[Poses, np.ndarray]:
        seen = self._bridge.latest
        assert seen is not None
        fresh = self._now - seen.time_s <= STALE_S
        return seen, np.array([pose if pose and fresh else [np.nan] * 3 for pose in seen.poses])

    def _tick(self) -> None:
        self._now, frame = self._clock.wait()
        self.gantry.poll(self._now)
        answered = self._bridge.latest
        if not self._bridge.receive(frame, DEAD_PEER_S):
            raise RigError(f"the tracker has not answered for {DEAD_PEER_S:g} s")
        if self._bridge.latest and self._bridge.latest is not answered:
            position = self.gantry.position_cm()
            state = RobotState(
                sequence=self._bridge.latest.sequence,
                time_s=self._now,
                position_cm=position.tolist() if np.isfinite(position).all() else None,
                velocity_cm_s=self.gantry.velocity_cm_s.tolist(),
            )
            self._bridge.send(state)
