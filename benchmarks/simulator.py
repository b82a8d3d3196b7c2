"""Simulated seconds per second on one core: fish, robot, tracking noise, controller and a policy network.

The baseline is the same code with one tank, which is what a Gymnasium environment runs.
"""

import time

import numpy as np

from robofish.jobs import run_jobs
from robofish.names import MODELS, find_model
from sim.control.policy import Network
from sim.control.setup import Setup
from sim.simulator import Simulator, Starts
from sim.train import train
from tracking.track import TICK_S

TANKS = 2048
SETUP = Setup.default()


def speed(name: str, policy: Network, tanks: int, ticks: int) -> float:
    rng = np.random.default_rng(0)
    simulator = Simulator(SETUP, find_model(name).model, policy, tanks, rng)
    simulator.reset(np.arange(tanks), Starts(SETUP).draw(tanks, rng), np.tile(SETUP.robot.response.row(), (tanks, 1)))
    seconds = []
    for _ in range(4):  # the first round loads the kernels
        start = time.perf_counter()
        for _ in range(ticks):
            simulator.tick()
        seconds.append(time.perf_counter() - start)
    return tanks * ticks * TICK_S / float(np.median(seconds[1:]))


def measure() -> list[tuple[str, float, float]]:
    policy = train(SETUP, find_model("zone").model, 200_000, 0, {"name": "zone"})
    return [(name, speed(name, policy, TANKS, 500), speed(name, policy, 1, 1000)) for name in MODELS]


if __name__ == "__main__":
    print(f"| Model | {TANKS} tanks | One tank | Ratio |\n| --- | --- | --- | --- |")
    for name, batched, single in run_jobs(measure, [()], "Timing")[0]:  # a worker has one thread
        print(f"| `{name}` | {batched:,.0f} | {single:,.0f} | {batched / single:.0f} |")
