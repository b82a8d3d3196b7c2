"""A recorded trial again: through the tracker, the controller, or the mock robot."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import cv2
import numpy as np

from hardware.film import frames_file
from hardware.lookout import Lookout, Scenery
from hardware.mock.bench import Bench
from hardware.pilot import Pilot
from sim.control.policy import Policy
from sim.control.setup import Setup
from sim.trials import Recording
from tracking.errors import InputError
from tracking.motion import Motion
from tracking.storage import sha256
from tracking.track import TICK_S, Status, Track
from tracking.video import Video


@dataclass(frozen=True)
class Script:
    """What the controller was given, tick by tick."""

    time_s: np.ndarray
    seen: np.ndarray  # (ticks, 2, 3): lure, fish
    robot: np.ndarray  # (ticks, 3): its own pose
    held: np.ndarray
    goal_seed: int = 0

    @classmethod
    def logged(cls, track: Track) -> Self:
        log = track.arrays
        seen = track.poses[log["tick_frame"]]
        held = log["tick_held"] | np.isnan(seen[:, 1, 0])  # tracked again, a fish may be missing where it was not
        return cls(log["tick_time_s"], seen, log["tick_robot"], held, track.info["goal_seed"])

    @classmethod
    def imported(cls, track: Track, motion: Motion) -> Self:
        poses = Recording.of(track, motion).poses
        return cls(TICK_S * np.arange(len(poses)), poses, poses[:, 0], np.zeros(len(poses), bool))


def commands(setup: Setup, policy: Policy, script: Script) -> np.ndarray:
    pilot = Pilot(setup, policy, script.goal_seed)
    return np.array([pilot.command(*tick) for tick in zip(script.seen, script.robot, script.held, strict=True)])


def shadow(setup: Setup, policy: Policy, script: Script) -> tuple[np.ndarray, np.ndarray]:
    """The poses (ticks, 3) of a mock robot that takes the lure's place beside the recorded fish, and its goals."""
    bench, pilot, poses, goals = Bench(setup), Pilot(setup, policy, script.goal_seed), [], []
    bench.start_at(setup.robot.reach.clamp(script.robot[:1])[0])
    for seen, held in zip(script.seen, script.held, strict=True):
        poses.append(pose := bench.machine.pose)
        bench.robot.drive(pilot.command(np.array([pose, seen[1]]), pose, held))
        goals.append(pilot.goal)
        bench.tick()
    return np.array(poses), np.array(goals)


def track_again(track: Track, video: Path) -> Track:
    """A copy with the poses that today's tracker finds. Its goals and holds stay: they are what the robot acted on."""
    if not (track.info.get("scenery") and "tick_robot" in track.arrays and video.is_file()):
        raise InputError(f"{track.name} cannot be tracked again: that needs a trial run by robofish, and {video}")
    scenery, log = Scenery.parse(track.info["scenery"], track.name), track.arrays
    filmed = [int(row.split(",")[1]) for row in frames_file(video).read_text().split("\n")[1:-1]]
    rows = {sequence: row for row, sequence in enumerate(log["frame_sequence"].tolist())}
    robot = np.column_stack([np.interp(track.time_s, log["tick_time_s"], log["tick_robot"][:, i]) for i in (0, 1)])
    lure, lookout = bool(track.status[:, 0].any()), Lookout(scenery)
    poses, status = np.full_like(track.poses, np.nan), np.full_like(track.status, Status.MISSING)
    for sequence, (_, pixels) in zip(filmed, Video(video), strict=False):  # a kill can leave either one frame short
        if (row := rows.get(sequence)) is not None:
            pixels = cv2.resize(pixels, scenery.calibration.resolution)
            poses[row], status[row], *_ = lookout.look(pixels, track.time_s[row], robot[row] if lure else None, lure)
    original = {"trial": track.info["source"], "fingerprint": track.fingerprint(), "video_sha256": sha256(video)}
    return replace(track, poses=poses, status=status, info=track.info | {"tracked_again": original})
