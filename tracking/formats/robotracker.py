"""Logs of the RoboFish lab's Robotracker: one robot and one fish, no header, origin in a corner, y down."""

import csv
import re
from pathlib import Path

import numpy as np

from tracking.errors import InputError
from tracking.formats.given import Given
from tracking.tank import Tank
from tracking.track import Agent, Phase, Track, wrap

LAB_TANK = "100x100"  # the logs do not name their tank; this is that rig's
NUMBERS = (2, 5, 6, 8, 11, 12)  # time in ms; robot x, y, heading; fish x, y. The fish's heading column is unusable.
PHASE = 15


def recognises(head: bytes) -> bool:
    return re.match(rb"(\xef\xbb\xbf)?\d+,[^,]*,\d+,R,([^,]*,){5}F,", head) is not None


def read(path: Path, given: Given) -> Track:
    with path.open(newline="", encoding="utf-8-sig") as file:
        rows = [(line, row) for line, row in enumerate(csv.reader(file), 1) if any(row)]
    if len(rows[-1][1]) < len(rows[0][1]):
        raise InputError(
            f"is cut short in line {rows[-1][0]}; if the rest is a whole trial, delete that line in a copy"
        )
    numbers, phases = [], list[Phase]()
    for line, row in rows:
        try:
            numbers.append([float(row[column]) for column in NUMBERS])
            if not phases or row[PHASE] != phases[-1].name:
                phases.append(Phase(row[PHASE], (numbers[-1][0] - numbers[0][0]) / 1000, row[PHASE] != "Milling"))
        except (IndexError, ValueError):
            raise InputError(f"line {line} is not a Robotracker row of one robot and one fish") from None
    ms, robot_x, robot_y, heading, fish_x, fish_y = np.array(numbers).T
    tank = given.tank or Tank.parse(LAB_TANK)
    x0, y0 = tank.size_cm[0] / 2, tank.size_cm[1] / 2
    poses = [[robot_x - x0, y0 - robot_y, wrap(-heading)], [fish_x - x0, y0 - fish_y, np.full(len(ms), np.nan)]]
    time_s = (ms - ms[0]) / 1000
    new = np.r_[True, np.diff(ms) != 0]
    return Track(
        time_s[new],
        np.transpose(poses, (2, 0, 1))[new],
        (Agent("robot", "robot"), Agent("fish", "fish", path.stem.removesuffix("_Robotracker"))),
        tank,
        phases=tuple(phases),
    )
