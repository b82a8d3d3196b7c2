"""The RoboFish lab's HDF5 layouts: format 1.0, its draft, and that of 2019.

We write format 1.0, which other tools read, and keep the exact track beside it in the group `/robofish`.
"""

import json
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from tracking.errors import InputError
from tracking.formats.given import Given
from tracking.motion import BRIDGE_S
from tracking.storage import check_format, provenance
from tracking.tank import Tank
from tracking.track import RATE_HZ, Agent, Event, Goal, Phase, Status, Track

FORMAT = 1
FORMAT_URL = "https://git.imp.fu-berlin.de/bioroboticslab/robofish/track_format/-/releases/1.0"
MAX_VALUES = 60_000_000


def recognises(head: bytes) -> bool:
    return head.startswith(b"\x89HDF\r\n\x1a\n")


def read(path: Path, given: Given) -> Track:
    with h5py.File(path) as file:
        if "robofish" in file:
            return _read_ours(file["robofish"])
        if "world_size_cm" in file.attrs:
            size, entities = file.attrs["world_size_cm"], dict(file["entities"])
            poses = [_positions_and_orientations(entity) for entity in entities.values()]
            rates = {_frequency(file, entity, given) for entity in entities.values()}
        elif "world size" in file.attrs:
            size, entities = file.attrs["world size"], dict(file["entities"])
            poses = [_array(entity["poses"]) for entity in entities.values()]
            rates = {1000 / float(entity["time"].attrs["monotonic step"]) for entity in entities.values()}
        elif "world" in file.attrs and "time_step" in file.attrs:
            size, entities = file.attrs["world"], dict(file)
            poses = [_array(e) * [1, -1, 1, -1] + [-size[0] / 2, size[1] / 2, 0, 0] for e in entities.values()]
            rates = {1000 / float(file.attrs["time_step"])}
        else:
            raise InputError("is HDF5, but in none of the RoboFish layouts (1.0, its draft, 2019)")
        if len(rates) != 1 or len({len(pose) for pose in poses}) != 1 or not min(rates) > 0:
            raise InputError("expected one or more entities, all with the same frame rate and number of frames")
        video = _text(file.attrs.get("video", ""))  # pieces of one video show the same animals
        agents = tuple(
            Agent(name, "robot") if _is_robot(entity) else Agent(name, "fish", video and f"{Path(video).stem}/{name}")
            for name, entity in entities.items()
        )
        species = {_text(entity.attrs["species"]) for entity in entities.values() if "species" in entity.attrs}
    x, y, ox, oy = np.transpose(poses, (2, 1, 0))
    return Track(
        np.arange(len(x)) / rates.pop(),
        np.stack([x, y, np.arctan2(oy, ox)], axis=2),
        agents,
        Tank.parse(f"{size[0]:.7g}x{size[1]:.7g}"),
        info={"species": species.pop()} if len(species) == 1 else {},
    )


def _array(dataset: h5py.Dataset) -> np.ndarray:
    if dataset.size > MAX_VALUES:
        raise InputError(f"{dataset.name} holds {dataset.size:,} values; the limit is {MAX_VALUES:,}")
    return dataset[()]


def _text(value: Any) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


def _is_robot(entity: h5py.HLObject) -> bool:
    return _text(entity.attrs.get("category", entity.attrs.get("type", ""))).lower() == "robot"


def _positions_and_orientations(entity: h5py.Group) -> np.ndarray:
    xy = _array(entity["positions"]).astype(float)
    return np.hstack([xy, _array(entity["orientations"]) if "orientations" in entity else np.full_like(xy, np.nan)])


def _frequency(file: h5py.File, entity: h5py.Group, given: Given) -> float:
    samplings = file.get("samplings")
    name = entity.attrs.get("sampling", samplings and samplings.attrs.get("default"))
    rate = samplings[_text(name)].attrs.get("frequency_hz") if name else None
    return given.need_fps() if rate is None else float(rate)


def _read_ours(group: h5py.Group) -> Track:
    check_format(int(group.attrs["format"]), FORMAT, "the track")
    header = json.loads(group["header"][()])
    return Track(
        time_s=_array(group["time_s"]),
        poses=_array(group["poses"]),
        status=_array(group["status"]),
        agents=tuple(Agent(**agent) for agent in header["agents"]),
        tank=Tank.parse(header["tank"]),
        origin=header["origin"],
        condition=header["condition"],
        complete=header["complete"],
        phases=tuple(Phase(**phase) for phase in header["phases"]),
        goals=tuple(Goal(**goal) for goal in header["goals"]),
        events=tuple(Event(**event) for event in header["events"]),
        info=header["info"],
        arrays={name: _array(dataset) for name, dataset in group["arrays"].items()},
    )


def write(track: Track, path: Path) -> None:
    if track.unit != "cm" or track.tank is None:
        raise InputError("HDF5 tracks are in cm and name their tank; give --tank, and --cm-per-px for pixels")
    header = provenance(
        tank=str(track.tank), origin=track.origin, condition=track.condition, complete=track.complete, info=track.info
    )
    for name in ("agents", "phases", "goals", "events"):
        header[name] = [item._asdict() for item in getattr(track, name)]
    rate_hz, poses = _at_fixed_rate(track)
    with h5py.File(path, "w") as file:
        file.attrs["format_version"] = np.array([1, 0], np.int32)
        file.attrs["format_url"] = FORMAT_URL
        file.attrs["world_size_cm"] = np.array(track.tank.size_cm, np.float32)
        file.create_group("samplings").attrs["default"] = sampling = f"{rate_hz:g} hz"
        file["samplings"].create_group(sampling).attrs["frequency_hz"] = np.float32(rate_hz)
        entities = file.create_group("entities")
        for agent, pose in zip(track.agents, poses.transpose(1, 0, 2), strict=True):
            entity = entities.create_group(agent.name.replace("/", "%2F").replace(".", "%2E") or "unnamed")
            entity.attrs["category"] = agent.role
            entity["positions"] = pose[:, :2].astype(np.float32)
            entity["orientations"] = np.column_stack([np.cos(pose[:, 2]), np.sin(pose[:, 2])]).astype(np.float32)
        ours = file.create_group("robofish")
        ours.attrs["format"] = FORMAT
        ours.update(header=json.dumps(header), time_s=track.time_s, poses=track.poses, status=track.status)
        ours.create_group("arrays").update(track.arrays)


def _at_fixed_rate(track: Track) -> tuple[float, np.ndarray]:
    """Format 1.0 has no timestamps here, so irregular tracks are interpolated to 25 Hz for it."""
    t, step = track.time_s, np.diff(track.time_s)
    if not len(step) or np.ptp(step) < 1e-5:
        return round(1 / step.mean(), 4) if len(step) else RATE_HZ, track.poses
    grid = t[0] + np.arange(int((t[-1] - t[0]) * RATE_HZ) + 1) / RATE_HZ
    after = np.searchsorted(t, grid, side="right").clip(1, len(t) - 1)
    share = ((grid - t[after - 1]) / step[after - 1])[:, None, None]
    known = np.where((track.status != Status.MISSING)[..., None], track.poses, np.nan)
    poses = known[after - 1] * (1 - share) + known[after] * share
    poses[..., 2] = known[after - (share[:, 0, 0] < 0.5), :, 2]
    poses[step[after - 1] > BRIDGE_S] = np.nan
    return RATE_HZ, poses
