"""The reconstructed approach-and-lead controller against the lab's logs, and the bias of replay under it.

Name `check` or `bias` to run one part alone.
"""

import copy
import os
import sys
from collections import Counter
from pathlib import Path

import numpy as np
from scipy.stats import wasserstein_distance

from evaluation.cell import Probe
from evaluation.metrics import Scoring, Summary, summarise
from evaluation.ranking import rank_models
from robofish.jobs import run_jobs, seed_for
from robofish.names import MODELS, find_model
from sim.control.approach import ApproachAndLead
from sim.control.controller import Controller
from sim.control.scene import Scene
from sim.fish.model import FishModel
from sim.reconstruction import LAB, approach_and_lead
from sim.robot import Robots
from sim.trials import Recording, fresh_conditions, lead, replay
from tracking.formats import read_track
from tracking.motion import VELOCITY_TICKS, resample
from tracking.track import RATE_HZ, TICK_S, Track

DATA = Path(os.environ.get("ROBOFISH_DATA", Path(__file__).parents[2] / "shared" / "data"))
TUNED_ON = ("Q12I", "Q16I", "Q19A", "Q29A", "Q36I")  # the letter names the arm: inverse or adaptive
STUDIES, FISH, REPEATS, SECONDS, WINDOW_S = 20, 9, 5, 120, 30
SCORING = Scoring()


class Watched(ApproachAndLead):
    """Is told each tank's arm, and notes its phases."""

    def __init__(self, arms: np.ndarray) -> None:
        super().__init__()
        self.arms, self.leading = arms, list[np.ndarray]()

    def waypoints(self, scene: Scene, memory: np.ndarray) -> np.ndarray:
        memory[:, -1] = self.arms
        self.leading += [memory[:, 0] > 0] * self.decision_ticks
        return super().waypoints(scene, memory)


