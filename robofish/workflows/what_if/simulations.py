"""Simulate the flips of a what-if: at length and in parallel for its numbers, and briefly for its tracks."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.interpolate import make_interp_spline

from evaluation.metrics.definitions import Metric, Scoring
from evaluation.metrics.formulas import STEP_S
from evaluation.metrics.summary import TrialSummary, summarise
from evaluation.stats.counterfactual import Values, metric_scales
from robofish.runtime.jobs import finished_jobs, seed_for
from robofish.workflows.trials.simulations import batches
from robofish.workflows.what_if.conditions import Condition
from robofish.workflows.what_if.flips import Flip, protocols
from robofish.workflows.what_if.starts import Start, scored_between
from sim.fish.model import FishModel
from sim.trials.protocols import TrialProtocol
from tracking.common.geometry import wrap
from tracking.tank import Tank
from tracking.track import Track

EPISODE = {"episode_s": Metric("Length of an episode", "s", None)}


@dataclass(frozen=True)
class Measurer:
    """Measures real and simulated tracks alike."""

    scoring: Scoring
    contact_s: Callable[[Track], float | None] | None = None  # when a track's episode ends, if episodes do

    def until_contact(self, track: Track) -> tuple[Track, float | None]:
        if not self.contact_s or (end_s := self.contact_s(track)) is None:
            return track, None
        start_s = float(track.time_s[track.scored(track.time_s)][0])
        return scored_between(track, start_s, start_s + end_s), end_s

    def __call__(self, track: Track) -> TrialSummary:
        summary = summarise(self.until_contact(track)[0], self.scoring)
        length = dict.fromkeys(EPISODE if self.contact_s else (), summary.seconds)
        return replace(summary, values=summary.values | length)

    def scales(self, real: Sequence[TrialSummary], tank: Tank) -> dict[str, float]:
        """The `metric_scales` of all that is measured."""
        length_s = max(2 * float(np.std([trial.seconds for trial in real])), STEP_S)
        return metric_scales(real, tank, self.scoring) | dict.fromkeys(EPISODE if self.contact_s else (), length_s)


def measure_flips(
    flips: Mapping[Condition, Sequence[Flip]],
    longest_s: float,
    repeats: int,
    tank: Tank,
    measurer: Measurer,
    seed: int,
) -> dict[Start, dict[str, list[Values]]]:
    """The metrics of each start's simulations, by condition. Every condition gets the same seeds."""
    starts = {flip.start for own in flips.values() for flip in own}
    # An episode that ended at contact could have lasted longer than its recording.
    ended = {start for start in starts if measurer.until_contact(start.real(longest_s))[1]}
    seconds = {start: longest_s if start in ended else min(longest_s, start.seconds) for start in starts}
    jobs = []
    covered = []
    for condition, own in flips.items():
        lengths = [min(seconds[flip.start], flip.longest_s) for flip in own]
        for some, protocol in protocols(own, lengths, tank):
            for batch in batches(repeats, protocol.agent_ticks):
                jobs.append((protocol, condition.model, len(batch), measurer, seed_for(seed, some[0], batch.start)))
                covered.append([(own[i].start, condition.name) for i in some] * len(batch))
    found: dict[Start, dict[str, list[Values]]] = {start: {one.name: [] for one in flips} for start in seconds}
    for i, results in sorted(finished_jobs(_measure, jobs, "Simulating each condition")):
        for (start, name), values in zip(covered[i], results, strict=True):
            found[start][name].append(values)
    return found


def _measure(protocol: TrialProtocol, model: FishModel, repeats: int, measurer: Measurer, seed: int) -> list[Values]:
    return [measurer(track).values for track in protocol.tracks(model, repeats, np.random.default_rng(seed))]


def example_tracks(
    condition: Condition, own: Sequence[Flip], seconds: float, step_s: float, tank: Tank, measurer: Measurer, seed: int
) -> list[Track]:
    """One simulation of each flip, in steps of `step_s`, without a tracker's errors. Any lure is the last agent."""
    time_s = step_s * np.arange(max(round(seconds / step_s), 1) + 1)
    tracks = {}
    for some, protocol in protocols(own, [time_s[-1]] * len(own), tank):
        rng = np.random.default_rng(seed_for(seed, some[0], "tracks"))
        for i, simulated in zip(some, protocol.simulate(condition.model, 1, rng), strict=True):
            flip = own[i]
            poses = _at(time_s, simulated)
            poses[0, -len(flip.fish) :] = flip.fish  # the simulator moves a fish away from a wall at once
            lures = len(flip.agents) - len(flip.fish)
            agents = flip.agents[lures:] + flip.agents[:lures]
            track = Track(time_s, np.roll(poses, -lures, axis=1), agents, tank, "simulated", condition=condition.name)
            shown = time_s <= (measurer.until_contact(track)[1] or math.inf) + 1e-6
            tracks[i] = replace(track, time_s=time_s[shown], poses=track.poses[shown], status=track.status[shown])
    return [tracks[i] for i in range(len(own))]


def _at(time_s: np.ndarray, track: Track) -> np.ndarray:
    """The poses at these times, interpolated."""
    poses = np.dstack([track.poses[..., :2], np.unwrap(track.poses[..., 2], axis=0)])
    found = make_interp_spline(track.time_s, poses, k=1)(time_s)
    found[..., 2] = wrap(found[..., 2])
    return found
