"""Read the recordings of a what-if, and find each one's condition, its lure, and whether the model was fitted on it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from evaluation.stats.counterfactual import Case, Values
from evaluation.stats.resampling import merge_overlapping
from robofish.study.excluded_trials import ExcludedTrials, study_of
from robofish.workflows.trials.grouping import RECORDED, WITHOUT_LURE
from robofish.workflows.trials.trial_set import is_lone, without_robots
from sim.fish.card import CONDITIONS_OF, ModelCard
from tracking.common.errors import InputError
from tracking.common.table import normalize_label
from tracking.duplicates import DuplicateFinder
from tracking.formats.listing import list_recordings
from tracking.formats.options import ImportOptions, assumptions
from tracking.track import Track


@dataclass(eq=False)
class Recording:
    """A track to start from, and to compare with."""

    track: Track
    label: str  # the condition that the user gave it, if any
    fingerprint: str
    left_out: str | None  # why it counts in no figure, though it is simulated for its tracks
    condition: str | None = None  # among those that are compared
    animal: str = ""  # or group: the independent unit
    held_out: bool = True

    @property
    def has_lure(self) -> bool:
        return bool(self.track.indices("robot"))

    def case(self, real: Values, simulated: Mapping[str, Sequence[Values]]) -> Case:
        return Case(self.animal, None if self.left_out else self.condition, self.held_out, real, simulated)


@dataclass
class Recordings:
    """All recordings, and what there is to say about them."""

    all: list[Recording] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    studies: set[Path] = field(default_factory=set)


def read_recordings(
    sources: Mapping[str, Sequence[Path | Track]], options: ImportOptions, card: ModelCard | None
) -> Recordings:
    """The recordings in these sources, which are given by their condition or under ""."""
    entries = [(label, entry) for label, own in sources.items() for entry in list_recordings(own, options)]
    uses = Counter(entry.name.casefold() for _, entry in entries)
    excluded = ExcludedTrials(entry.path for _, entry in entries if entry.path)
    duplicates = DuplicateFinder()
    found = Recordings()
    for label, entry in entries:
        track = entry.read()
        if label and uses[entry.name.casefold()] > 1:
            track.name = f"{label}-{track.name}"
        left_out = None
        if original := duplicates.original_of(track):
            if next(one.label for one in found.all if one.track.name == original) != label:
                raise InputError(f"{entry.path or entry.name} is given under two conditions")
            left_out = f"it is the same trial as {original}"
        elif (exclusion := excluded.reason(track, entry.path)) is not None:
            left_out = f"it was excluded ({exclusion})"
        elif not track.complete:
            left_out = "it is incomplete"
        else:
            duplicates.add(track)
        if entry.path and (study := study_of(entry.path)):
            found.studies.add(study)
        track.condition = track.condition or label
        present = without_robots(track) if is_lone(track) else track
        found.all.append(Recording(present, label, track.fingerprint(), left_out))
    found.notes += assumptions(*(one.track for one in found.all))
    if any(one.track.origin == "imported" and not _animals(one.track) for one in found.all):
        found.notes.append("Each file that names no animal is taken to show other animals; a manifest can name them.")
    _find_animals(found.all, card)
    return found


def _animals(track: Track) -> set[str]:
    return {agent.animal for agent in track.agents if agent.animal}


def _find_animals(recordings: Sequence[Recording], card: ModelCard | None) -> None:
    """Recordings that share an animal are one unit, which is held out if the model was fitted on none of it."""
    training = [one for one in card.recordings if one.part == "training"] if card else []
    seen = {name for one in training for name in (one.fingerprint, *one.animals)}
    names = [_animals(one.track) or {one.track.name} for one in recordings]
    for group in merge_overlapping(names):
        own = [one for one, animals in zip(recordings, names, strict=True) if animals <= group]
        is_fitted = any(seen & {one.fingerprint, *_animals(one.track)} for one in own)
        for one in own:
            one.animal = min(group)
            one.held_out = not is_fitted


def name_by_lure(recordings: Sequence[Recording]) -> None:
    """Give each recording its label or its own condition, in the first spelling; else a name for who is in the tank."""
    spellings: dict[str, str] = {}
    for one in recordings:
        company = RECORDED if one.has_lure else WITHOUT_LURE[min(len(one.track.agents), 3)]
        name = one.label or one.track.condition or company
        one.condition = spellings.setdefault(normalize_label(name), name)


def name_as_in_fit(recordings: Sequence[Recording], has_lure: Mapping[str, bool], card: ModelCard | None) -> None:
    """Give each recording the one of a fit's conditions that it is of, if that can be told.

    `has_lure` says of each of those whether it has a lure.
    """
    spellings = {normalize_label(name): name for name in has_lure}
    in_fit = card.settings.get(CONDITIONS_OF, {}) if card else {}
    for one in recordings:
        if one.label and normalize_label(one.label) not in spellings:
            raise InputError(f"the model has no condition {one.label!r}; expected {', '.join(has_lure)}")
        alike = [name for name, lure in has_lure.items() if lure == one.has_lure]
        names = one.label, in_fit.get(one.fingerprint, ""), one.track.condition, alike[0] if len(alike) == 1 else ""
        one.condition = next((spellings[key] for key in map(normalize_label, names) if key in spellings), None)
