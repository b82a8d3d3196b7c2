"""Estimate true paths from recorded ones, so that a model fish reacts to a partner and not to its tracker's noise."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from evaluation.metrics.definitions import Scoring
from sim.observation.model import AgentErrors, ObservationModel
from sim.observation.skips import MOVING_CM_S, capture_times, frames_lost, relative_steps
from tracking.identities import relink
from tracking.resample import ResampledTrack
from tracking.track import RATE_HZ, Status, Track

_CUTOFFS_HZ = np.geomspace(0.4, 8, 12)
_MIN_TICKS = 50


def denoise(motion: ResampledTrack, roles: Sequence[str], model: ObservationModel) -> ResampledTrack:
    """The track with each agent's jitter filtered out. Without jitter or rounding it is unchanged."""
    position = motion.position.copy()
    for path, valid, speed, role in zip(position, motion.valid, np.abs(motion.velocity), roles, strict=True):
        if np.isfinite(speed).sum() >= _MIN_TICKS:
            noise = _noise_density(model, model.errors(role), float(np.nanmean(speed**2)))
            path[:] = _low_pass(path, valid, noise) if noise else path
    return replace(motion, position=position)


def retimed(track: Track, model: ObservationModel, scoring: Scoring) -> Track:
    """The track with its frames at the times when they were taken. If its camera skips none, the track itself."""
    if not model.skips.rate or len(track.time_s) < 2:
        return track
    position = np.where(track.status == Status.MEASURED, track.poses[..., :2] @ [1, 1j], np.nan).T.copy()
    position = np.take_along_axis(position, relink(track, track.time_s, position, scoring.max_speed_cm_s), axis=0)
    steps = relative_steps(position, MOVING_CM_S * scoring.animal.speed_factor * model.frame_s)
    steps[:, np.diff(track.time_s) > 1.5 * model.frame_s] = np.nan
    time_s = capture_times(track.time_s, np.nan_to_num(frames_lost(steps)))
    phases = [phase._replace(start_s=float(np.interp(phase.start_s, track.time_s, time_s))) for phase in track.phases]
    return replace(track, time_s=time_s, phases=tuple(phases))


def denoised_track(track: Track, model: ObservationModel, scoring: Scoring) -> Track:
    """The scored part of a track, retimed and denoised, at 25 Hz. Without jitter or rounding, it is only retimed."""
    track = retimed(track, model, scoring)
    if not (model.has_jitter or model.pixel_cm):
        return track
    motion = denoise(scoring.resample(track), [agent.role for agent in track.agents], model)
    poses = np.where(motion.valid.T[..., None], motion.poses(), np.nan)
    return replace(track, time_s=motion.time_s, poses=poses, status=np.array(Status.MEASURED))


def _noise_density(model: ObservationModel, errors: AgentErrors, speed2: float) -> float:
    """The noise's power at low frequencies, over both axes, in cm^2/Hz."""
    jitter = errors.jitter
    fresh_s = model.frame_s / (1 - errors.repeats.share)
    kept = math.exp(-fresh_s / jitter.correlation_s) if jitter.correlation_s else 0.0
    correlated = (jitter.along_cm**2 + jitter.across_cm**2) * (1 + kept) / (1 - kept)
    return (correlated + jitter.timing_s**2 * speed2 + model.pixel_cm**2 / 6) * fresh_s


def _low_pass(path: np.ndarray, valid: np.ndarray, noise_density: float) -> np.ndarray:
    """A zero-phase Butterworth filter, with the cut-off of least error by Stein's unbiased risk estimate.

    Of second order, it is the Wiener filter for a velocity that is a random walk.
    """
    from scipy.ndimage import binary_erosion
    from scipy.signal import butter, filtfilt

    clear = binary_erosion(valid, iterations=RATE_HZ // 2)  # of gaps, across which a path may jump
    if not clear.any():
        return path
    best, least = path, math.inf
    for cutoff_hz in _CUTOFFS_HZ:
        smooth = filtfilt(*butter(2, cutoff_hz, fs=RATE_HZ), path)
        bandwidth_hz = math.pi / math.sqrt(2) * cutoff_hz
        risk = np.mean(np.abs(smooth - path)[clear] ** 2) + 2 * noise_density * bandwidth_hz
        if risk < least:
            best, least = smooth, risk
    return best
