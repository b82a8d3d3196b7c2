"""AnimaRL and its baselines on the chase task: held-out episodes, 3 seeds."""

from dataclasses import replace

import numpy as np

from evaluation.gap import wasserstein
from robofish.jobs import run_jobs
from sim.animarl.arena import Episodes
from sim.animarl.chase import CHASE, EVADER, demonstrate, starts
from sim.animarl.demonstrations import labelled, locomotion, one_step_error
from sim.animarl.trainer import Recipe, Trainer, distances, roll_out

SEEDS = (21, 22, 23)
TRAINING, VALIDATION, TEST = 400, 200, 1000
ROUNDS = 80  # online; a third of what `robofish fit` takes
RECIPES = {
    "BC": Recipe(method="bc"),
    "DQN": Recipe(method="dqn", online_rounds=ROUNDS),
    "DQAAS": Recipe(method="dqaas", online_rounds=ROUNDS),
    "DQDIL": Recipe(online_rounds=ROUNDS),
    "DQDIL, online only": Recipe(offline_updates=0, online_rounds=ROUNDS),
    "DQCIL": Recipe(method="dqcil", online_rounds=ROUNDS),
}
FLOOR = "The script again"

rng = np.random.default_rng(1)
training, validation, test = (demonstrate(starts(n, rng), rng) for n in (TRAINING, VALIDATION, TEST))
other = demonstrate(
    replace(test, condition=1 - test.condition), rng
)  # what would have happened, which a script can show
arena = CHASE.changed(animals=locomotion(training, CHASE.dt_s))


def gaps(rollouts: Episodes, shown: Episodes) -> tuple[float, float]:
    """W1 of path length and of duration: the mean over animals, and over the two conditions that were shown."""
    ours, theirs = (np.abs(np.diff(episodes.position, axis=1)).sum(axis=1) for episodes in (rollouts, shown))
    parts = [shown.condition == c for c in (0, 1)]
    length = np.mean([wasserstein(ours[part, k], theirs[part, k]) for part in parts for k in range(3)])
    return length, np.mean([wasserstein(rollouts.length[part], shown.length[part]) * CHASE.dt_s for part in parts])


def figures(rollouts: Episodes) -> list[float]:
    returns = CHASE.returns(rollouts)
    return [
        distances(rollouts, test).mean(),
        returns[:, :EVADER].mean(),
        returns[:, EVADER].mean(),
        *gaps(rollouts, test),
    ]


def towards_other(plain: Episodes, again: Episodes, flipped: Episodes) -> list[float]:
    """The path-length gap to the other condition before and after the flip; then between two runs with no flip."""
    return [gaps(plain, other)[0], gaps(flipped, other)[0], gaps(again, plain)[0]]


def run(name: str, seed: int) -> tuple[dict[str, list[float]], list[float]]:
    rng, comparison = np.random.default_rng(seed), {}
    if name == FLOOR:
        plain, again, flipped = (demonstrate(shown, rng) for shown in (test, test, other))
    else:
        trainer = Trainer(arena, labelled(training, arena), validation, RECIPES[name], seed)
        trainer.offline()
        if name == "DQDIL":
            comparison["DQDIL, offline only"] = figures(roll_out(trainer.team, arena, test, 0.1, rng))
        trainer.online()
        plain, again, flipped = (roll_out(trainer.team, arena, shown, 0.1, rng) for shown in (test, test, other))
    return comparison | {name: figures(plain)}, towards_other(plain, again, flipped)


def table(header: str, rows: list[tuple[str, list[float]]]) -> None:
    print(f"\n| {header} |\n" + "| --- " * (header.count("|") + 1) + "|")
    for name in dict(rows):
        values = np.array([row for own, row in rows if own == name])
        print(f"| {name} |", " | ".join(f"{v.mean():.2f} ± {v.std(ddof=1):.2f}" for v in values.T), "|")


if __name__ == "__main__":
    print("| Animal | d (0.25) | u (3.0) | One-step error |\n" + "| --- " * 4 + "|")
    errors = one_step_error(labelled(test, arena), arena)
    for name, animal, error in zip(("Chaser 1", "Chaser 2", "Evader"), arena.animals, errors, strict=True):
        print(f"| {name} | {animal.damping:.3f} | {animal.amplitude:.3f} | {error:.4f} |", flush=True)
    jobs = [(name, seed) for name in (*RECIPES, FLOOR) for seed in SEEDS]
    comparisons, flips = zip(*run_jobs(run, jobs, "Training"), strict=True)
    header = "Method | DTW distance | Chasers' return | Evader's return | Gap in path length | Gap in duration (s)"
    table(header, [row for comparison in comparisons for row in comparison.items()])
    rows = [(name, flip) for (name, _), flip in zip(jobs, flips, strict=True) if name in ("DQCIL", "DQDIL", FLOOR)]
    table("Method | Gap to the other condition | After the flip | Noise floor", rows)
