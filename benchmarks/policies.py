"""Goals per minute of trained policies and of the scripted leader, in the study that `robofish init` writes."""

import sys
import time

import numpy as np
import yaml

from robofish.jobs import run_jobs
from robofish.names import MODELS, find_model
from robofish.study import Plan, example
from sim.control.leader import Leader
from sim.control.policy import Policy
from sim.train import train
from sim.trials import fresh_conditions, lead

PLAN = Plan.parse(yaml.safe_load(example()), "the example study")
SEEDS = (1, 2, 3)
TRIALS, MINUTES = 1000, 2


def goal_rate(name: str, policy: Policy) -> str:
    """Every policy meets the same starts and the same individuals, none of them seen in training."""
    rng = np.random.default_rng(1000)
    trials = lead(find_model(name).model, policy, fresh_conditions(PLAN.setup, TRIALS, 60 * MINUTES, rng), rng)
    rates = np.array([len(track.goals) - 1 for track in trials]) / MINUTES
    return f"{rates.mean():.2f} ± {rates.std() / np.sqrt(TRIALS):.2f}"


def cell(name: str, seed: int | None) -> tuple[str, float]:
    if seed is None:
        return goal_rate(name, Leader()), 0.0
    start = time.perf_counter()
    policy = train(PLAN.setup, find_model(name).model, PLAN.training.steps, seed, {"name": name})
    seconds = time.perf_counter() - start
    return goal_rate(name, policy), seconds


if __name__ == "__main__":
    print("| Model | Scripted | Seed 1 | Seed 2 | Seed 3 | Training |\n" + "| --- " * 6 + "|")
    for name in sys.argv[1:] or MODELS:
        rates, seconds = zip(*run_jobs(cell, [(name, seed) for seed in (None, *SEEDS)], name), strict=True)
        print(f"| `{name}` | {' | '.join(rates)} | {np.median(seconds[1:]):.0f} s |")
