"""`robofish doctor`'s checks of a robot."""

import math
import time

import numpy as np

from hardware.clock import now_s
from hardware.drivers.gantry import GantryDriver
from hardware.loop.measurements import measure_braking, measure_coasting, measure_lure_at_rest, measure_step_response
from robofish.lab.lures.checks import MAX_DELAY_S, Check, LureChecks
from sim.config import Setup
from tracking.common.errors import RigError

MAX_ROUND_TRIP_S = 0.1
MAX_DRIFT_CM = 0.7
MAX_COAST_S = 0.8


class RobotChecks(LureChecks):
    """The link, the travel, the response and the brakes."""

    device = "robot"

    def describe(self) -> str:
        return f"{self._rig.robot.settings().get('firmware', 'a plug-in')}, ready"

    def at_rest(self) -> dict[str, Check]:
        checks: dict[str, Check] = {"serial link": self._check_round_trip}
        if isinstance(gantry := self._rig.robot, GantryDriver):
            checks["travel"] = lambda: check_travel(gantry, self._study.setup, self._study.config.trials.seconds)
        return checks

    def in_motion(self) -> dict[str, Check]:
        return {"response": self._check_response, "stop": self._check_stopping}

    def _check_round_trip(self) -> str:
        rig = self._rig
        times_s = []
        for _ in range(5):
            rig.wait(0.12)
            end_s = now_s() + (0.15 if rig.realtime else 0.0)
            while now_s() < end_s:  # polled more finely than in ticks
                time.sleep(0.001)
                rig.robot.poll(now_s())
            times_s.append(rig.robot.round_trip_s)
        if None in times_s:
            return "the driver does not report its round trip"
        if (trip_s := float(np.median(np.array(times_s)))) > MAX_ROUND_TRIP_S:
            raise RigError(f"a reply takes {1000 * trip_s:.0f} ms; use a cable, with no hub, in low-latency mode")
        return f"round trip {1000 * trip_s:.0f} ms" + ("" if rig.realtime else " or less")

    def calibration(self) -> str:
        rig = self._rig
        offsets_cm = []
        for point in self._far_points():
            rig.go_to(point)
            offsets_cm.append(math.dist(measure_lure_at_rest(rig).mean(axis=0), rig.localizer.pose[:2]))
        found = f"lure and robot are {10 * max(offsets_cm):.1f} mm apart"
        if max(offsets_cm) > MAX_DRIFT_CM:
            raise RigError(f"{found}; the camera or the tank has moved, so run `robofish calibrate` again")
        return found

    def _check_response(self) -> str:
        rig = self._rig
        self.response = response = measure_step_response(rig, self._study.config.safety)
        planner = f"planner braking {response.braking_cm_s2:.0f} cm/s², " if response.braking_cm_s2 else ""
        found = (
            f"delay {1000 * response.delay_s:.0f} ms, lag {1000 * response.lag_s:.0f} ms, {planner}"
            f"gain {response.gain:.2f}, noise {10 * response.noise_cm:.2f} mm in motion"
        )
        if response.latency_s(rig.setup.robot.cruising_cm_s) > MAX_DELAY_S:
            raise RigError(f"{found}. That is too slow; raise the firmware's acceleration, or shorten the exposure")
        return found

    def _check_stopping(self) -> str:
        rig = self._rig
        speed, distance_cm = measure_braking(rig)
        coast_s = measure_coasting(rig)
        found = f"{distance_cm:.1f} cm from {speed:.0f} cm/s; by itself within {coast_s:.1f} s"
        if distance_cm > speed * (MAX_DELAY_S / 2 + speed / rig.setup.robot.max_acceleration_cm_s2 / 2):
            raise RigError(f"{found}. That is too far; raise the firmware's acceleration")
        if coast_s > MAX_COAST_S:
            raise RigError(f"with no commands it still moved after {coast_s:.1f} s; set AUTO_STOP_INTERVAL to 200 ms")
        return found


def check_travel(gantry: GantryDriver, setup: Setup, trial_s: float) -> str:
    """Check that a pulled cable leaves the lure short of the wall, and say how far a steered lure can turn."""
    limits = setup.robot
    tank = setup.tank
    reach = limits.reach
    gaps_cm = np.r_[tank.wall(np.vstack(reach.boundaries))[0], reach.wall(np.vstack(tank.boundaries))[0]]
    margin_cm = np.abs(gaps_cm).min()
    found = f"with its cable pulled the lure runs on for {gantry.run_on_cm:.1f} cm; the wall is {margin_cm:.1f} cm away"
    if gantry.run_on_cm > margin_cm:
        raise RigError(f"{found}. Make robot.reach smaller, lower robot.max_speed_cm_s, or raise $120 and $121")
    if limits.lure != "steered":
        return found
    found += f". It can make {gantry.spare_turn_rad / math.tau:.0f} turns either way"
    if (short_rad := limits.max_turn_rad_s * trial_s + math.pi - gantry.spare_turn_rad) > 0:
        found += f", and is then turned back in mid-trial; {math.ceil(2 * short_rad)} more in $132 would rule that out"
    return found
