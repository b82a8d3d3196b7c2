"""What the user says about a track file, because the file does not."""

import math
from dataclasses import dataclass, replace

import numpy as np

from tracking.errors import InputError
from tracking.tank import Tank
from tracking.track import Track

MAX_OUTSIDE = 0.2


@dataclass(frozen=True)
class Given:
    tank: Tank | None = None
    fps: float | None = None
    cm_per_px: float | None = None

    def __post_init__(self) -> None:
        for flag, value in (("--fps", self.fps), ("--cm-per-px", self.cm_per_px)):
            if value is not None and not 0 < value < math.inf:
                raise InputError(f"{flag} is {value}; expected a positive number")

    def need_fps(self) -> float:
        if self.fps is None:
            raise InputError("holds no times; give the frame rate with --fps")
        return self.fps

    def complete(self, track: Track) -> Track:
        """Add the tank, and turn pixels into cm. The picture's top left corner is taken as the tank's."""
        if self.tank and track.tank and self.tank.size_cm != track.tank.size_cm:
            raise InputError(f"says that its tank is {track.tank}, but --tank says {self.tank}; leave --tank out")
        if self.fps and len(track.time_s) > 1 and abs(np.median(np.diff(track.time_s)) * self.fps - 1) > 0.02:
            raise InputError(f"has times of its own, which are not {self.fps:g} frames a second; leave --fps out")
        track = replace(track, tank=self.tank or track.tank)
        if self.cm_per_px:
            if track.unit == "cm":
                raise InputError("is in cm already; leave --cm-per-px out")
            if track.tank is None:
                raise InputError("is in pixels; give --tank beside --cm-per-px, so that its centre is known")
            width, height = track.tank.size_cm
            poses = track.poses * [self.cm_per_px, -self.cm_per_px, 1] + [-width / 2, height / 2, 0]
            track = replace(track, poses=poses, unit="cm")
        if track.tank and track.unit == "cm" and track.status.any():
            outside = (track.tank.wall(track.poses[track.status > 0])[0] < -0.05 * min(track.tank.size_cm)).mean()
            if outside > MAX_OUTSIDE:
                raise InputError(
                    f"{outside:.0%} of its points lie outside the tank {track.tank}; check --tank and units"
                )
        return track
