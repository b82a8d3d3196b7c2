"""Describe a what-if's lures, paths and model for its report."""

from collections.abc import Mapping, Sequence

import numpy as np

from evaluation.metrics.summary import TrialSummary
from evaluation.report.what_if.contents import ConditionFacts, Example
from robofish.registry import Candidate
from robofish.workflows.what_if.flips import Flip
from robofish.workflows.what_if.starts import Start
from sim.trials.reconstruction import RECONSTRUCTED
from sim.trials.rollouts import ClosedLoopSpec, RecordedPaths
from tracking.common.table import normalize_label
from tracking.tank import Tank
from tracking.track import TICK_S, Track

EXAMPLES = 3  # recordings whose paths are drawn
MAX_IDLE = 0.1  # of the time compared


def lures(own: Sequence[Flip]) -> ConditionFacts:
    """What drove the lure in the flips of one condition."""
    closed = [flip.lure for flip in own if isinstance(flip.lure, ClosedLoopSpec)]
    policies = {spec.load_policy().card["name"] for spec in {spec.policy: spec for spec in closed}.values()}
    return ConditionFacts(
        sorted({flip.drive for flip in own}), sorted(policies), sorted(policies & RECONSTRUCTED.keys())
    )


def examples(starts: Sequence[Start], tracks: Mapping[str, Sequence[Track]]) -> list[Example]:
    """Evenly spaced through the recordings."""
    found = []
    for i in np.unique(np.linspace(0, len(starts) - 1, EXAMPLES).round().astype(int)):
        start, simulated = starts[i], {name: own[i] for name, own in tracks.items()}
        ticks = round(max(track.time_s[-1] for track in simulated.values()) / TICK_S) + 1
        poses = np.where(start.valid[:ticks, :, None], start.poses[:ticks], np.nan)
        real = start.recording.track
        recorded = Track(TICK_S * np.arange(len(poses)), poses, start.agents, real.tank, name=real.name)
        found.append(Example(recorded, start.recording.condition, simulated))
    return found


def warnings(candidate: Candidate, compared: Mapping[Start, TrialSummary], tank: Tank) -> list[str]:
    """On a controller that is not used or that starts too early, and on a model of another tank or species."""
    found = []
    starts = list(compared)
    if imported := [
        s for s in starts if isinstance(s.lure, ClosedLoopSpec) and not ClosedLoopSpec.of(s.recording.track)
    ]:
        idle_s = float(np.mean([start.lure_idle_s for start in imported]))
        if idle_s > MAX_IDLE * np.mean([compared[start].seconds for start in imported]):
            found.append(
                f"The real lure stands still for the first {idle_s:.0f} s on average, but the simulated one starts at "
                "once. Compare more of each recording, or cut its beginning with start_s in a manifest."
            )
    replayed = [start.recording for start in starts if isinstance(start.lure, RecordedPaths)]
    if replayed and all(normalize_label(one.track.condition) in RECONSTRUCTED for one in replayed):
        found.append(
            "These conditions name known controllers; with `controller=by-condition` the lure reacts to the fish."
        )
    if card := candidate.card:
        if card.tank != tank:
            found.append(f"{candidate.name} was fitted in the tank {card.tank}, but is simulated in {tank}.")
        species = {normalize_label(name) for start in starts if (name := start.recording.track.info.get("species"))}
        if card.species and (others := species - {normalize_label(card.species)}):
            found.append(f"{candidate.name} was fitted to {card.species}, but these are {', '.join(sorted(others))}.")
    return found
