"""Does the rig add a gap? Trials through pixels, sockets and serial bytes against pure simulation of the same model.

The simulation uses the declared response, not the one measured in each trial, which would absorb the extra delay.
All fish are alike here: differences between individuals would hide a small gap.
"""

import sys
from collections import deque

import numpy as np
import yaml
from rig import mock_session, trial

from evaluation.metrics import summarise
from evaluation.permutation import permutation_test
from robofish.jobs import run_jobs
from robofish.names import find_model
from robofish.study import Plan, example
from sim.control.policy import Policy
from sim.train import train
from sim.trials import fresh_conditions, lead
from tracking.track import TICK_S, Track

PLAN = Plan.parse(yaml.safe_load(example()), "the example study")
TRIALS, SECONDS, SIMULATIONS, PERMUTATIONS = 60, 60, 600, 4999


def rig_trials(name: str, policy: Policy, delay_s: float) -> list[Track]:
    whole, part = divmod(delay_s / TICK_S, 1)
    plan = {"individuals": False, "rig": {"body_cm": 3, "video_px": 0, "mock": {"fish": name}}}
    with mock_session(policy, SECONDS, **plan) as session:
        rig, tracks, commands = session.rigging.rig, [], deque(maxlen=int(whole) + 2)
        drive = rig.robot.drive

        def drive_late(command: np.ndarray) -> bool:
            commands.append(command.copy())
            return drive(part * commands[0] + (1 - part) * commands[1] if rig.doing.phase == "run" else command)

        def halt(halt=rig.robot.halt) -> None:
            commands.extend([np.zeros(3)] * commands.maxlen)
            halt()

        rig.robot.drive, rig.robot.halt = drive_late, halt
        halt()
        for number in range(TRIALS):
            tracks.append(trial(session, number))
    return tracks


def row(name: str, policy: Policy, delay_s: float) -> str:
    rng = np.random.default_rng(2)
    on_rig = rig_trials(name, policy, delay_s)
    simulated = lead(
        find_model(name, individuals=False).model, policy, fresh_conditions(PLAN.setup, SIMULATIONS, SECONDS, rng), rng
    )
    sides = ([summarise(track, PLAN.scoring) for track in side] for side in (on_rig, simulated))
    score, p = permutation_test(*sides, PLAN.tank, PLAN.scoring, PERMUTATIONS, rng)
    responses = [track.info["conditions"]["response"] for track in on_rig]
    measured_ms = 1000 * np.median([response["delay_s"] + response["lag_s"] for response in responses])
    return f"| `{name}` | {1000 * delay_s:.0f} ms | {measured_ms:.0f} ms | {score:.3f} | {p:.4f} |"


if __name__ == "__main__":
    print("| Model | Extra delay | Measured delay and lag | Score | p |\n" + "| --- " * 5 + "|")
    for name in sys.argv[1:] or ["zone"]:
        job = PLAN.setup, find_model(name, individuals=False).model, PLAN.training.steps, 1, {"name": name}
        policy = run_jobs(train, [job], "Training")[0]
        print(*run_jobs(row, [(name, policy, 0.0), (name, policy, 0.3)], "Mock rigs"), sep="\n")
