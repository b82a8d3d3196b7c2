"""Weights that resample animals and simulated trials, and intervals from the results."""

from collections.abc import Sequence

import numpy as np
from scipy.special import stdtrit


def animal_weights(animals: Sequence[Sequence[str]], rounds: int, rng: np.random.Generator) -> tuple[list, int]:
    """Bootstrap weights (rounds, trials) for each probe, from each trial's animal; and the degrees of freedom.

    An animal's trials stay together, across probes too. Probes that share no animal are resampled apart.
    """
    groups: list[set[str]] = []
    for own in map(set, animals):
        groups = [group for group in groups if not group & own] + [own.union(*(g for g in groups if g & own))]
    names = [name for group in groups for name in sorted(group)]
    columns = [[names.index(name) for name in own] for own in animals]
    drawn = np.zeros((rounds, len(names)))
    while (again := np.any([~drawn[:, own].any(axis=1) for own in columns], axis=0)).any():
        drawn[again] = np.hstack([bootstrap(len(group), again.sum(), rng) for group in groups])
    return [drawn[:, own] for own in columns], len(names) - len(groups)


def bootstrap(n: int, rounds: int, rng: np.random.Generator) -> np.ndarray:
    return rng.multinomial(n, np.full(n, 1 / n), rounds).astype(float)


def twin_weights(real: np.ndarray, repeats: int, rng: np.random.Generator) -> np.ndarray:
    """Weights for `repeats` simulations of each real trial: they follow their trial, and are resampled within it."""
    rounds, n = real.shape
    within = bootstrap(repeats, rounds * n, rng).reshape(rounds, n, repeats)
    return (within * real[..., None]).swapaxes(1, 2).reshape(rounds, -1)


def pretend_studies(n: int, repeats: int, rounds: int, rng: np.random.Generator) -> np.ndarray:
    """Weights that pick one simulation of each of the n real trials to stand in for it."""
    picks = rng.integers(repeats, size=(rounds, 1, n))
    return (picks == np.arange(repeats)[:, None]).reshape(rounds, -1).astype(float)


def half_width(resamples: np.ndarray, degrees: int) -> np.ndarray:
    """t times the standard error, at 95 %. Resamples run along the last axis."""
    return stdtrit(degrees, 0.975) * resamples.std(axis=-1, ddof=1)


def interval(gap: float, resamples: np.ndarray, degrees: int) -> tuple[float, float]:
    """A 95 % interval. Percentiles of the resamples would miss small gaps.

    W1 is biased upwards, by about twice what the bootstrap shows. And where it is biased, it is folded at zero, which
    makes its standard error too small: the upper end gets the bias once to make up for that.
    """
    bias, half = max(float(resamples.mean()) - gap, 0.0), float(half_width(resamples, degrees))
    return max(0.0, gap - 2 * bias - half), gap + bias + half
