"""FastTrack: one row for each animal and image, in pixels, with angles anticlockwise as seen on screen."""

from tracking.formats.assembly import from_rows
from tracking.formats.given import Given
from tracking.table import Table
from tracking.track import Track, wrap


def recognises(names: list[str]) -> bool:
    return {"xbody", "ybody", "imagenumber", "id"} <= set(names)


def read(table: Table, given: Given) -> Track:
    columns = table.read([table.column(name) for name in ("imagenumber", "id", "xbody", "ybody", "tbody")])
    frames, ids, poses = columns.numbers[0], columns.numbers[1], columns.numbers[2:].T
    poses[:, 2] = wrap(poses[:, 2])
    return from_rows(frames, [f"{number:.12g}" for number in ids], poses, given)
