"""Our CSV: one row per agent and frame, empty where the agent was not seen."""

import csv
import math
from pathlib import Path
from typing import Literal

import numpy as np

from tracking.errors import InputError
from tracking.formats.given import Given
from tracking.spreadsheet import plain_text, write_table
from tracking.track import Agent, Status, Track

MAX_POSES = 20_000_000


def recognises(head: bytes) -> bool:
    columns = {name.strip(' "') for name in head.decode("utf-8-sig", "replace").lower().splitlines()[0].split(",")}
    return {"frame", "agent"} <= columns and ({"x_cm", "y_cm"} <= columns or {"x_px", "y_px"} <= columns)


def read(path: Path, given: Given) -> Track:
    agents: dict[str, Agent] = {}
    times: dict[int, float] = {}
    seen: dict[tuple[int, str], list[float]] = {}
    with path.open(newline="", encoding="utf-8-sig") as file:
        reader = csv.reader(file)
        header = [name.strip().lower() for name in next(reader)]
        unit: Literal["cm", "px"] = "cm" if "x_cm" in header else "px"
        for cells in filter(any, reader):
            try:
                if len(cells) != len(header):
                    raise ValueError(f"found {len(cells)} cells under {len(header)} column names")
                row = dict(zip(header, map(str.strip, cells), strict=True))
                frame, name = int(row["frame"]), plain_text(row["agent"])
                time_s = float(row["time_s"]) if row.get("time_s") else frame / given.need_fps()
                agent = Agent(name, row.get("role", "").lower() or "fish")
                if (frame, name) in seen:
                    raise ValueError(f"agent {name!r} appears twice in frame {frame}")
                if times.setdefault(frame, time_s) != time_s or agents.setdefault(name, agent) != agent:
                    raise ValueError("its time or role contradicts an earlier row")
                seen[frame, name] = [float(row.get(c) or math.nan) for c in (f"x_{unit}", f"y_{unit}", "heading_rad")]
            except ValueError as error:
                raise InputError(f"line {reader.line_num}: {error}") from None
    if not 0 < len(times) * len(agents) <= MAX_POSES:
        raise InputError(f"holds {len(times)} frames of {len(agents)} agents; expected 1 to {MAX_POSES:,} poses")
    frames = sorted(times)
    poses = np.array([[seen.get((frame, name), [math.nan] * 3) for name in agents] for frame in frames])
    # A "bare" track cannot say where it came from, which a report then points out.
    return Track(
        np.array([times[frame] for frame in frames]),
        poses,
        tuple(agents.values()),
        None,
        unit=unit,
        info={"bare": True},
    )


def write(track: Track, path: Path) -> None:
    poses = np.where((track.status == Status.MEASURED)[..., None], track.poses, np.nan).tolist()
    rows = (
        [frame, time_s, agent.name, agent.role, *pose]
        for frame, time_s in enumerate(track.time_s.tolist())
        for agent, pose in zip(track.agents, poses[frame], strict=True)
    )
    write_table(path, ["frame", "time_s", "agent", "role", f"x_{track.unit}", f"y_{track.unit}", "heading_rad"], rows)
