"""The lists that a study's people keep: `fish.csv`, and the log of their decisions."""

import csv
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from robofish.study import FILE, Study
from tracking.errors import InputError
from tracking.spreadsheet import append_row
from tracking.table import Table, key, refuse_lookalikes
from tracking.track import Track

FISH, DECISIONS, KEY = "fish.csv", "decisions.csv", "key.json"
MAX_BYTES = 2_000_000
_DECISION = ("when", "decision", "trial", "reason")


class Fish(NamedTuple):
    name: str
    columns: dict[str, str]

    def kind(self, names: Sequence[str]) -> tuple[str, ...]:
        values = {key(name): value.casefold() for name, value in self.columns.items()}
        if missing := [name for name in names if not values.get(key(name))]:
            raise InputError(f"trials.balance names {missing[0]}, which {FISH} does not give for {self.name}")
        return tuple(values[key(name)] for name in names)


NEW_FISH = Fish("a new fish", {})  # in a study without a list


def read_fish(study: Study, earlier: Sequence[str] = ()) -> list[Fish] | None:
    """None without a list: every trial then has a new fish. `earlier` are the names that trials already bear."""
    if (rows := _rows(study.folder, FISH, "fish")) is None:
        if study.plan.trials.balance or study.plan.trials.per_fish > 1:
            raise InputError(f"trials.balance and trials.per_fish need a list of the fish in {study.folder / FISH}")
        return None
    fish = [Fish(row.pop("fish"), row) for row in rows]
    for name, times in Counter(one.name for one in fish).items():
        if times > 1 or not name:
            found = f"{times} rows for the fish {name!r}" if name else "a row without a name under fish"
            raise InputError(f"{study.folder / FISH} has {found}; give each fish one name and one row")
    try:
        refuse_lookalikes([*earlier, *(one.name for one in fish)], "fish")
    except InputError as error:
        raise InputError(f"{study.folder / FISH}, with the trials so far, {error}") from None
    return fish


def exclusions(folder: Path) -> dict[str, str]:
    """The reason for each trial that is excluded at present."""
    latest = {row.get("trial", ""): row for row in _rows(folder, DECISIONS, "decision") or ()}
    return {trial: row.get("reason", "") for trial, row in latest.items() if row["decision"] == "exclude"}


def study_of(trial: Path) -> Path | None:
    """The folder of the study that holds this file. Either the file or the study's `trials` may be a link."""
    folders = (path.parent.parent for path in (trial.absolute(), trial.resolve()) if path.parent.name == "trials")
    return next((folder for folder in folders if (folder / FILE).exists() or (folder / DECISIONS).exists()), None)


def objection_to(track: Track, path: Path) -> str | None:
    """Why this trial was excluded, if it was. A copy that was tracked again carries its original's."""
    carried = track.info.get("tracked_again", {}).get("excluded")
    return exclusions(folder).get(path.stem, carried) if (folder := study_of(path)) else carried


def exclude(study: Study, trial: str, reason: str, undo: bool) -> None:
    trial = trial.removesuffix(".hdf5")
    if trial not in {path.stem for path in study.trials.glob("*.hdf5")}:
        raise InputError(f"{study.trials} has no trial {trial!r}; expected a name such as trial-003")
    if not reason.strip():
        raise InputError("give a --reason; it goes into the report")
    if (trial in exclusions(study.folder)) != undo:
        raise InputError(f"{trial} is {'not excluded' if undo else 'excluded already'}")
    _note(study.folder, "include" if undo else "exclude", trial, " ".join(reason.split()))


def note_unblinding(folder: Path, reason: str, once: bool = False) -> None:
    """Only a study that has, or had, a blind schedule has a key."""
    if not (folder / KEY).exists():
        return
    if not (once and any(row.get("reason") == reason for row in _rows(folder, DECISIONS, "decision") or ())):
        _note(folder, "unblind", "", reason)


def _note(folder: Path, decision: str, trial: str, reason: str) -> None:
    when = datetime.now().astimezone().isoformat(timespec="seconds")
    append_row(folder / DECISIONS, _DECISION, (when, decision, trial, reason))


def _rows(folder: Path, name: str, column: str) -> list[dict[str, str]] | None:
    if not (path := folder / name).exists():
        return None
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"is larger than {MAX_BYTES:,} bytes")
        if (table := Table.find(path, lambda names: column in names)) is None:
            raise InputError(f"has no column named {column}")
        names = [column if own == column else cell for cell, own in zip(table.header, table.names, strict=True)]
        columns = table.read([], [table.column(own) for own in table.names]).texts
    except (InputError, csv.Error) as error:
        raise InputError(f"{path}: {error}") from None
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
