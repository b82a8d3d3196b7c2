"""What is measured in a trial. Every track, whatever its origin, goes through `summarise`."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from pydantic import PositiveFloat

from tracking.errors import InputError
from tracking.motion import MAX_SPEED_CM_S, MOVING_CM_S, VELOCITY_TICKS, Cleaning, points, resample
from tracking.settings import Settings
from tracking.tank import Tank
from tracking.track import RATE_HZ, TICK_S, Track

BINS = 512
FAMILIES = ("goal reaching", "distance apart", "alignment", "walls", "locomotion")
MAP_CELLS = 20  # along each side
PATH_SECONDS = 60


class Scoring(Settings):
    """Sizes that depend on the species. The defaults suit guppies."""

    near_wall_cm: PositiveFloat = 5.0
    moving_cm_s: PositiveFloat = MOVING_CM_S  # anything slower has no heading
    max_speed_cm_s: PositiveFloat = MAX_SPEED_CM_S  # anything faster is a tracking error
    goal_horizon_s: PositiveFloat = 60.0  # longer times to goal count as this long


class Metric(NamedTuple):
    label: str
    unit: str
    family: str | None  # None: shown, but no part of the score


METRICS = {
    "goals_per_min": Metric("Goals reached", "1/min", "goal reaching"),
    "time_to_goal_s": Metric("Time to goal", "s", "goal reaching"),
    "distance_cm": Metric("Distance apart", "cm", "distance apart"),
    "alignment": Metric("Alignment", "cosine", "alignment"),
    "wall_distance_cm": Metric("Distance to wall", "cm", "walls"),
    "near_wall_share": Metric("Time near a wall", "share", "walls"),
    "speed_cm_s": Metric("Speed", "cm/s", "locomotion"),
    "turn_rate_rad_s": Metric("Turn rate", "rad/s", "locomotion"),
    "follow_cm_s": Metric("Follow", "cm/s", None),
}


@dataclass(frozen=True, eq=False)
class Summary:
    """All that a ranking needs of one trial, in a size that does not depend on its length."""

    name: str
    animal: str
    condition: str
    origin: str
    seconds: float
    coverage: float  # share of the scored time in which all agents were tracked
    cleaning: Cleaning
    columns: dict[str, str]  # the user's own, such as sex or temperature
    values: dict[str, float]  # one for each metric; NaN where the trial cannot supply it
    counts: dict[str, np.ndarray]  # histograms of the time steps, on `grids`
    goal_waits: np.ndarray  # (goals, 2): seconds, and 1 if the goal was reached by then
    maps: dict[str, np.ndarray]  # (y, x) counts of where the fish was at 5 Hz, within `map_extents`
    path: np.ndarray  # (2, samples), complex: a fish and its partner at 5 Hz, to be drawn


def grids(tank: Tank, scoring: Scoring) -> dict[str, np.ndarray]:
    """The histogram nodes of each per-step metric. They span all that it can be, and depend on no trial."""
    ranges = {
        "distance_cm": (0, np.hypot(*tank.size_cm)),
        "alignment": (-1, 1),
        "wall_distance_cm": (0, min(tank.size_cm) / 2),
        "speed_cm_s": (0, scoring.max_speed_cm_s),
        "turn_rate_rad_s": (0, np.pi / (VELOCITY_TICKS * TICK_S)),
        "follow_cm_s": (-scoring.max_speed_cm_s, scoring.max_speed_cm_s),
    }
    nodes = dict.fromkeys(ranges, BINS) | {"follow_cm_s": 2 * BINS}  # as fine as speed, over twice its range
    return {name: np.linspace(low, high, nodes[name]) for name, (low, high) in ranges.items()}


def histogram(samples: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """Each sample is shared between its two nearest nodes, which keeps the mean exact."""
    place = ((samples - grid[0]) / (grid[1] - grid[0])).clip(0, len(grid) - 1)
    node = place.astype(int).clip(max=len(grid) - 2)
    above = np.bincount(node + 1, place - node, len(grid))
    return (np.bincount(node, minlength=len(grid)) - np.roll(above, -1) + above).clip(0)


def map_extents(tank: Tank) -> dict[str, tuple[float, float]]:
    """Width and height in cm of each map: about the tank's centre, and about the partner, who heads up."""
    return {"tank": tank.size_cm, "partner": (min(tank.size_cm) / 2,) * 2}


def maps(position: np.ndarray, velocity: np.ndarray, tank: Tank, scoring: Scoring) -> dict[str, np.ndarray]:
    """The arguments are as for `steps`. The outermost cells also hold whatever lies beyond them."""
    speed = np.abs(velocity[1])
    moving = speed > scoring.moving_cm_s
    around = 1j * ((position[0] - position[1]) * velocity[1].conj())[moving] / speed[moving]
    result = {}
    for (name, size), z in zip(map_extents(tank).items(), (position[0], around), strict=True):
        x, y = ((points(z[np.isfinite(z)]) / size + 0.5) * MAP_CELLS).astype(int).clip(0, MAP_CELLS - 1).T
        result[name] = np.bincount(y * MAP_CELLS + x, minlength=MAP_CELLS**2).reshape(MAP_CELLS, -1).astype(np.float32)
    return result


