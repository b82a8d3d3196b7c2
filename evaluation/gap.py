"""Distances between the distributions of a metric in two sets of trials.

A set of trials is a row of weights over one stack of per-trial histograms, so a resample costs one matrix product.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from evaluation.metrics import BINS, METRICS, Scoring, Summary, grids, histogram
from tracking.tank import Tank

Level = Literal["pooled", "per_trial"]


class Measure(NamedTuple):
    """A metric at one level: over all time steps or goals pooled, or over one value per trial."""

    metric: str
    level: Level


def wasserstein(a: np.ndarray, b: np.ndarray, a_weights: np.ndarray, b_weights: np.ndarray) -> float:
    """W1 between two weighted samples. POT needs floats and weights that sum to 1, and does not check either."""
    import ot

    a, b, a_weights, b_weights = (np.asarray(values, float) for values in (a, b, a_weights, b_weights))
    if not (np.isfinite(a).all() and np.isfinite(b).all() and a_weights.sum() > 0 and b_weights.sum() > 0):
        raise ValueError("a Wasserstein distance needs two samples that are finite and not empty")
    return float(ot.wasserstein_1d(a, b, a_weights / a_weights.sum(), b_weights / b_weights.sum(), p=1))


@dataclass(frozen=True, eq=False)
class Stack:
    """One histogram per trial, on shared nodes."""

    nodes: np.ndarray  # (nodes,), increasing
    counts: np.ndarray  # (trials, nodes)
    censored: np.ndarray | None = None  # goals still not reached at each node when their trial ended

    def cdf(self, weights: np.ndarray) -> np.ndarray:
        """(rows, nodes) for weights (rows, trials). NaN in a row whose trials have no value."""
        used = np.flatnonzero(weights.any(axis=0))
        counts = weights[:, used] @ self.counts[used]
        if self.censored is None:
            cdf = counts.cumsum(axis=1)
            return cdf / np.where(cdf[:, -1:] > 0, cdf[:, -1:], np.nan)
        # Kaplan-Meier, with whatever is left over placed on the last node.
        at_risk = (counts + weights[:, used] @ self.censored[used])[:, ::-1].cumsum(axis=1)[:, ::-1]
        cdf = 1 - (1 - counts / np.maximum(at_risk, 1e-12)).cumprod(axis=1)
        cdf[:, -1] = 1
        return np.where(at_risk[:, :1] > 0, cdf, np.nan)

    def mass(self, weights: np.ndarray) -> np.ndarray:
        """The probability of each node, for one row of weights."""
        return np.diff(self.cdf(weights[None])[0], prepend=0).clip(0)

    def distances(self, cdf: np.ndarray, other: np.ndarray) -> np.ndarray:
        """(2, rows): W1, the integral of |F - G|, and the Cramér distance, that of (F - G)^2."""
        difference = np.abs(cdf - other)[:, :-1]
        return np.stack([difference @ np.diff(self.nodes), (difference * difference) @ np.diff(self.nodes)])


def stacks(trials: Sequence[Summary], tank: Tank, scoring: Scoring) -> dict[Measure, Stack]:
    """Every measure of these trials, in the order of `METRICS`."""
    pooled = {
        name: _trim(grid, [trial.counts[name] for trial in trials]) for name, grid in grids(tank, scoring).items()
    }
    times = np.linspace(0, min(scoring.goal_horizon_s, max(max(trial.seconds for trial in trials), 1)), BINS // 2)
    reached, censored = (
        np.array([histogram(trial.goal_waits[trial.goal_waits[:, 1] == outcome, 0], times) for trial in trials])
        for outcome in (1, 0)
    )
    pooled["time_to_goal_s"] = Stack(times, reached, censored)
    result = {}
    for name in METRICS:
        if name in pooled:
            result[Measure(name, "pooled")] = pooled[name]
        if name != "time_to_goal_s":  # a trial's mean would leave out its unreached goal
            values = np.array([trial.values[name] for trial in trials])
            nodes = np.unique(np.nan_to_num(values))
            result[Measure(name, "per_trial")] = Stack(nodes, (values[:, None] == nodes).astype(float))
    return result


def _trim(grid: np.ndarray, histograms: list[np.ndarray]) -> Stack:
    counts = np.array(histograms)
    used = np.union1d(0, np.flatnonzero(counts.any(axis=0)))
    return Stack(grid[used], counts[:, used])
