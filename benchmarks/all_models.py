"""The realism of every shipped model, on each set of real recordings."""

from collections.abc import Iterator, Sequence

import numpy as np

from benchmarks.realism import SETS, shown
from benchmarks.table import Figure
from robofish.registry import MODELS


def row(label: str, scores: Sequence[Sequence[float]]) -> Figure:
    """With a column for each set, which is one more than other tables have."""
    guppies, tetras, zebrafish, behind_robot = map(shown, scores)
    return Figure(label, f"{guppies} | {tetras}", zebrafish, behind_robot)


def figures() -> Iterator[Figure]:
    for name in MODELS:
        yield row(f"`{name}`", [one.score(one.simulated(name, one.tracks), one.real(one.tracks)) for one in SETS])
    yield row("Real halves, the median", [np.median(one.halves, axis=0) for one in SETS])
