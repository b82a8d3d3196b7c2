"""Read the trials that are to be ranked, and group them by what drove the robot."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from evaluation.metrics import Scoring, Summary, summarise
from evaluation.ranking import MIN_ANIMALS, Loop
from robofish.lab.lists import exclusions
from robofish.names import Candidate
from robofish.simulation import one_tank
from sim.control.policy import Policy
from sim.trials import Archive, Conditions, Recording
from tracking.errors import InputError
from tracking.formats.given import Given, assumptions
from tracking.formats.listing import entries
from tracking.motion import Cleaning, resample
from tracking.tank import Tank
from tracking.track import Track

RECORDED, PAIRS = "recorded paths", "pairs"
MIN_TRACKED_S = 1.0


@dataclass
class Group:
    """The trials of one probe: closed-loop ones with their policy and conditions, recordings to replay, or pairs."""

    name: str
    policy: Policy | None
    summaries: list[Summary] = field(default_factory=list)
    conditions: list[Conditions] = field(default_factory=list)
    recordings: list[Recording] = field(default_factory=list)

    @property
    def loop(self) -> Loop:
        return "closed" if self.policy else "open" if self.recordings else "offline"


class Identity(NamedTuple):
    """What tells whether a model has met a trial before."""

    sha256: str
    fingerprint: str
    animals: frozenset[str]
    species: str | None


@dataclass
class Evidence:
    tank: Tank
    groups: list[Group]
    notes: list[str]
    trials: dict[str, Identity]  # by name
    lone: list[Summary]  # control trials without a lure


class Register:
    """Knows a trial again in any file format. Parts of one recording that do not overlap are different trials."""

    def __init__(self) -> None:
        self._parts: dict[str, list[tuple[str, np.ndarray]]] = {}

    def add(self, track: Track) -> None:
        self._parts.setdefault(track.fingerprint(), []).append((track.name, track.scored(track.time_s)))

    def twin(self, track: Track) -> str | None:
        """The name under which this trial was added, if it was."""
        scored = track.scored(track.time_s)
        return next((name for name, part in self._parts.get(track.fingerprint(), ()) if (part & scored).any()), None)


def gather(
    paths: Sequence[Path], given: Given, scoring: Scoring, incomplete: bool = False, excluded: bool = False
) -> Evidence:
    """Trials that ended early, or that their study has excluded, are taken only if asked for."""
    groups: dict[object, Group] = {}
    notes, trials, register, lone = [], {}, Register(), []
    examples: dict[Tank | None, Track] = {}
    for entry in entries(paths, given):
        track, path = entry.read(), entry.paths[0].resolve()
        objection = exclusions(path.parent.parent).get(path.stem) if path.parent.name == "trials" else None
        if twin := register.twin(track):
            notes.append(f"{track.name} is left out: it is the same trial as {twin}.")
        elif objection is not None and not excluded:
            notes.append(f"{track.name} is left out: it was excluded ({objection}).")
        elif not (track.complete or (incomplete and track.goals)):
            notes.append(
                f"{track.name} is left out: it is incomplete ({'; '.join(e.text for e in track.events[-1:])})."
            )
        elif (summary := summarise(track, scoring)).coverage * summary.seconds < MIN_TRACKED_S:
            notes.append(f"{track.name} is left out: its agents were tracked in the tank for under a second.")
        elif not track.status.any(axis=0).all():
            notes.append("Trials without a lure are listed in trials.csv, but not ranked: every model needs a partner.")
            lone.append(summary)
        else:
            if objection is not None or not track.complete:
                notes.append(
                    f"{track.name} is ranked although it {'was excluded' if track.complete else 'is incomplete'}."
                )
            animals = frozenset(agent.animal for agent in track.agents if agent.animal)
            trials[track.name] = Identity(
                track.info["source"]["sha256"], track.fingerprint(), animals, track.info.get("species")
            )
            register.add(track)
            examples.setdefault(track.tank, track)
            notes += _remarks(track)
            _join(groups, track, summary, scoring)

    usable = []
    for group in sorted(groups.values(), key=lambda group: group.name):
        if len({trial.animal for trial in group.summaries}) >= MIN_ANIMALS:
            usable.append(group)
        else:
            notes.append(f"“{group.name}” is left out: all of its trials are of the same animals.")
    if not usable:
        raise InputError(" ".join([f"a ranking needs {MIN_ANIMALS} or more animals under one probe.", *notes[:5]]))
    one_kind_of_fish(trial.origin for group in usable for trial in group.summaries)
    notes += Cleaning.total(trial.cleaning for group in usable for trial in group.summaries).notes()
    return Evidence(one_tank(list(examples.values())), usable, list(dict.fromkeys(notes)), trials, lone)


def one_kind_of_fish(origins: Iterable[str]) -> None:
    found = set(origins)
    if found & {"live", "imported"} and found - {"live", "imported"}:
        raise InputError(f"found {', '.join(sorted(found))} trials together; take real and model fish separately")


def _remarks(track: Track) -> list[str]:
    notes = assumptions(track)
    if track.info.get("response_measured") is False:
        notes.append(f"The robot's response could not be measured in {track.name}; the declared one is simulated.")
    if track.origin == "imported" and not any(agent.animal for agent in track.agents):
        notes.append("Each file that names no animal is taken to show other live fish; a manifest can name them.")
    return notes


def _join(groups: dict[object, Group], track: Track, summary: Summary, scoring: Scoring) -> None:
    archive, pair = Archive.of(track), not track.indices("robot")
    key = (archive.policy, archive.conditions.setup) if archive else None if pair else track.condition
    if key not in groups:
        name = PAIRS if pair else track.condition or RECORDED
        namesakes = sum(group.name.startswith(f"{name} (") or group.name == name for group in groups.values())
        groups[key] = Group(
            f"{name} ({namesakes + 1})" if namesakes else name, archive.load_policy() if archive else None
        )
    groups[key].summaries.append(summary)
    if archive:
        groups[key].conditions.append(archive.conditions)
    elif not pair:
        groups[key].recordings.append(Recording.of(track, resample(track, scoring.max_speed_cm_s)))


def doubts(candidates: Sequence[Candidate], evidence: Evidence, species: str | None) -> list[str]:
    """Warnings about models that have met these trials, or were fitted to something else."""
    found: dict[str, list[str]] = {}
    for candidate in candidates:
        if (card := candidate.card) is None:
            continue
        fingerprints = {source.fingerprint for source in card.recordings}
        animals = {animal for source in card.recordings for animal in source.animals}
        met = sum(t.fingerprint in fingerprints or bool(t.animals & animals) for t in evidence.trials.values())
        kinds = {kind.lower() for trial in evidence.trials.values() if (kind := trial.species or species)}
        others = ", ".join(sorted(kinds - {card.species.lower()})) if card.species else ""
        for applies, text in (
            (met, f"fitted on {met} of the {len(evidence.trials)} scored trials or their animals, so flattered there."),
            (others, f"fitted to {card.species}, but scored on {others}."),
            (card.tank != evidence.tank, f"fitted in the tank {card.tank}, but scored in {evidence.tank}."),
            *((True, note[0].lower() + note[1:]) for note in card.notes if "open loop" in note),
        ):
            if applies:
                found.setdefault(text, []).append(candidate.name)
    return [f"Warning about {', '.join(names)}: {text}" for text, names in found.items()]
