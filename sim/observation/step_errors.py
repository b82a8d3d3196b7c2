"""A tracker's errors at the 0.2 s steps of fitting, where passing every rollout through it would be too slow."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np

from sim.observation.model import AgentErrors, Jitter, ObservationModel, Runs
from tracking.resample import VELOCITY_TICKS
from tracking.track import TICK_S, Agent, Track

_SERIES_STEPS = 5000
_VELOCITY_CM_S = 8 * np.exp(0.3j)  # of the straight path whose errors are kept; oblique, so that rounding shows


@dataclass(frozen=True, eq=False)
class StepErrors:
    """The errors of some fish, (fish, steps), after cleaning and resampling."""

    offset_cm: np.ndarray  # complex: along the motion, and to its left
    early_s: np.ndarray  # how far ahead of its time stamp a position is

    @classmethod
    def draw(cls, models: list[ObservationModel], steps: int, rng: np.random.Generator) -> Self | None:
        """For one fish under each of `models`. None if they are all ideal."""
        if not any(model.has_jitter or model.pixel_cm for model in models):
            return None
        places = (rng.integers(_SERIES_STEPS, size=(len(models), 1)) + np.arange(steps)) % _SERIES_STEPS
        errors = np.array([_series(model)[:, own] for model, own in zip(models, places, strict=True)])
        return cls(errors[:, 0], errors[:, 1].real)

    def add_to(self, position: np.ndarray) -> np.ndarray:
        """True positions (fish, steps), complex, as they would be measured."""
        velocity = np.gradient(position, VELOCITY_TICKS * TICK_S, axis=1)
        return position + self.offset_cm * np.exp(1j * np.angle(velocity)) + self.early_s * velocity


@lru_cache(maxsize=64)
def _series(model: ObservationModel) -> np.ndarray:
    """(2, steps): the offsets and the errors of time of a fish that swims straight ahead."""
    jitter = model.fish.jitter
    untimed = jitter.model_copy(update={"timing_s": 0})
    offset = _errors_along_a_line(model, untimed, model.pixel_cm)
    return np.stack([offset, _errors_along_a_line(model, Jitter(timing_s=jitter.timing_s), 0) / abs(_VELOCITY_CM_S)])


def _errors_along_a_line(model: ObservationModel, jitter: Jitter, pixel_cm: float) -> np.ndarray:
    time_s = TICK_S * np.arange(VELOCITY_TICKS * (_SERIES_STEPS + 50))
    path = _VELOCITY_CM_S * time_s
    poses = np.stack([path.real, path.imag, 0 * time_s], axis=1)[:, None]
    errors = AgentErrors(jitter=jitter, repeats=model.fish.repeats, dropouts=model.fish.dropouts)
    tracker = model.model_copy(update={"fish": errors, "pixel_cm": pixel_cm, "skips": Runs()})  # a fit undoes skips
    line = Track(time_s, poses, (Agent("fish", "fish"),), None, "simulated")
    seen = tracker.observe(line, np.random.default_rng(0), long_gaps=False)
    fresh = np.r_[True, np.diff(seen.poses[:, 0, 0]) != 0] & np.isfinite(seen.poses[:, 0, 0])
    measured = np.interp(time_s, seen.time_s[fresh], seen.poses[fresh, 0, 0] + 1j * seen.poses[fresh, 0, 1])
    return ((measured - path) * np.exp(-1j * np.angle(_VELOCITY_CM_S)))[::VELOCITY_TICKS][:_SERIES_STEPS]
