"""Does the rig add a gap? Trials through pixels, sockets and serial bytes against pure simulation of the same model.

The simulation uses the declared response, not the one measured in each trial, which would absorb the extra delay.
All fish are alike here: differences between individuals would hide a small gap.
"""

import sys
import tempfile
import time
from collections import deque
from pathlib import Path

import numpy as np
import yaml

from evaluation.metrics import summarise
from evaluation.permutation import permutation_test
from hardware.journal import Journal, read_journal
from robofish.jobs import run_jobs
from robofish.mock_rig import mock_rig
from robofish.names import find_model
from robofish.study import Plan, example
from sim.control.policy import Policy
from sim.simulator import Starts
from sim.train import train
from sim.trials import fresh_conditions, lead
from tracking.track import TICK_S, Track

PLAN = Plan.parse(yaml.safe_load(example()), "the example study")
TRIALS, SECONDS, SIMULATIONS, PERMUTATIONS = 60, 60, 600, 4999


def rig_trials(name: str, policy: Policy, delay_s: float, seed: int) -> tuple[list[Track], float]:
    """The trials, and how many times faster than real time they ran."""
    setup, rng, tracks = PLAN.setup, np.random.default_rng(seed), []
    whole, part = divmod(delay_s / TICK_S, 1)
    with (
        tempfile.TemporaryDirectory() as folder,
        mock_rig(setup, find_model(name, individuals=False).model, PLAN.rig.mock, realtime=False) as (rig, controls),
    ):
        drive, commands = rig.gantry.drive, deque(maxlen=int(whole) + 2)

        def drive_late(command: np.ndarray) -> None:
            commands.append(command.copy())
            drive(part * commands[0] + (1 - part) * commands[1])

        rig.gantry.drive = drive_late
        start = time.perf_counter()
        for i, (robot, fish) in enumerate(Starts(setup).draw(TRIALS, rng)):
            commands.extend([np.zeros(3)] * commands.maxlen)
            rig.perform(rig.gantry.move_to(robot, 20))
            with Journal(path := Path(folder, f"{i}.journal")) as journal:
                journal.begin(setup, policy.to_bytes(), "mock", str(i), name, {})
                controls.put_fish(fish.tolist(), int(rng.integers(2**63)))
                rig.run_trial(policy, SECONDS, int(rng.integers(2**63)), journal)
                controls.put_fish(None)
            tracks.append(read_journal(path))
    return tracks, TRIALS * SECONDS / (time.perf_counter() - start)


def row(name: str, policy: Policy, delay_s: float) -> str:
    rng = np.random.default_rng(2)
    on_rig, pace = rig_trials(name, policy, delay_s, seed=1)
    simulated = lead(
        find_model(name, individuals=False).model, policy, fresh_conditions(PLAN.setup, SIMULATIONS, SECONDS, rng), rng
    )
    sides = ([summarise(track, PLAN.scoring) for track in side] for side in (on_rig, simulated))
    score, p = permutation_test(*sides, PLAN.tank, PLAN.scoring, PERMUTATIONS, rng)
    responses = [track.info["conditions"]["response"] for track in on_rig]
    measured_ms = 1000 * np.median([response["delay_s"] + response["lag_s"] for response in responses])
    return f"| `{name}` | {1000 * delay_s:.0f} ms | {measured_ms:.0f} ms | {score:.3f} | {p:.4f} | {pace:.0f} |"


if __name__ == "__main__":
    print("| Model | Extra delay | Measured delay and lag | Score | p | Times real time |\n" + "| --- " * 6 + "|")
    for name in sys.argv[1:] or ["zone"]:
        job = PLAN.setup, find_model(name, individuals=False).model, PLAN.training.steps, 1, {"name": name}
        policy = run_jobs(train, [job], "Training")[0]
        print(*run_jobs(row, [(name, policy, 0.0), (name, policy, 0.3)], "Mock rigs"), sep="\n")
