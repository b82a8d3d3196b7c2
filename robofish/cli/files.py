"""The command that converts track files."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from robofish.cli.options import TankName
from tracking.errors import InputError


def convert(
    files: Annotated[list[Path], Argument(metavar="FILE...", help="Track files.")],
    out: Annotated[Path, Option(help="X.csv or X.hdf5. Several files go into a folder X, in that format.")],
    fps: Annotated[float | None, Option(help="Frame rate, for a file without times.")] = None,
    cm_per_px: Annotated[float | None, Option(help="Scale, for a file in pixels.")] = None,
    tank: TankName = None,
) -> None:
    """Convert track files to our HDF5 or CSV."""
    from tracking.formats import read_track, track_files, write_track
    from tracking.storage import staged

    sources = track_files(files)
    if out.suffix.lower() == ".csv":
        print("A CSV keeps times and poses only: no tank, origin, animals, goals, or which part is scored.")
    tracks = (read_track(path, tank=tank, fps=fps, cm_per_px=cm_per_px) for path in sources)
    if len(sources) == 1:
        write_track(next(tracks), out)
        print(f"Wrote {out}")
        return
    if len({path.stem for path in sources}) < len(sources):
        raise InputError("two of these files have the same name; convert them one at a time")
    with staged(out.with_suffix("")) as folder:
        for track in tracks:
            write_track(track, folder / f"{track.name}{out.suffix}")
    print(f"Wrote {len(sources)} files to {out.with_suffix('')}")
