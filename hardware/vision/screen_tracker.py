"""The tracker at a rig whose lure is on a screen. It erases the lure from each frame, and tracks only fish."""

from bisect import bisect_right

import numpy as np

from hardware.bridge import RobotMessage
from hardware.screen.messages import State
from hardware.vision.live_tracker import LiveTracker, TrackedFrame, TrackerConfig
from tracking.track import Status
from tracking.tracker.eraser import LureEraser, Placement

# A frame may show what lit the screen this much earlier or later than expected, given its exposure, the error of its
# stamp, and a frame that the display dropped.
EARLIER_S = 0.02
LATER_S = 0.01


class ScreenTracker(LiveTracker):
    """The lure's pose that it gives is only a sighting, for `doctor`. It is missing where the camera cannot see it."""

    def __init__(self, tracker_config: TrackerConfig) -> None:
        super().__init__(tracker_config)
        assert tracker_config.screen is not None
        self._sprites = tracker_config.screen.sprites
        self._screen_view = self._calibration.lowered(tracker_config.screen.below_fish_cm)
        self._differences = self._sprites.differences(self._screen_view.px_per_cm)
        self._scene: int | None = None

    def track_frame(self, pixels: np.ndarray, time_s: float, robot: RobotMessage | None) -> TrackedFrame:
        config = self._tracker_config
        self._calibration.check(pixels)
        if self._scene is None or (robot and robot.scene != self._scene):
            self._scene = robot.scene if robot else 0
            self._eraser = LureEraser(self._differences, self._body_px, self.area, config.light)
            self._tracker = None
        sighting = np.full(3, np.nan)
        if robot and robot.drawn:
            times_s = [robot.time_s + after_s for after_s, _ in robot.drawn]
            first, now, last = (max(bisect_right(times_s, time_s + s) - 1, 0) for s in (-EARLIER_S, 0, LATER_S))
            possible = [state and self._place(state) for _, state in robot.drawn[first : last + 1]]
            pixels, seen_px = self._eraser.erase(pixels, possible[now - first], possible, robot.drawn_is_sure)
            if seen_px is not None and (state := robot.drawn[now][1]):
                sighting = np.r_[self._screen_view.to_cm(seen_px[None])[0], state[2]]
        tracker = self._started(pixels, config.fish)
        poses, status = tracker.update(pixels, time_s)
        return TrackedFrame(
            np.vstack([sighting, self._calibration.to_tank(poses)]),
            np.r_[Status.MISSING if np.isnan(sighting[0]) else Status.MEASURED, status],
            bool(tracker.intruded),
            bool(tracker.touching.any()),
            tracker.surplus,
        )

    def _place(self, state: State) -> Placement:
        """Where the camera sees the lure in this state."""
        x, y, heading, tail = state
        side = self._differences.shape[1]
        step = self._sprites.side_cm / side * np.exp(1j * heading)
        points = complex(x, y) + np.array([step, -1j * step, 0])  # a pixel to the right of its centre, and one down
        right, down, centre = self._screen_view.to_image(np.column_stack([points.real, points.imag]))
        axes = np.column_stack([right - centre, down - centre])
        return Placement(self._sprites.frame(tail), np.column_stack([axes, centre - axes.sum(axis=1) * (side - 1) / 2]))


def tracker_for(config: TrackerConfig) -> LiveTracker:
    return ScreenTracker(config) if config.screen else LiveTracker(config)