def conduct(robot: np.ndarray, leading: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """(2, ticks): speed and phase."""
    speed = np.abs(robot[VELOCITY_TICKS:] - robot[:-VELOCITY_TICKS]) / (VELOCITY_TICKS * TICK_S)
    whole = np.isfinite(np.convolve(robot, np.ones(VELOCITY_TICKS + 1), "valid"))
    return np.stack([speed, leading[VELOCITY_TICKS:]])[:, valid[VELOCITY_TICKS:] & whole]


def beside_recorded_fish(tracks: list[Track], every_s: int) -> dict[str, list[np.ndarray]]:
    """Each trial's `conduct`: as logged, and reconstructed in the trial's own arm and in the other one.

    The recorded fish follows the logged robot, not ours. So ours is put in its place `every_s`, but keeps its mind.
    """
    motions = [resample(track) for track in tracks]
    n, ticks = 2 * len(tracks), max(len(motion.time_s) for motion in motions)
    real = np.stack([motion.poses().take(range(ticks), axis=0, mode="clip") for motion in motions] * 2, axis=2)
    starts = np.array([approach_and_lead(*trial).conditions.start for trial in zip(tracks, motions, strict=True)] * 2)
    arms = np.array([-1 if track.name[3] == "I" else 1 for track in tracks])
    policy = Watched(np.r_[arms, -arms])
    controller, robots, path = Controller(LAB, policy, n), Robots(LAB, n), np.empty((ticks, n), complex)
    controller.reset(np.arange(n), starts[:, 0], starts[:, 1], np.arange(n))
    robots.reset(np.arange(n), starts[:, 0], np.tile(LAB.robot.response.row(), (n, 1)))
    for tick in range(ticks):
        robots.advance(controller.command())
        controller.sense(robots.chassis, real[tick, 1])
        path[tick] = robots.chassis[:, :2] @ [1, 1j]
        if tick % (every_s * RATE_HZ) == 0:
            robots.chassis[:], path[tick] = real[tick, 0], np.nan
    leading = np.array(policy.leading)
    found: dict[str, list[np.ndarray]] = {"logged": [], "own arm": [], "other arm": []}
    for i, (track, motion) in enumerate(zip(tracks, motions, strict=True)):
        phase = np.searchsorted([phase.start_s for phase in track.phases], motion.time_s + 1e-9) - 1
        logged = np.array([phase.name == "Lead" for phase in track.phases])[phase]
        found["logged"].append(conduct(motion.position[0], logged, motion.valid[0]))
        for arm, tank in (("own arm", i), ("other arm", i + len(tracks))):
            found[arm].append(conduct(path[: len(phase), tank], leading[: len(phase), tank], motion.valid[0]))
    return found


def check(tracks: list[Track], every_s: int) -> None:
    found = beside_recorded_fish(tracks, every_s)
    found["by lot"] = [np.hstack(arms) for arms in zip(found["own arm"], found.pop("other arm"), strict=True)]
    print("| Trials | Robot | Leading | Approaches/min | Lead cm/s | Approach cm/s | Mean cm/s | W1 of speed |")
    print("| --- " * 8 + "|")
    names = [track.name[:4] for track in tracks]
    held_out = [name for name in names if name not in TUNED_ON]
    for label, chosen in (("tuned on", TUNED_ON), ("held out", held_out), *((name, [name]) for name in held_out)):
        pooled = {robot: np.hstack([trials[names.index(name)] for name in chosen]) for robot, trials in found.items()}
        for robot, (speed, leading) in pooled.items():
            approaches = (np.diff(leading, prepend=1) < 0).mean() * 60 / TICK_S
            print(
                f"| {label} | {robot} | {leading.mean():.0%} | {approaches:.1f} | {np.median(speed[leading > 0]):.1f} "
                f"| {np.median(speed[leading == 0]):.1f} | {speed.mean():.1f} "
                f"| {wasserstein_distance(speed, pooled['logged'][0]):.1f} |"
            )


def variants(name: str, parameter: str, factor: float) -> dict[str, FishModel]:
    """A shipped model, with less and with more attraction."""
    models = {label: copy.deepcopy(find_model(name).model) for label in (f"{name} -", name, f"{name} +")}
    for model, power in zip(models.values(), (-1, 0, 1), strict=True):
        model.values[parameter] *= factor**power
    return models


def closed_loop(model: FishModel, repeats: int, seed: int) -> list[Track]:
    """Every study has the same starts. Like the lab's trials, these have no goals."""
    conditions = fresh_conditions(LAB, FISH, SECONDS, np.random.default_rng(0)) * STUDIES * repeats
    tracks = list(lead(model, ApproachAndLead(), conditions, np.random.default_rng(seed)))
    for i, track in enumerate(tracks):
        track.name, track.goals = str(i), ()
    return tracks


def simulate(model: FishModel, recordings: list[Recording] | None, seed: int) -> np.ndarray:
    """Summaries (studies, repeats * fish): replays of the recordings, or without any, closed-loop trials."""
    if recordings is None:
        tracks = closed_loop(model, REPEATS, seed)
    else:
        tracks = list(replay(model, recordings, REPEATS, WINDOW_S, np.random.default_rng(seed)))
    summaries = np.array([summarise(track, SCORING) for track in tracks])
    return summaries.reshape(REPEATS, STUDIES, FISH).swapaxes(0, 1).reshape(STUDIES, -1)


def winners(real: list[Summary], simulated: dict[str, np.ndarray], loop: str) -> str:
    found = Counter[str]()
    for i in range(STUDIES):
        probe = Probe("", real[i * FISH : (i + 1) * FISH], {m: list(own[i]) for m, own in simulated.items()}, loop)
        found[rank_models([probe], LAB.tank, SCORING, np.random.default_rng(i), rounds=10).standings[0].model] += 1
    return ", ".join(f"`{model}` {count}" for model, count in found.most_common())


def bias(models: dict[str, FishModel]) -> None:
    def simulate_all(recordings: list[Recording] | None, label: str) -> dict[str, np.ndarray]:
        jobs = [(model, recordings, seed_for(0, label, name)) for name, model in models.items()]
        return dict(zip(models, run_jobs(simulate, jobs), strict=True))

    closed = simulate_all(None, "closed")
    for truth, model in models.items():
        tracks = closed_loop(model, 1, seed_for(0, "planted", truth))
        real = [summarise(track, SCORING) for track in tracks]
        replayed = simulate_all([Recording.of(track, resample(track)) for track in tracks], truth)
        sides = real, closed[truth].flat, replayed[truth].flat
        apart = " / ".join(f"{np.mean([trial.values['distance_cm'] for trial in side]):.1f}" for side in sides)
        by_loop = winners(real, closed, "closed"), winners(real, replayed, "open")
        print(f"| `{truth}` | {' | '.join(by_loop)} | {apart} |", flush=True)


if __name__ == "__main__":
    parts = sys.argv[1:] or ("check", "bias")
    if "check" in parts:
        logs = [read_track(path) for path in sorted((DATA / "robot_trials").glob("*.csv"))]
        for every_s, how in ((10, "every 10 s"), (3600, "only at the start")):
            print(f"\nPut in the logged robot's place {how}:\n")
            check(logs, every_s)
    if "bias" in parts:
        print("\n| Planted | First in closed loop | First by replay | cm apart: planted / closed loop / replay |")
        print("| --- " * 4 + "|")
        bias({name: find_model(name).model for name in MODELS})
        bias(variants("force", "attraction_cm_s2", 4))
        bias(variants("zone", "attraction_width_cm", 2))
