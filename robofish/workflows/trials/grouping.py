"""Group real trials into probes, by what drove the lure, and say how each probe is to be simulated."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from evaluation.report.contents import LeftOut
from evaluation.stats.ranking import MIN_ANIMALS
from evaluation.stats.resampling import merge_overlapping
from robofish.workflows.trials.trial_set import RealTrial, TrialSet
from sim.observation.model import IDEAL, ObservationModel
from sim.trials.protocols import ClosedLoopProtocol, NoLureProtocol, ReplayProtocol, TrialProtocol
from tracking.common.errors import InputError

RECORDED = "recorded paths"
WITHOUT_LURE = {1: "lone fish", 2: "pairs", 3: "groups"}  # the probes' names, by `_size_class`


def name_probes(trial_set: TrialSet, controller: str | None) -> dict[str, list[RealTrial]]:
    """The trials of each probe, by its name. Adds to the set's `notes`."""
    by_key: dict[object, list[RealTrial]] = {}
    for trial in trial_set.trials:
        by_key.setdefault(_probe_key(trial), []).append(trial)

    probes = {}
    uses = Counter[str]()
    for trials in by_key.values():
        unique = name = _probe_name(trials, controller)
        while unique in probes:
            uses[name] += 1
            unique = f"{name} ({uses[name] + 1})"
        if unique != name:
            trial_set.notes.append(f"“{unique}” is kept apart from “{name}”: their policies, setups or groups differ.")
        probes[unique] = _with_groups(trials)
    return probes


def group_by_probe(trial_set: TrialSet, controller: str | None) -> dict[str, list[RealTrial]]:
    """The trials of each probe that has enough animals, by its name. Adds to the set's `left_out` and `notes`."""
    usable = {}
    for name, trials in sorted(name_probes(trial_set, controller).items()):
        if len({trial.summary.group for trial in trials}) >= MIN_ANIMALS:
            usable[name] = trials
        else:
            reason = "all trials of its probe are of the same animals"  # not named, since the study may be blind
            trial_set.left_out += [LeftOut(trial.name, trial.summary.condition, reason) for trial in trials]
    if not usable:
        reasons = map(str, trial_set.left_out[:5])
        raise InputError(" ".join([f"a ranking needs {MIN_ANIMALS} or more animals under one probe.", *reasons]))
    return usable


def protocol_for(
    name: str, trials: Sequence[RealTrial], window_s: float, trackers: Mapping[str, ObservationModel]
) -> TrialProtocol:
    """In closed loop where the trials have a policy; else by replay where they have a robot; else without a lure.

    `trackers` holds the observation models by trial name. A trial without one has an ideal tracker.
    """
    own = [_still_to_apply(trackers.get(trial.name, IDEAL), trial) for trial in trials]
    shared: dict[str, Any] = {
        "name": name,
        "seconds": [trial.summary.seconds for trial in trials],
        "trackers": [] if all(tracker.is_ideal for tracker in own) else own,
    }
    if specs := [trial.closed_loop for trial in trials if trial.closed_loop]:
        return ClosedLoopProtocol(
            masks=[trial.tracked for trial in trials],
            policy=specs[0].load_policy(),
            conditions=[spec.conditions for spec in specs],
            **shared,
        )
    if recordings := [t.recorded.denoised(tracker) for t, tracker in zip(trials, own, strict=True) if t.recorded]:
        masks = [recording.valid.T for recording in recordings]
        return ReplayProtocol(masks=masks, recordings=recordings, window_s=window_s, **shared)
    return NoLureProtocol(tank=trials[0].tank, fish=[trial.fish for trial in trials], **shared)


def _still_to_apply(tracker: ObservationModel, trial: RealTrial) -> ObservationModel:
    """A trial that holds its own policy is simulated with the noise that its rig measured."""
    if trial.closed_loop and not trial.recorded:
        conditions = trial.closed_loop.conditions
        if conditions.setup.robot.kind == "screen":  # its lure is not tracked, and its refreshes are simulated
            tracker = tracker.model_copy(update={"robot": IDEAL.robot})
        return tracker.beyond(conditions.response.noise_cm, conditions.setup.animal)
    return tracker


def _probe_name(trials: Sequence[RealTrial], controller: str | None) -> str:
    """Their condition or, if they have several, their policy's name."""
    first = trials[0]
    if not first.has_lure:
        return WITHOUT_LURE[_size_class(first)]
    if first.closed_loop and len({trial.summary.condition for trial in trials}) > 1:
        return first.closed_loop.load_policy().card["name"]
    return first.summary.condition or controller or RECORDED


def _probe_key(trial: RealTrial) -> object:
    if trial.recorded:
        return trial.summary.condition, trial.fish > 1, trial.lure
    spec = trial.closed_loop
    return (spec.policy, spec.conditions.setup, trial.lure) if spec else _size_class(trial)


def _size_class(trial: RealTrial) -> int:
    """Lone fish, pairs and larger groups have different metrics."""
    return min(trial.fish, 3)


def _with_groups(trials: Sequence[RealTrial]) -> list[RealTrial]:
    """Put trials that share any fish, directly or through other trials, into one group, named after its first fish."""
    merged = merge_overlapping({trial.summary.animal, *trial.animals} for trial in trials)
    group = {animal: min(animals) for animals in merged for animal in animals}
    return [replace(trial, summary=replace(trial.summary, group=group[trial.summary.animal])) for trial in trials]
