"""Skipped frames: those that a camera lost, in a file whose times were counted from the frames that remain.

All agents then leap ahead along their paths at once, which looks like bursts of speed in perfect unison.
"""

import numpy as np

MOVING_CM_S = 4.0  # for a guppy; the steps of a slower agent are too noisy to compare
_LEAP = 1.7  # times the usual step
_SHORT = 0.6  # likewise. Beside a leap, such a step shows a late or a repeated frame: no time was lost.
_JUMP = 12  # likewise. A longer step is the tracker's mistake, which cleaning removes.
_USUAL_FRAMES = 7
_SHIFT_FRAMES = 11  # between agents, at which their leaps coincide only by chance


def relative_steps(position: np.ndarray, least_cm: float) -> np.ndarray:
    """From complex positions (agents, frames): each step, along the usual step around it and as a multiple of that.

    NaN where the agent is unseen, or its usual step is under `least_cm`.
    """
    from scipy.ndimage import median_filter

    step = np.diff(position, axis=1)
    x, y = (median_filter(np.nan_to_num(axis), (1, _USUAL_FRAMES)) for axis in (step.real, step.imag))
    squared = x * x + y * y
    return (step.real * x + step.imag * y) / np.where(squared > least_cm**2, squared, np.nan)


def frames_lost(steps: np.ndarray) -> np.ndarray:
    """From `relative_steps`: the frames lost in each step. NaN where fewer than two agents move."""
    moving = np.isfinite(steps).sum(axis=0)
    least = np.fmin.reduce(steps, axis=0, initial=np.nan)
    mean = np.nansum(steps, axis=0) / moving.clip(1)
    leap = (least > _LEAP) & (mean < _JUMP) & (np.roll(mean, 1) > _SHORT) & (np.roll(mean, -1) > _SHORT)
    return np.where(moving > 1, leap * np.rint(mean - 1), np.nan)


def lost_by_chance(steps: np.ndarray) -> np.ndarray:
    """`frames_lost` with each agent's steps shifted in time, so that only the agents' own leaps remain."""
    return frames_lost(np.array([np.roll(own, _SHIFT_FRAMES * i) for i, own in enumerate(steps)]))


def capture_times(time_s: np.ndarray, lost: np.ndarray) -> np.ndarray:
    """When frames were taken, given how many were lost in each step between them. The whole duration is kept."""
    elapsed = np.r_[0, (np.diff(time_s) * (1 + lost)).cumsum()]
    return time_s[0] + elapsed * (time_s[-1] - time_s[0]) / elapsed[-1]
