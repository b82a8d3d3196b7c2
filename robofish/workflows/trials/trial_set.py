"""Read the trials that are to be ranked, and decide which of them count."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from evaluation.metrics.definitions import Scoring
from evaluation.metrics.observables import Observed, observe
from evaluation.metrics.own import refuse_empty
from evaluation.metrics.summary import TrialSummary, summarise
from evaluation.report.contents import LeftOut
from hardware.reasons import StopReason, stop_reason
from robofish.policies import MissingCode, NamedPolicy, with_code
from robofish.study.excluded_trials import ExcludedTrials, study_of
from robofish.workflows.trials.lures import describe_lure
from sim.config import check_group
from sim.control.policy import Policy
from sim.observation.estimate import TrackStatistics
from sim.policies.as_fish import AsFishPolicy
from sim.trials.lure_limits import LureLimits
from sim.trials.reconstruction import CONTROLLERS
from sim.trials.rollouts import ClosedLoopSpec, RecordedPaths
from tracking.common.errors import InputError
from tracking.duplicates import DuplicateFinder
from tracking.formats.listing import list_recordings
from tracking.formats.options import ImportOptions, assumptions
from tracking.info import SourceInfo
from tracking.tank import Tank
from tracking.track import Track

MIN_TRACKED_S = 1.0
MIN_COVERAGE = 0.5
logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrialFilter:
    """How to read the trials, and whether to take those that ended early or that their study excluded."""

    import_options: ImportOptions = field(default_factory=ImportOptions)
    incomplete: bool = False
    excluded: bool = False
    controller: str | None = None  # one of `CONTROLLERS`, for robot trials that hold no policy
    policies: Sequence[NamedPolicy] = ()  # the only plug-ins that a trial's policy may use

    def __post_init__(self) -> None:
        if self.controller not in (None, *CONTROLLERS):
            raise InputError(f"there is no controller {self.controller!r}; expected {', '.join(CONTROLLERS)}")


@dataclass(frozen=True, eq=False)
class RealTrial:
    """What a ranking keeps of a trial once its track has been measured."""

    summary: TrialSummary
    tank: Tank
    source: SourceInfo
    fingerprint: str
    animals: frozenset[str]  # those that the file or a manifest names
    species: str | None
    lure: str  # its kind and its look, in words; empty without one
    tracked: np.ndarray  # (agents, scored ticks): where any robot, then each fish, was tracked
    closed_loop: ClosedLoopSpec | None  # its own policy and conditions, or those of a reconstructed controller
    recorded: RecordedPaths | None  # of a robot trial that holds no policy, or none that can be run
    tracker_statistics: TrackStatistics
    lure_limits: LureLimits | None  # where the robot's are known
    observed: Observed  # for the three-way comparison; empty if the trial can be no part of one
    behind_model_cm: np.ndarray  # in each tick, the lure's distance from any model fish that steered it

    @property
    def name(self) -> str:
        return self.summary.name

    @property
    def has_lure(self) -> bool:
        return bool(self.closed_loop or self.recorded)

    @property
    def fish(self) -> int:
        return len(self.tracked) - self.has_lure


@dataclass
class TrialSet:
    """The trials that count, and what there is to say about the others."""

    trials: list[RealTrial] = field(default_factory=list)
    without_lure: list[TrialSummary] = field(default_factory=list)  # controls, which are measured but not ranked
    left_out: list[LeftOut] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    assumed: list[str] = field(default_factory=list)  # in reading any trial that was measured
    studies: set[Path] = field(default_factory=set)  # the folders of those that any of the trials lie in


@dataclass
class RunnablePolicies:
    """Gives each stored policy its code, once. It notes those that cannot have it."""

    named: Sequence[NamedPolicy]
    notes: list[str]
    _found: dict[bytes, Policy | None] = field(default_factory=dict)

    def spec(self, stored: ClosedLoopSpec) -> ClosedLoopSpec | None:
        if stored.policy not in self._found:
            try:
                self._found[stored.policy] = with_code(stored.load_policy(), self.named, "policies")
            except MissingCode as error:
                self._found[stored.policy] = None
                self.notes.append(f"{error}. Its trials are simulated by replay.")
        policy = self._found[stored.policy]
        return replace(stored, with_code=policy) if policy else None


def load_trials(
    sources: Sequence[Path | Track],
    trial_filter: TrialFilter,
    scoring: Scoring,
    visit: Callable[[Track], None] = lambda track: None,
) -> TrialSet:
    """Read and measure every trial in these files, folders, manifests, studies and tracks, one at a time.

    `visit` is called with each track that is measured, whether or not it then counts.
    """

    def measure(track: Track) -> TrialSummary:
        visit(track)
        found.assumed += assumptions(track)
        return summarise(track, scoring, check_order=True)

    found = TrialSet()
    duplicates = DuplicateFinder()
    runnable = RunnablePolicies(trial_filter.policies, found.notes)
    recordings = list_recordings(sources, trial_filter.import_options)
    excluded = ExcludedTrials(recording.path for recording in recordings if recording.path)
    for recording in recordings:
        track = recording.read()
        exclusion = excluded.reason(track, recording.path)
        track = _without_absent_lure(track)
        if recording.path and (study := study_of(recording.path)):
            found.studies.add(study)
        if original := duplicates.original_of(track):
            reason = f"it is the same trial as {original}"
        elif exclusion is not None and not trial_filter.excluded:
            reason = f"it was excluded ({exclusion})"
        elif not (track.complete or (trial_filter.incomplete and (track.goals or "policy" in track.arrays))):
            reason = "it is incomplete" + "".join(f" ({event.text})" for event in track.events[-1:])
            if stop_reason(track) is StopReason.FISH_FROZEN:
                found.notes.append(
                    "Fish that froze are left out, but model fish that freeze are not; compare with `incomplete=True`."
                )
        elif (summary := measure(track)).coverage * summary.seconds < MIN_TRACKED_S:
            reason = "its agents were tracked in the tank for under a second"
        elif summary.coverage < MIN_COVERAGE:
            reason = f"it was tracked for only {summary.coverage:.0%} of its scored time"
        elif is_lone(track):
            reason = "it is a control of one fish with no lure; trials.csv has its figures"
            found.without_lure.append(summary)
        else:
            logger.debug("%s: %.0f s, %.0f %% tracked", track.name, summary.seconds, 100 * summary.coverage)
            duplicates.add(track)
            found.trials.append(_real_trial(track, summary, scoring, trial_filter.controller, runnable))
            found.notes += _notes(track, exclusion is not None) + _arm_notes(found.trials[-1])
            continue
        found.left_out.append(LeftOut(track.name, track.condition, reason))
    refuse_empty(scoring.metrics, [*(trial.summary for trial in found.trials), *found.without_lure])
    logger.info("Read %d trials that count, and %d that do not", len(found.trials), len(found.left_out))
    return found


def is_lone(track: Track) -> bool:
    """Whether the robot was never seen, as in a control trial with the lure out of the tank."""
    return not track.status[:, track.indices("robot")].any(axis=0).all()


def _without_absent_lure(track: Track) -> Track:
    """A group's control trial as one of fish alone, to be compared with model fish alone."""
    return without_robots(track) if len(track.indices("fish")) > 1 and is_lone(track) else track


