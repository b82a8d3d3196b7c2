"""Read the trials that are to be ranked, and group them by what drove the robot."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from evaluation.metrics import Scoring, Summary, summarise
from evaluation.ranking import MIN_ANIMALS
from robofish.names import digest
from robofish.simulation import one_tank
from sim.control.policy import Policy
from sim.trials import Archive, Conditions, Recording
from tracking.errors import InputError
from tracking.formats import read_track, track_files
from tracking.motion import resample
from tracking.tank import Tank
from tracking.track import Track

RECORDED = "recorded paths"
MIN_TRACKED_S = 1.0


@dataclass
class Group:
    """The trials of one probe: closed-loop ones with their policy and conditions, or else recordings to replay."""

    name: str
    policy: Policy | None
    summaries: list[Summary] = field(default_factory=list)
    conditions: list[Conditions] = field(default_factory=list)
    recordings: list[Recording] = field(default_factory=list)


@dataclass
class Evidence:
    tank: Tank
    groups: list[Group]
    notes: list[str]
    files: dict[str, str]  # trial name: SHA-256


def gather(paths: Sequence[Path], tank: Tank | None, scoring: Scoring) -> Evidence:
    groups: dict[object, Group] = {}
    notes, files, seen = [], {}, dict[str, str]()
    examples: dict[Tank | None, Track] = {}
    for path in track_files(paths):
        track = read_track(path, tank=tank)
        while track.name in files:
            track.name = f"{path.resolve().parent.name}/{track.name}"
        files[track.name] = track.info["source"]["sha256"]
        summary, content = summarise(track, scoring), digest(track.poses.tobytes())
        if content in seen:
            notes.append(f"{track.name} is left out: it is the same trial as {seen[content]}.")
        elif not track.complete:
            notes.append(f"{track.name} is left out: it is incomplete ({'; '.join(e.text for e in track.events)}).")
        elif summary.coverage * summary.seconds < MIN_TRACKED_S:
            notes.append(f"{track.name} is left out: its agents were tracked in the tank for under a second.")
        else:
            seen[content] = track.name
            examples.setdefault(track.tank, track)
            _join(groups, track, summary, scoring)

    usable = []
    for group in sorted(groups.values(), key=lambda group: group.name):
        if len({trial.animal for trial in group.summaries}) >= MIN_ANIMALS:
            usable.append(group)
        else:
            notes.append(f"The probe {group.name} is left out: all of its trials are of one animal.")
    if not usable:
        raise InputError(" ".join([f"a ranking needs {MIN_ANIMALS} or more animals under one probe.", *notes[:5]]))
    origins = {trial.origin for group in usable for trial in group.summaries}
    if origins & {"live", "imported"} and origins - {"live", "imported"}:
        raise InputError(f"found {', '.join(sorted(origins))} trials together; rank real and model fish separately")
    return Evidence(one_tank(list(examples.values())), usable, notes, files)


def _join(groups: dict[object, Group], track: Track, summary: Summary, scoring: Scoring) -> None:
    archive = Archive.of(track)
    key = (archive.policy, archive.conditions.setup) if archive else track.condition
    if key not in groups:
        name = track.condition or RECORDED
        namesakes = sum(group.name.startswith(f"{name} (") or group.name == name for group in groups.values())
        groups[key] = Group(
            f"{name} ({namesakes + 1})" if namesakes else name, archive.load_policy() if archive else None
        )
    groups[key].summaries.append(summary)
    if archive:
        groups[key].conditions.append(archive.conditions)
    else:
        groups[key].recordings.append(Recording.of(track, resample(track, scoring.max_speed_cm_s)))
