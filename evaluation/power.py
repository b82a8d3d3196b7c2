"""How many fish does it take to tell the models apart? Plant each as the truth, and see how often it comes first."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from evaluation.gap import Histograms, Stack, Values, histograms, stacks
from evaluation.metrics import Scoring, Summary
from evaluation.score import shares, spread
from tracking.tank import Tank

_NODES = 256


@dataclass(frozen=True, eq=False)
class Bank:
    """One probe's trials, by model: those that stand in for the fish, and apart from them, those to compare with."""

    name: str
    planted: Mapping[str, Sequence[Summary]]
    simulated: Mapping[str, Sequence[Summary]]


@dataclass(frozen=True, eq=False)
class Power:
    models: list[str]
    counts: list[int]  # of fish per probe
    first: np.ndarray  # (models, counts): the share of studies in which the planted model came first
    rivals: list[list[str | None]]  # the same shape: the model that most often came first instead

    def needed(self, share: float) -> int | None:
        """The least count from which on every model reaches this share."""
        enough = np.logical_and.accumulate((self.first.min(axis=0) >= share)[::-1])[::-1]
        return self.counts[enough.argmax()] if enough.any() else None


def power(
    banks: Sequence[Bank], tank: Tank, scoring: Scoring, counts: Sequence[int], studies: int, rng: np.random.Generator
) -> Power:
    """The ranking's own score, for `studies` studies of each size and each planted model at once."""
    models = list(banks[0].simulated)
    # One stack holds them all: the planted trials by model and probe, then the simulated ones likewise.
    parts = [getattr(bank, side)[model] for side in ("planted", "simulated") for model in models for bank in banks]
    starts, sizes = (
        numbers.reshape(2, len(models), len(banks))
        for numbers in (np.cumsum([0, *map(len, parts[:-1])]), np.array([*map(len, parts)]))
    )
    trials = [trial for part in parts for trial in part]
    measures = {m: _binned(s, [t.values[m.metric] for t in trials]) for m, s in stacks(trials, tank, scoring).items()}
    expected = {
        m: np.array([stack.cdf(np.ones((1, n)), at) for at, n in zip(starts[1].flat, sizes[1].flat, strict=True)])
        for m, stack in measures.items()
    }
    first, rivals = np.zeros((len(models), len(counts))), list[list[str | None]]()
    for truth in range(len(models)):
        rivals.append([])
        for c, count in enumerate(counts):
            drawn = [rng.multinomial(count, np.full(n, 1 / n), studies).astype(np.float32) for n in sizes[0, truth]]
            gaps = np.zeros((len(measures), len(models), len(banks), studies))
            for i, (m, stack) in enumerate(measures.items()):
                scale = spread(m, stack, np.hstack(drawn), tank, scoring, starts[0, truth, 0])
                for p, weights in enumerate(drawn):
                    found = stack.cdf(weights, starts[0, truth, p])
                    gaps[i, :, p] = stack.distances(found, expected[m][p :: len(banks)]) / scale
            # As in a ranking, what a side lacks under a probe is dropped for every model.
            supplied = np.isfinite(gaps).all(axis=1).reshape(len(measures), -1)
            kinds, kind = np.unique(supplied, axis=1, return_inverse=True)
            weight = np.zeros(kinds.shape)
            for k, mask in enumerate(kinds.T):
                weight[mask, k] = shares([m for m, there in zip(measures, mask, strict=True) if there])
            scores = (np.nan_to_num(gaps) * weight[:, kind].reshape(len(measures), 1, len(banks), -1)).sum(axis=(0, 2))
            ahead = scores == scores.min(axis=0)
            wins = (ahead / ahead.sum(axis=0)).mean(axis=1)
            first[truth, c], wins[truth] = wins[truth], 0
            rivals[-1].append(models[wins.argmax()] if wins.any() else None)
    return Power(models, list(counts), first, rivals)


def _binned(stack: Stack, values: list[float]) -> Stack:
    """With thousands of trials, a node for each would be slow."""
    if not isinstance(stack, Values):
        return stack
    grid, known = np.linspace(stack.nodes[0], stack.nodes[-1] + 1e-9, _NODES), np.flatnonzero(np.isfinite(values))
    return Histograms(grid, histograms(np.array(values)[known], grid, known, len(values)))