def without_robots(track: Track) -> Track:
    """The track of the fish alone."""
    fish = track.indices("fish")
    agents = tuple(track.agents[i] for i in fish)
    return replace(track, agents=agents, poses=track.poses[:, fish], status=track.status[:, fish], goals=(), arrays={})


def one_kind_of_fish(origins: Iterable[str]) -> None:
    """Refuse trials of real fish mixed with trials of model fish."""
    found = set(origins)
    if found & {"live", "imported"} and found - {"live", "imported"}:
        raise InputError(f"found {', '.join(sorted(found))} trials together; take real and model fish separately")


def _real_trial(
    track: Track, summary: TrialSummary, scoring: Scoring, controller: str | None, runnable: RunnablePolicies
) -> RealTrial:
    motion = scoring.resample(track)
    try:
        check_group(len(track.indices("fish")), motion.tank, scoring.animal)
    except InputError as error:
        raise InputError(f"{track.name}: {error}") from None
    stored = ClosedLoopSpec.of(track)
    closed_loop = stored and runnable.spec(stored)
    recorded = None
    if track.indices("robot") and not closed_loop:
        recorded = RecordedPaths.of(track, motion)
        closed_loop = CONTROLLERS[controller](track, motion) if controller and not stored else None
    is_as_fish = closed_loop and isinstance(closed_loop.with_code, AsFishPolicy)
    is_among_fish = len(track.agents) > 1 and not track.indices("robot")
    return RealTrial(
        summary=summary,
        tank=motion.tank,
        source=track.typed_info["source"],
        fingerprint=track.fingerprint(),
        animals=frozenset(agent.animal for agent in track.agents if agent.animal),
        species=track.typed_info.get("species"),
        lure=describe_lure(track) if track.indices("robot") else "",
        tracked=motion.valid[track.indices("robot") + track.indices("fish")][:, track.scored(motion.time_s)],
        closed_loop=closed_loop,
        recorded=recorded,
        tracker_statistics=TrackStatistics.of(track, scoring.animal),
        lure_limits=LureLimits.of(track, closed_loop.conditions.setup, motion) if closed_loop else None,
        observed=observe(motion, scoring) if is_as_fish or is_among_fish else {},
        behind_model_cm=track.arrays.get("behind_model_cm", np.zeros(0)),
    )


def _notes(track: Track, excluded: bool) -> list[str]:
    notes = []
    if excluded or not track.complete:
        notes.append(f"{track.name} is ranked though it {'was excluded' if excluded else 'is incomplete'}.")
    notes += assumptions(track)
    if track.typed_info.get("response_measured") is False:
        notes.append(f"The robot's response could not be measured in {track.name}; the declared one is simulated.")
    if track.origin == "imported" and not any(agent.animal for agent in track.agents):
        notes.append("Each file that names no animal is taken to show other live fish; a manifest can name them.")
    return notes


def _arm_notes(trial: RealTrial) -> list[str]:
    if not (trial.recorded and trial.closed_loop) or trial.closed_loop.conditions.arm:
        return []
    return [
        f"{trial.name} shows neither the adaptive nor the inverse arm, so its simulated robot keeps a middling "
        "carefulness. Without the logged scores, the arm is read from a fish's name such as Q12A or Q12I."
    ]
