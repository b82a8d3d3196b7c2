"""The recorder: an append-only journal with one line of JSON per tick, which becomes a track when the trial ends.

Each line reaches the operating system at once, so a killed trial loses nothing but its last tick.
"""

import base64
import json
import os
from pathlib import Path
from typing import Any, Self

import numpy as np

from hardware.bridge import Poses
from sim.control.setup import Setup
from sim.robot import measure_response
from sim.trials import Archive, Conditions
from tracking.errors import InputError
from tracking.storage import check_format
from tracking.track import Agent, Event, Goal, Phase, Track

FORMAT = 1


class Journal:
    """Call `begin`, `tick` for each tick, and `end`. Never opens an existing file."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("x", encoding="utf-8", buffering=1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        with self._file:
            os.fsync(self._file.fileno())

    def begin(
        self, setup: Setup, policy: bytes, origin: str, animal: str, condition: str, info: dict[str, Any]
    ) -> None:
        self._write(
            format=FORMAT,
            setup=setup.model_dump(mode="json"),
            policy=base64.b64encode(policy).decode(),
            origin=origin,
            animal=animal,
            condition=condition,
            info=info,
        )

    def tick(self, time_s: float, seen: Poses, inputs: np.ndarray, goal: np.ndarray, command: np.ndarray) -> None:
        """`seen` is what the tracker said, and `inputs` what the controller was given."""
        self._write(
            time_s=time_s,
            seen=[seen.sequence, seen.time_s, seen.poses, seen.status],
            inputs=inputs.tolist(),
            goal=goal.tolist(),
            command=command.tolist(),
        )

    def end(self, reason: str | None) -> None:
        """With a reason, the trial is incomplete."""
        self._write(end=reason)

    def _write(self, **record: Any) -> None:
        self._file.write(json.dumps(record) + "\n")


def read_journal(path: Path) -> Track | None:
    """The trial so far, or None if it ended before its first tick."""
    records = []
    for line in path.read_bytes().splitlines():
        try:
            records.append(json.loads(line))
        except ValueError:  # torn by a kill
            break
    ticks = [record for record in records if "seen" in record]
    if not ticks:
        return None
    header, reason = records[0], records[-1].get("end", "the recording stops without an end: the process was killed")
    if "format" not in header:
        raise InputError(f"{path} is not a robofish journal")
    check_format(header["format"], FORMAT, str(path))
    setup = Setup.parse(header["setup"], str(path))
    log = {name: np.array([tick[name] for tick in ticks]) for name in ("time_s", "inputs", "goal", "command")}
    _, capture_s, poses, status = zip(*{tick["seen"][0]: tick["seen"] for tick in ticks}.values(), strict=True)
    time_s = np.array(capture_s) - capture_s[0]
    log["time_s"] -= capture_s[0]

    changes = np.flatnonzero(np.r_[True, np.diff(log["goal"], axis=0).any(axis=1)])
    set_s = (log["time_s"][changes] - log["time_s"][0]).tolist()
    goals = zip(log["goal"][changes].tolist(), set_s, [*set_s[1:], None], strict=True)
    filmed_s = np.array([tick["seen"][1] for tick in ticks]) - ticks[0]["time_s"]
    response = measure_response(log["command"][:, :2], log["inputs"][:, 0, :2], filmed_s, setup.robot.response)
    track = Track(
        time_s,
        np.array([[pose or [np.nan] * 3 for pose in frame] for frame in poses]),
        (Agent("robot", "robot"), Agent("fish", "fish", header["animal"])),
        setup.tank,
        origin=header["origin"],
        status=np.array(status),
        name=path.stem,
        condition=header["condition"],
        complete=reason is None,
        phases=(Phase("run", 0.0, scored=True),),
        goals=tuple(Goal(x, y, start, end) for (x, y), start, end in goals),
        events=(Event(float(time_s[-1]), reason),) if reason else (),
        info=header["info"] | {"response_measured": response is not None},
        arrays={f"tick_{name}": values for name, values in log.items()},
    )
    start = log["inputs"][0].tolist()
    conditions = Conditions(setup=setup, response=response or setup.robot.response, start=start, ticks=len(ticks) - 1)
    return Archive(conditions, base64.b64decode(header["policy"])).store(track)
