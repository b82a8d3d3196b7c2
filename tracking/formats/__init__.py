"""Track files: recognised by their content when read, chosen by their suffix when written."""

import csv
import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from tracking.errors import InputError
from tracking.formats import robofish_hdf5, robotracker, track_csv
from tracking.formats.given import Given
from tracking.storage import sha256, staged, sync
from tracking.tank import Tank
from tracking.track import Track

MAX_BYTES = 500_000_000
READERS = (robofish_hdf5, track_csv, robotracker)
WRITERS = {".hdf5": robofish_hdf5.write, ".h5": robofish_hdf5.write, ".csv": track_csv.write}


def read_track(
    path: str | os.PathLike,
    *,
    tank: Tank | str | None = None,
    fps: float | None = None,
    cm_per_px: float | None = None,
) -> Track:
    """Read a track file. `tank`, `fps` and `cm_per_px` supply what the file does not say itself."""
    path = Path(path)
    given = Given(None if tank is None else Tank.parse(tank), fps, cm_per_px)
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    try:
        if not 0 < path.stat().st_size <= MAX_BYTES:
            raise InputError(f"holds {path.stat().st_size:,} bytes; expected 1 to {MAX_BYTES:,}")
        with path.open("rb") as file:
            head = file.read(4096)
        reader = next((reader for reader in READERS if reader.recognises(head)), None)
        if reader is None:
            raise InputError("not a track file; expected RoboFish HDF5, a Robotracker log or a robofish track CSV")
        track = given.complete(reader.read(path, given))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (OSError, KeyError, IndexError, TypeError, ValueError, RuntimeError, csv.Error) as error:
        raise InputError(f"{path}: cannot be read; it may be damaged or cut short ({error})") from None
    track.info["source"] = {"file": path.name, "sha256": sha256(path)}
    return replace(track, name=path.stem)


def write_track(track: Track, path: str | os.PathLike) -> None:
    """Write `.hdf5`, which keeps everything, or `.csv`, which keeps times and poses. Never overwrites."""
    path = Path(path)
    if path.suffix.lower() not in WRITERS:
        raise InputError(f"{path}: expected a name that ends in .hdf5 or .csv")
    with staged(path) as draft:
        WRITERS[path.suffix.lower()](track, draft)
        sync(draft)


def track_files(paths: Iterable[Path]) -> list[Path]:
    """The files named, and the track files directly inside the folders named."""
    files = []
    for path in paths:
        if not path.is_dir():
            files.append(path)
            continue
        inside = [f for f in sorted(path.iterdir()) if f.suffix.lower() in WRITERS and not f.name.startswith(".")]
        if not inside:
            raise InputError(f"{path} holds no track files; expected .hdf5 or .csv files directly inside it")
        files += inside
    return files
