"""2,000 resamples of a gap over 18 ten-minute trials, beside one exact distance by SciPy."""

import timeit

import numpy as np
from scipy.stats import wasserstein_distance

from evaluation.gap import Histograms
from evaluation.metrics import Scoring, grids, histogram, steps
from evaluation.resampling import bootstrap
from robofish.names import find_model
from sim.control.leader import Leader
from sim.control.setup import Setup
from sim.trials import fresh_conditions, lead
from tracking.motion import VELOCITY_TICKS, resample

SETUP, SCORING, TRIALS, ROUNDS = Setup.default(), Scoring(), 18, 2000
rng = np.random.default_rng(0)


def samples(model: str) -> list[dict[str, np.ndarray]]:
    tracks = lead(find_model(model).model, Leader(), fresh_conditions(SETUP, TRIALS, 600, rng), rng)
    found = (
        steps(m.position[::-1], m.velocity[::-1], VELOCITY_TICKS, SETUP.tank, SCORING) for m in map(resample, tracks)
    )
    return [{name: values[np.isfinite(values)] for name, values in trial.items()} for trial in found]


def measure(trials: list[np.ndarray], grid: np.ndarray) -> str:
    def resampled() -> np.ndarray:
        """From the samples on, with both sides resampled."""
        stack = Histograms(grid, np.array([histogram(trial, grid) for trial in trials]))
        a, b = (np.vstack([np.ones(TRIALS), bootstrap(TRIALS, ROUNDS, rng)]) for _ in "ab")
        return stack.distances(stack.cdf(a), stack.cdf(b, TRIALS))

    def exact() -> float:
        return wasserstein_distance(np.concatenate(trials[:TRIALS]), np.concatenate(trials[TRIALS:]))

    ours, theirs = (1000 * min(timeit.repeat(run, number=1, repeat=5)) for run in (resampled, exact))
    return f"{ours:.0f} | {theirs:.0f} | {ours / theirs:.2f} | {abs(resampled()[0] / exact() - 1):.3%}"


print("| Metric | 2,000 resamples, ms | SciPy once, ms | Ratio | Error |\n" + "| --- " * 5 + "|")
both = samples("cnn") + samples("force")
for name, grid in grids(SETUP.tank, SCORING).items():
    print(f"| `{name}` | {measure([trial[name] for trial in both], grid)} |")
