"""Dynamic time warping between a rollout and its demonstration."""

import numpy as np

from tracking.common.kernels import kernel


@kernel
def costs(p: np.ndarray, q: np.ndarray) -> np.ndarray:
    """sqrt(C(i, j)) for complex paths (steps, animals), where C(i, j) = |p_i - q_j|^2 + the least C before it."""
    total = np.full((len(p) + 1, len(q) + 1), np.inf)
    total[0, 0] = 0.0
    for i in range(len(p)):
        for j in range(len(q)):
            here = 0.0
            for k in range(p.shape[1]):
                here += (p[i, k].real - q[j, k].real) ** 2 + (p[i, k].imag - q[j, k].imag) ** 2
            total[i + 1, j + 1] = here + min(total[i, j + 1], total[i + 1, j], total[i, j])
    return np.sqrt(total[1:, 1:])


def each_animal(p: np.ndarray, q: np.ndarray) -> np.ndarray:
    """`costs` for each animal alone: (animals, len(p), len(q)). The DTW distance is the last entry."""
    return np.array([costs(p[:, [k]].copy(), q[:, [k]].copy()) for k in range(p.shape[1])])


@kernel
def added_distances(p: np.ndarray, q: np.ndarray, lengths: np.ndarray, band: int) -> np.ndarray:
    """For pairs of complex paths (pairs, points), what each point of p adds to the least summed distance to q.

    A point is matched within `band` places of its own. Without that limit, lagging along q's path would cost nothing.
    """
    added = np.zeros(p.shape)
    for k, points in enumerate(lengths):
        total = np.full((points + 1, points + 1), np.inf)
        total[0, 0] = 0.0
        for i in range(points):
            for j in range(max(i - band, 0), min(i + band + 1, points)):
                total[i + 1, j + 1] = abs(p[k, i] - q[k, j]) + min(total[i, j + 1], total[i + 1, j], total[i, j])
            added[k, i] = total[i + 1].min() - total[i].min()
    return added
