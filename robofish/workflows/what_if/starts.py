"""The part of a recording that is simulated again: its first state, its length, and what drove its lure."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from evaluation.metrics.definitions import Scoring
from robofish.workflows.trials.trial_set import RunnablePolicies
from robofish.workflows.what_if.recordings import Recording
from sim.observation.model import ObservationModel
from sim.trials.reconstruction import CONTROLLERS
from sim.trials.rollouts import ClosedLoopSpec, RecordedPaths
from tracking.common.errors import InputError
from tracking.common.geometry import points
from tracking.resample import resample
from tracking.track import RATE_HZ, TICK_S, Agent, Goal, Phase, Track

IDLE_CM = 3.0


@dataclass(frozen=True, eq=False)
class Start:
    """A recording from the first moment that shows its agents. Any lure is first among them."""

    recording: Recording
    tracker: ObservationModel
    time_s: float  # of that moment, in the recording
    agents: tuple[Agent, ...]
    poses: np.ndarray  # (ticks, agents, 3), from then on
    valid: np.ndarray  # (ticks, agents)
    lure: ClosedLoopSpec | RecordedPaths | None  # its controller if that is known, or else its path

    @classmethod
    def of(
        cls,
        recording: Recording,
        tracker: ObservationModel,
        scoring: Scoring,
        step_s: float,
        controller: str | None,
        runnable: RunnablePolicies,
    ) -> Self:
        """The moment lies one or more steps into the scored part, so that the agents have headings."""
        track = recording.track
        order = track.indices("robot") + track.indices("fish")
        motion, steps = (resample(track, scoring.max_speed_cm_s, dt, True, scoring.animal) for dt in (TICK_S, step_s))
        if not (seen := steps.valid[:, 1:-1].sum(axis=0)).any():
            raise InputError(f"{track.name} never shows an animal inside its tank after {step_s:g} s; check its units")
        step = 1 + int(seen.argmax())
        first = int(step * step_s * RATE_HZ + 1e-6)
        poses, valid = motion.poses()[first:, order], motion.valid[order, first:].T
        poses[0, :, :2] = points(steps.position[order, step])
        lure: ClosedLoopSpec | RecordedPaths | None = None
        if recording.has_lure:
            paths = RecordedPaths.of(track, motion).denoised(tracker)
            lure = replace(paths, poses=paths.poses[first:], valid=paths.valid[first:])
            if stored := ClosedLoopSpec.of(track):
                lure = runnable.spec(stored) or lure
            elif controller:
                lure = CONTROLLERS[controller](track, motion)
        agents = tuple(track.agents[i] for i in order)
        return cls(recording, tracker, float(steps.time_s[step]), agents, poses, valid, lure)

    @property
    def seconds(self) -> float:
        return (len(self.poses) - 1) * TICK_S

    @property
    def lure_idle_s(self) -> float:
        """How long the recorded lure stays where it is at first."""
        has_left = np.linalg.norm(self.poses[:, 0, :2] - self.poses[0, 0, :2], axis=1) > IDLE_CM
        return float(has_left.argmax() * TICK_S) if has_left.any() else self.seconds

    def real(self, seconds: float) -> Track:
        """The recording, of which only so many seconds from the start are scored."""
        return scored_between(self.recording.track, self.time_s, self.time_s + seconds)


def scored_between(track: Track, start_s: float, end_s: float) -> Track:
    """The track with nothing scored before or after these times. A goal that is open at either is cut there."""
    inside = [phase for phase in track.phases if start_s < phase.start_s <= end_s]
    phases = Phase("compared", start_s - 1e-6, True), *inside, Phase("rest", end_s + 1e-6, False)
    goals = [
        Goal(x, y, max(set_s, start_s), None if reached_s is None or reached_s > end_s else reached_s)
        for x, y, set_s, reached_s in track.goals
        if reached_s is None or reached_s > start_s
    ]
    return replace(track, phases=phases, goals=tuple(goals))