def steps(position: np.ndarray, velocity: np.ndarray, lag: int, tank: Tank, scoring: Scoring) -> dict[str, np.ndarray]:
    """The per-step metrics of a fish, NaN where masked.

    The arguments are complex, (2, ..., time): the fish, then its partner. `lag` is the number of steps in 0.2 s.
    """
    (speed, other_speed), offset = np.abs(velocity), position[1] - position[0]
    distance = np.abs(offset)
    course = np.where(speed > scoring.moving_cm_s, velocity[0], np.nan)
    turn = np.full(speed.shape, np.nan)
    turn[..., lag:] = np.angle(course[..., lag:] * course[..., :-lag].conj())
    both_moving = np.where(other_speed > scoring.moving_cm_s, speed * other_speed, np.nan)
    return {
        "distance_cm": distance,
        "alignment": (course * velocity[1].conj()).real / both_moving,
        "wall_distance_cm": tank.wall(points(position[0]))[0].clip(0).reshape(speed.shape),
        "speed_cm_s": speed,
        "turn_rate_rad_s": np.abs(turn) / (VELOCITY_TICKS * TICK_S),
        "follow_cm_s": (velocity[0] * offset.conj()).real / np.maximum(distance, 1e-9),
    }


def partners(track: Track) -> list[tuple[int, int]]:
    """(fish, partner) for the fish of a robot trial, or for both fish of a pair."""
    if len(track.agents) != 2 or not track.indices("fish"):
        found = ", ".join(agent.role for agent in track.agents)
        raise InputError(f"{track.name} holds {found}; expected one fish with one robot, or two fish")
    return [(fish, 1 - fish) for fish in track.indices("fish")]


def summarise(track: Track, scoring: Scoring, valid: np.ndarray | None = None) -> Summary:
    """`valid` (agents, ticks) masks more: a replay is measured only where its real trial could be."""
    motion, pairs = resample(track, scoring.max_speed_cm_s), partners(track)
    if valid is not None:
        motion = replace(motion, valid=motion.valid & valid)
    position, agents = np.where(motion.valid, motion.position, np.nan), np.transpose(pairs)
    measured = steps(position[agents], motion.velocity[agents], VELOCITY_TICKS, motion.tank, scoring)
    samples = {name: values[np.isfinite(values)] for name, values in measured.items()}
    values = {name: _mean(sample) for name, sample in samples.items()}
    values["near_wall_share"] = _mean(samples["wall_distance_cm"] < scoring.near_wall_cm)

    scored = track.scored(motion.time_s)
    seconds, end_s = (scored.sum() - 1) * TICK_S, motion.time_s[-1]
    goals = [goal for goal in track.goals if track.scored(np.array([goal.set_s]))[0] and goal.set_s <= end_s + 1e-6]
    spans = np.array(
        [(g.set_s, end_s if g.reached_s is None else g.reached_s, g.reached_s is not None) for g in goals], float
    ).reshape(-1, 3)
    held_s = np.interp(spans[:, :2], motion.time_s, (~scored).cumsum() * TICK_S)  # a hold is no part of a wait
    waits = np.column_stack([np.diff(spans[:, :2] - held_s).clip(0), spans[:, 2]])
    values["goals_per_min"] = 60 * waits[:, 1].sum() / seconds if goals and seconds else np.nan
    values["time_to_goal_s"] = _mean(waits[waits[:, 1] == 1, 0])

    present = [agent.role == "fish" or track.status[:, i].any() for i, agent in enumerate(track.agents)]
    sparse = np.s_[agents, ::VELOCITY_TICKS]
    shown = np.s_[list(pairs[0]), : PATH_SECONDS * RATE_HZ : VELOCITY_TICKS]
    return Summary(
        name=track.name,
        animal=track.agents[pairs[0][0]].animal or track.name,
        condition=track.condition,
        origin=track.origin,
        seconds=float(seconds),
        coverage=_mean(np.logical_and.reduce(motion.valid[np.array(present)])[scored]),
        cleaning=motion.cleaning,
        columns=track.info.get("columns", {}),
        values={name: values[name] for name in METRICS},
        counts={
            name: histogram(samples[name], grid).astype(np.float32)
            for name, grid in grids(motion.tank, scoring).items()
        },
        goal_waits=waits,
        maps=maps(position[sparse], motion.velocity[sparse], motion.tank, scoring),
        path=position[shown].astype(np.complex64),
    )


def _mean(values: np.ndarray) -> float:
    return float(values.mean()) if len(values) else np.nan
